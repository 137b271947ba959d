"""Walks a core schema. The kinds here only wrap, choose between or refer to other nodes."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any

from pydantic_core import PydanticOmit

from cfgdecode.frontends.schema.python_types import (
    containers,
    functions,
    records,
    scalars,
    text,
    times,
)
from cfgdecode.frontends.schema.python_types.addresses import url
from cfgdecode.frontends.schema.python_types.core import (
    DISTINCT,
    Core,
    Json,
    NotJson,
    Site,
    all_of,
    any_of,
    not_a_type,
)
from cfgdecode.frontends.schema.python_types.embedded import inside_string
from cfgdecode.frontends.schema.python_types.hints import with_hints

_LEAVES: dict[str, Callable[[Core], Json]] = {
    "any": scalars.anything,
    "none": scalars.null,
    "bool": scalars.boolean,
    "int": scalars.integer,
    "float": scalars.floating,
    "decimal": scalars.decimal,
    "fraction": scalars.fraction,
    "complex": scalars.complex_number,
    "literal": scalars.listed,
    "enum": scalars.listed,
    "str": text.string,
    "bytes": text.byte_string,
    "uuid": text.uuid,
    "date": times.moment,
    "time": times.moment,
    "datetime": times.moment,
    "timedelta": times.duration,
    "url": url,
    "multi-host-url": url,
}
_PYTHON_ONLY = ("is-instance", "is-subclass", "callable", "ellipsis", "missing-sentinel")
# Equal values of these kinds have the same JSON, so that a union of them keeps its items distinct.
_COMPARABLE = {"none", "str", "int", "float", "literal", "enum", "definition-ref"}


class Translation:
    """Call it on a core schema. `document` adds the definitions that the result refers to."""

    def __init__(self, config: Mapping[str, Any], definitions: Json | None = None) -> None:
        self.definitions: Json = definitions or {}  # Core schemas, by their reference.
        self.user_functions = 0  # How many have been met.
        self._config = config
        self._names: dict[Hashable, str] = {}
        self._defs: Json = {}

    def document(self, schema: Json, site: Site) -> Json:
        root = self.needed(schema, site)
        return root | {"$defs": self._defs} if self._defs else root

    def needed(self, schema: Json, site: Site) -> Json:
        """For a place that cannot be left out, whatever `SkipJsonSchema` says."""
        try:
            return self(schema, site)
        except PydanticOmit:
            return self(schema, site, may_omit=False)

    def __call__(self, schema: Json, site: Site, may_omit: bool = True) -> Json:
        return with_hints(schema, lambda inner: self._plain(inner, site, may_omit), may_omit)

    def _plain(self, schema: Json, site: Site, may_omit: bool) -> Json:
        core = Core(schema, site)
        kind = core.kind
        if kind.endswith("-field"):  # Its other keys are the record's business.
            return self(schema["schema"], site, may_omit)
        if kind in ("default", "custom-error", "missing-sentinel") and "schema" in schema:
            result = self(core.get("schema"), core.onward(), may_omit)
        elif kind in _LEAVES:
            result = _LEAVES[kind](core)
        elif kind in _BRANCHES:
            result = _BRANCHES[kind](self, core)
        elif kind in _PYTHON_ONLY:
            name = getattr(schema.get("cls"), "__name__", kind)
            raise core.refuse(f"Pydantic takes no JSON for this type ({name})", NotJson)
        else:
            raise core.refuse(f"this kind of Pydantic type ({kind}) cannot be enforced")
        core.finish()
        return result

    def _define(self, core: Core) -> Json:
        self.definitions |= {each["ref"]: each for each in core.get("definitions")}
        return self.needed(core.get("schema"), core.onward())

    def _refer(self, core: Core) -> Json:
        ref, site = core.get("schema_ref"), core.onward()
        target = self.definitions[ref]
        # Pydantic builds a definition with the root's config, or with that of the enclosing model.
        config = {} if "config" in target else {**self._config, **site.config}
        key = ref, repr(config), repr(site.checks), site.is_hashed, site.is_key
        if key not in self._names:
            stem = re.sub(r"\W", "_", ref.split(":")[0].rpartition(".")[2], flags=re.ASCII)
            name = f"{stem}_{len(self._defs)}" if stem in self._defs else stem
            self._names[key], self._defs[name] = name, False
            try:
                self._defs[name] = self.needed(target, site._replace(config=config))
            except NotJson:  # A union goes on without it, but the next use must fail again.
                del self._names[key]
                raise
        return {"$ref": f"#/$defs/{self._names[key]}"}

    def _union(self, core: Core) -> Json:
        if core.kind == "nullable":
            members = [core.get("schema"), {"type": "none"}]
        else:
            members = [each[0] if isinstance(each, tuple) else each for each in core.get("choices")]
        site = core.onward()
        if core.kind == "union" and not self._are_comparable(members):
            distinct = [check for check in site.checks if check.name == DISTINCT]
            Core({"type": "union"}, site._replace(checks=tuple(distinct))).finish()
        branches, causes = [], []
        for member in members:
            try:
                with suppress(PydanticOmit):
                    branches.append(self(member, site))
            except NotJson as cause:
                causes.append(cause)
        if not branches:
            raise causes[0] if causes else PydanticOmit()
        return any_of(branches)

    def _are_comparable(self, members: list[Json]) -> bool:
        kinds = {self.definitions.get(m.get("schema_ref", ""), m)["type"] for m in members}
        # A boolean is left apart from numbers, because `True` equals 1.
        return kinds <= _COMPARABLE or kinds <= {"none", "str", "bool"}

    def _tagged_union(self, core: Core) -> Json:
        """The tag is required, even where its own model gives it a default."""
        finder, site = core.get("discriminator"), core.onward()
        groups: list[tuple[Json, list[Any]]] = []
        for tag, member in core.get("choices").items():
            if not groups or groups[-1][0] is not member:
                groups.append((member, []))
            groups[-1][1].append(tag.value if isinstance(tag, Enum) else tag)
        if callable(finder):
            functions.pass_over(self, core, finder)
            return any_of(self.needed(member, site) for member, _ in groups)
        paths = records.paths_of(finder)
        if any(len(path) > 1 for path in paths):
            raise core.refuse("a discriminator that is a path cannot be enforced")
        keys = [path[0] for path in paths]
        branches = []
        for member, tags in groups:
            ways = [
                {"properties": {key: {"enum": tags}}, "required": [key]}
                | {"additionalProperties": True}
                | ({"not": {"anyOf": [{"required": [k]} for k in keys[:index]]}} if index else {})
                for index, key in enumerate(keys)
            ]
            with suppress(PydanticOmit):
                branches.append(all_of([self(member, site), any_of(ways)]))
        return any_of(branches)

    def _by_mode(self, core: Core) -> Json:
        lax, strict = core.get("lax_schema"), core.get("strict_schema")
        chosen = core.get("json_schema") or (strict if core.is_strict else lax)
        return self.needed(chosen, core.onward())

    def _json_text(self, core: Core) -> Json:
        site = core.onward()._replace(is_key=False)
        if any(check.name == DISTINCT for check in site.checks):
            Core(core.schema | {"schema": None}, site).finish()
        inner = Translation(self._config, self.definitions)
        document = inner.document(core.get("schema", {"type": "any"}), site)
        self.user_functions += inner.user_functions
        return inside_string(core, document)

    def _call(self, core: Core) -> Json:
        """Older releases of Pydantic make a `NamedTuple` by calling it."""
        if not isinstance(function := core.get("function"), type):
            raise not_a_type(function, core.site.place)
        fields = core.get("arguments_schema")["arguments_schema"]
        return self({"type": "named-tuple", "fields": fields}, core.onward())


_BRANCHES: dict[str, Callable[[Translation, Core], Json]] = {
    "definitions": Translation._define,
    "definition-ref": Translation._refer,
    "nullable": Translation._union,
    "union": Translation._union,
    "tagged-union": Translation._tagged_union,
    "lax-or-strict": Translation._by_mode,
    "json-or-python": Translation._by_mode,
    "json": Translation._json_text,
    "call": Translation._call,
    "chain": functions.chain,
    **{f"function-{mode}": functions.validated for mode in ("before", "after", "wrap", "plain")},
    **dict.fromkeys(("list", "deque", "generator"), containers.sequence),
    **dict.fromkeys(("set", "frozenset"), containers.unique),
    **dict.fromkeys(("tuple", "named-tuple"), containers.fixed),
    **dict.fromkeys(("dict", "frozendict", "ordered-dict", "counter"), containers.mapping),
    **dict.fromkeys(("model", "dataclass"), records.instance),
    **dict.fromkeys(("model-fields", "dataclass-args", "typed-dict", "arguments"), records.record),
}
