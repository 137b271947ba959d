"""Walks a core schema, and follows its references."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from pydantic_core import PydanticOmit

from cfgdecode.frontends.schema.python_types.builders import Json
from cfgdecode.frontends.schema.python_types.core import Core, NotJson, Site
from cfgdecode.frontends.schema.python_types.hints import with_hints

Kinds = Mapping[str, Callable[["Translation", Core], Json]]

_PYTHON_ONLY = ("is-instance", "is-subclass", "callable", "ellipsis", "missing-sentinel")


class Translation:
    """Call it on a core schema. `kinds` has the function that translates each kind of node."""

    def __init__(self, kinds: Kinds, config: Mapping[str, Any]) -> None:
        self._kinds, self.config = kinds, config
        self.definitions: Json = {}  # Core schemas, by their reference.
        self.user_functions = 0  # How many of a user's validators have been seen.
        self._names: dict[Hashable, str] = {}
        self._defs: Json = {}

    def document(self, schema: Json, site: Site) -> Json:
        """The translation of a root, with the definitions that it refers to."""
        root = self.needed(schema, site)
        return root | {"$defs": self._defs} if self._defs else root

    def needed(self, schema: Json, site: Site) -> Json:
        """Translates a node that cannot be left out, whatever `SkipJsonSchema` says."""
        try:
            return self(schema, site)
        except PydanticOmit:
            return self(schema, site, may_omit=False)

    def __call__(self, schema: Json, site: Site, may_omit: bool = True) -> Json:
        return with_hints(schema, lambda inner: self._plain(inner, site, may_omit), may_omit)

    def _plain(self, schema: Json, site: Site, may_omit: bool) -> Json:
        core = Core(schema, site)
        kind = core.kind
        if kind.endswith("-field"):  # `records` handles its other keys.
            return self(schema["schema"], site, may_omit)
        if kind in ("default", "custom-error", "missing-sentinel") and "schema" in schema:
            result = self(core.get("schema"), core.onward(), may_omit)
        elif kind in self._kinds:
            result = self._kinds[kind](self, core)
        elif kind in _PYTHON_ONLY:
            name = getattr(schema.get("cls"), "__name__", kind)
            raise core.refuse(f"Pydantic takes no JSON for this type ({name})", NotJson)
        else:
            raise core.refuse(f"this kind of Pydantic type ({kind}) cannot be enforced")
        core.finish()
        return result

    def define(self, core: Core) -> Json:
        self.definitions |= {each["ref"]: each for each in core.get("definitions")}
        return self.needed(core.get("schema"), core.onward())

    def refer(self, core: Core) -> Json:
        ref, site = core.get("schema_ref"), core.onward()
        target = self.definitions[ref]
        # Pydantic builds a definition with the root's config, or with that of the enclosing model.
        config = {} if "config" in target else {**self.config, **site.config}
        key = ref, repr(config), repr(site.checks), site.is_hashed, site.is_key
        if key not in self._names:
            stem = re.sub(r"\W", "_", ref.split(":")[0].rpartition(".")[2], flags=re.ASCII)
            name = f"{stem}_{len(self._defs)}" if stem in self._defs else stem
            self._names[key], self._defs[name] = name, False
            try:
                self._defs[name] = self.needed(target, site._replace(config=config))
            except NotJson:  # A union may leave it out, but the next use must fail again.
                del self._names[key]
                raise
        return {"$ref": f"#/$defs/{self._names[key]}"}
