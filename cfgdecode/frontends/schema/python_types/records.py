"""Models, dataclasses, `TypedDict`s and a function's arguments: objects with named fields."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticOmit, SchemaValidator, ValidationError, core_schema

from cfgdecode.frontends.schema.python_types.builders import Json, all_of
from cfgdecode.frontends.schema.python_types.containers import check_container
from cfgdecode.frontends.schema.python_types.core import DISTINCT, Core, Site
from cfgdecode.frontends.schema.python_types.translation import Translation

Path = list[Any]  # Keys and indexes.


@dataclass
class _Slot:
    """A place in the JSON. `AliasPath` puts fields deep down, and several may share a place."""

    schemas: list[Json] = field(default_factory=list)
    inner: dict[Any, _Slot] = field(default_factory=dict)
    is_required: bool = False

    def put(self, path: Path, schema: Json, is_required: bool) -> None:
        self.is_required |= is_required
        if path:
            self.inner.setdefault(path[0], _Slot()).put(path[1:], schema, is_required)
        else:
            self.schemas.append(schema)

    def as_object(self, extras: Json | bool) -> Json:
        keys = {key: slot for key, slot in self.inner.items() if isinstance(key, str)}
        return {
            "type": "object",
            "properties": {key: slot.as_value() for key, slot in keys.items()},
            "required": [key for key, slot in keys.items() if slot.is_required],
            "additionalProperties": extras,
        }

    def as_value(self) -> Json:
        parts = list(self.schemas)
        indexes = {i: slot for i, slot in self.inner.items() if isinstance(i, int)}
        if len(indexes) < len(self.inner):
            parts.append(self.as_object(bool(self.schemas)))
        if indexes:
            size = max(i + 1 if i >= 0 else -i for i in indexes)
            needed = [i + 1 if i >= 0 else -i for i, slot in indexes.items() if slot.is_required]
            array: Json = {"type": "array", "minItems": max(needed, default=0)}
            array["prefixItems"] = [
                indexes[i].as_value() if i in indexes else {} for i in range(size)
            ]
            # Any item may turn out to be the one that is counted from the end.
            parts += [array, *({"items": s.as_value()} for i, s in indexes.items() if i < 0)]
        return all_of(parts)


def paths_of(alias: Any) -> list[Path]:
    """A core schema gives a key, a path, or a list of paths to try in turn."""
    return [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]


def instance(translate: Translation, core: Core) -> Json:
    cls, is_root = core.schema["cls"], core.get("root_model")
    core.get("fields")  # A dataclass lists their names a second time.
    config = dict(core.get("config", {}))
    if extra := core.get("extra_behavior"):
        config["extra_fields_behavior"] = extra
    if not is_root or cls.__hash__ is None:
        check_container(core, cls.__hash__ is not None)
    compares_fields = cls.__eq__ is BaseModel.__eq__ and not is_root
    distinct = tuple(core.take(DISTINCT)) if compares_fields else ()
    site = core.onward() if is_root else core.child("", distinct)
    is_hashed = site.is_hashed and cls.__hash__ is not object.__hash__
    site = site._replace(place=cls.__name__, config=config, is_hashed=is_hashed)
    return translate.needed(core.get("schema"), site)


def record(translate: Translation, core: Core) -> Json:
    if core.kind == "typed-dict":
        check_container(core, False)
    config = core.get("config", core.site.config)
    place = getattr(core.schema.get("cls"), "__name__", core.site.place)
    # Records that must differ write every field and no other key, so that each has one spelling.
    distinct = tuple(core.take(DISTINCT))
    site = core.child("", distinct)._replace(place=place, config=config)
    by_alias = core.get("validate_by_alias", config.get("validate_by_alias", True))
    by_name = core.get("validate_by_name", config.get("validate_by_name"))
    by_name = by_name or config.get("populate_by_name") or core.get("populate_by_name")
    is_total = core.get("total", config.get("typed_dict_total", True))
    root = _Slot()
    unused: list[tuple[Path, Json]] = []
    for name, spec in _fields(core).items():
        alias = by_alias and (spec.get("validation_alias") or spec.get("alias"))
        paths = (paths_of(alias) if alias else []) + ([[name]] if by_name or not alias else [])
        is_required = spec.get("required", is_total) and spec["schema"]["type"] != "default"
        field_site = site._replace(place=f"{place}.{name}")
        spec = spec | {"type": "any-field"}
        met = translate.user_functions
        try:
            if spec.get("init") is False:
                raise PydanticOmit
            schema = (translate.needed if is_required else translate)(spec, field_site)
        except PydanticOmit:
            unused += [(path, {"not": {}}) for path in paths]
            continue
        if met == translate.user_functions and _has_bad_default(translate, spec, field_site):
            is_required = True
        chosen = next((path for path in paths if len(path) == 1), paths[0])
        if distinct and any(isinstance(step, int) for step in chosen):
            raise core.refuse(
                f"min_length cannot be enforced, as the AliasPath of {name} ignores the other "
                "items of its array; use a list, or drop min_length"
            )
        root.put(chosen, schema, is_required or bool(distinct))
        unused += [(path, schema) for path in paths if path != chosen]
    extras = _extras(translate, core, site._replace(checks=()))
    extras = False if distinct else extras
    # Pydantic looks in a field's other places too, where it may meet another field or an extra key.
    for path, schema in unused:
        if path[0] in root.inner:
            root.put(path, schema, False)
        elif extras is not False:
            root.put(path[:1], {"not": {}}, False)
    result = root.as_object(extras)
    if keys := core.get("extras_keys_schema"):
        names = translate.needed(keys, site._replace(is_key=True))
        result["propertyNames"] = {"anyOf": [{"enum": list(root.inner)}, names]}
    return result


def _fields(core: Core) -> dict[str, Json]:
    fields = core.get("fields") or core.get("arguments_schema", {})
    if isinstance(fields, dict):
        return fields
    if core.get("var_args_schema") or any(f.get("mode") == "positional_only" for f in fields):
        raise core.refuse("a tool's arguments are named, so it cannot have *args or a '/'")
    return {each["name"]: each for each in fields}


def _extras(translate: Translation, core: Core, site: Site) -> Json | bool:
    """Extra keys that Pydantic would drop are not written."""
    behaviour = core.get("extra_behavior", site.config.get("extra_fields_behavior"))
    schema = core.get("extras_schema") or core.get("var_kwargs_schema")
    if core.get("var_kwargs_mode", "uniform") != "uniform":
        raise core.refuse("**kwargs with Unpack cannot be enforced; list the arguments instead")
    if schema and (behaviour == "allow" or core.kind == "arguments"):
        return translate.needed(schema, site._replace(place=f"{site.place}[]"))
    return bool(behaviour == "allow")


def _has_bad_default(translate: Translation, spec: Json, site: Site) -> bool:
    """Whether the field's default is validated and fails, so that it cannot be left out."""
    schema = spec["schema"]
    is_checked = schema.get("validate_default", site.config.get("validate_default"))
    if not (is_checked and "default" in schema):
        return False
    whole = core_schema.definitions_schema(schema, list(translate.definitions.values()))
    config: Any = dict(site.config)
    try:
        SchemaValidator(whole, config).get_default_value()
    except ValidationError:
        return True
    return False
