"""JSON values inside schemas: their types, their equality, and the values that enums allow."""

from collections.abc import Hashable, Sequence
from typing import Any

from cfgdecode.frontends.schema.document import Document
from cfgdecode.frontends.schema.keywords import (
    ARRAY,
    BOOLEAN,
    FRACTION,
    INTEGER,
    NULL,
    OBJECT,
    STRING,
    Internal,
    Part,
)


def type_of(value: Any) -> int:
    if isinstance(value, str):
        return STRING
    if value is None:
        return NULL
    if isinstance(value, bool):
        return BOOLEAN
    if isinstance(value, (int, float)):
        return INTEGER if value == int(value) else FRACTION
    return OBJECT if isinstance(value, dict) else ARRAY


def key_of(value: Any) -> Hashable:
    """Equal for values that JSON Schema calls equal: 1 is 1.0, but is not true."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return BOOLEAN, value
    if isinstance(value, dict):
        return OBJECT, frozenset((name, key_of(item)) for name, item in value.items())
    if isinstance(value, (list, tuple)):
        return ARRAY, tuple(map(key_of, value))
    scalar: Hashable = value
    return scalar


class Enums:
    """The `enum` and `const` keywords of one document."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._listed: dict[int, dict[Hashable, Any]] = {}
        self._opposites: dict[int, Part] = {}
        self._shapes: dict[int, Part] = {}

    def listed(self, part: Part) -> dict[Hashable, Any]:
        """The values that a part with `enum` or `const` allows, by key."""
        values = self._listed.get(id(part))
        if values is None:
            self._document.spend(len(part.get("enum", ())), part, "enum")
            values = {key_of(value): value for value in part.get("enum", ())}
            if "const" in part:
                key = key_of(part["const"])
                values = {key: part["const"]} if key in values or "enum" not in part else {}
            self._listed[id(part)] = values
        return values

    def opposite(self, part: Part) -> Part:
        """A part that excludes the listed values, except for arrays and objects."""
        if id(part) not in self._opposites:
            opposite = {Internal.NOT_ENUM: self.listed(part).keys()}
            self._opposites[id(part)] = self._document.derive(part, opposite)
        return self._opposites[id(part)]

    def common(self, parts: Sequence[Part]) -> dict[Hashable, Any]:
        """The values that every enum of `parts` lists and no part excludes."""
        enums = [self.listed(part) for part in parts if "enum" in part or "const" in part]
        values = min(enums, key=len)
        for other in enums:
            if other is not values:
                values = {key: value for key, value in values.items() if key in other}
        for part in parts:
            if Internal.NOT_ENUM in part:
                values = {
                    key: value
                    for key, value in values.items()
                    if key not in part[Internal.NOT_ENUM]
                }
        return values

    def shape(self, origin: Part, value: Any) -> Part:
        """A schema that allows only the array or object `value`, without an outer `const`."""
        if id(value) not in self._shapes:
            derive = self._document.derive
            shape: Part
            if isinstance(value, dict):
                items = {name: derive(origin, {"const": item}) for name, item in value.items()}
                shape = {"type": "object", "properties": items, "required": list(value)}
                shape["maxProperties"] = len(value)
            else:
                prefix = [derive(origin, {"const": item}) for item in value]
                shape = {"type": "array", "prefixItems": prefix}
                shape["minItems"] = shape["maxItems"] = len(value)
            self._shapes[id(value)] = derive(origin, shape)
        return self._shapes[id(value)]
