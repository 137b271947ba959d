"""The ways in which a value can break the plain keywords of one part."""

from collections.abc import Iterator
from typing import NamedTuple

from cfgdecode.frontends.schema.keywords import (
    ARRAY,
    ENUM,
    NUMBER,
    OBJECT,
    STRING,
    Internal,
    Part,
    Schema,
)
from cfgdecode.frontends.schema.logic.base import Logic
from cfgdecode.frontends.schema.terminals.formats import FORMATS

_OPPOSITES = {
    "minimum": (NUMBER, "exclusiveMaximum"),
    "maximum": (NUMBER, "exclusiveMinimum"),
    "exclusiveMinimum": (NUMBER, "maximum"),
    "exclusiveMaximum": (NUMBER, "minimum"),
    "multipleOf": (NUMBER, Internal.NOT_MULTIPLE),
    "pattern": (STRING, Internal.NOT_PATTERN),
}
_COUNTS = (
    (STRING, "minLength", "maxLength"),
    (ARRAY, "minItems", "maxItems"),
    (OBJECT, "minProperties", "maxProperties"),
)


class Violations(NamedTuple):
    """A value breaks a part exactly if it fits `tag_broken` or one of `others`.

    An object that does not fit `tag_broken` fits `tag_holds`. Saying so beside each of the `others`
    keeps it apart from parts with other tags, so negating n such parts adds up their violations
    instead of multiplying them.
    """

    others: list[tuple[int, Part]]  # Each with its type.
    tag_broken: Part | None
    tag_holds: Part | None


def violations(logic: Logic, part: Part) -> Violations:
    derive, absent, required = logic.document.derive, logic.algebra.absent, part.get("required", ())
    tag = _likely_tag(logic, part)
    found: list[tuple[int, Part]] = []
    for keyword, (kind, opposite) in _OPPOSITES.items():
        if keyword in part:
            found.append((kind, {opposite: part[keyword]}))
    if part.get("format") in FORMATS:
        found.append((STRING, {Internal.NOT_FORMAT: part["format"]}))
    for kind, least, most in _COUNTS:
        found += [(kind, bound) for bound in _miscounts(part, least, most, default=0)]
    found += [(ARRAY, violation) for violation in _of_array(logic, part)]
    found += [(OBJECT, violation) for violation in _of_object(logic, part, tag)]
    others = [(OBJECT, absent(part, name)) for name in required if name != tag]
    others += [(kind, derive(part, violation)) for kind, violation in found]
    if tag is None:
        return Violations(others, None, None)
    value = part["properties"][tag]
    wrong = logic.algebra.negate(value)
    if tag in required:  # One case serves for a tag that is missing and for one that is wrong.
        broken, holds = _if_present(tag, wrong), _with_property(tag, value)
    else:
        broken, holds = _with_property(tag, wrong), _if_present(tag, value)
    return Violations(others, derive(part, broken), derive(part, holds))


def _likely_tag(logic: Logic, part: Part) -> str | None:
    """The property with the shortest enum, and a required one if there is any."""
    ranks = {}
    for name, value in part.get("properties", {}).items():
        if isinstance(value, dict) and (read := logic.read(value))[2] & ENUM:
            ranks[name] = name not in part.get("required", ()), len(logic.enums.listed(read[0]))
    return min(ranks, key=ranks.__getitem__, default=None)


def _if_present(name: str, value: Schema) -> Part:
    return {"properties": {name: value}, Internal.ANYWHERE: True}


def _with_property(name: str, value: Schema) -> Part:
    return _if_present(name, value) | {"required": [name]}


def _miscounts(part: Part, least: str, most: str, default: int) -> Iterator[Part]:
    if part.get(least, default):
        yield {least: 0, most: part.get(least, default) - 1}
    if most in part:
        yield {least: part[most] + 1}


def _of_array(logic: Logic, part: Part) -> Iterator[Part]:
    negate = logic.algebra.negate
    prefix = part.get("prefixItems", ())
    for index, item in enumerate(prefix):
        if not logic.is_trivial(item):
            logic.document.spend(index, part, "prefixItems")
            yield {"minItems": index + 1, "prefixItems": [*[True] * index, negate(item)]}
    if part.get("items") is False:
        yield {"minItems": len(prefix) + 1}
    elif not logic.is_trivial(part.get("items", True)):
        yield {Internal.SOME_ITEM: (len(prefix), negate(part["items"]))}
    if "contains" in part:
        for bound in _miscounts(part, "minContains", "maxContains", default=1):
            yield bound | {"contains": part["contains"]}
    if part.get("uniqueItems"):
        # A repeat cannot be enforced, so it is asked for only where nothing else is wrong.
        kept = {key: part[key] for key in ("prefixItems", "items", "maxItems") if key in part}
        yield {Internal.NOT_UNIQUE: True, "minItems": 2, **kept}


def _of_object(logic: Logic, part: Part, tag: str | None) -> Iterator[Part]:
    algebra = logic.algebra
    for name, value in part.get("properties", {}).items():
        if name != tag and not logic.is_trivial(value):
            yield _with_property(name, algebra.negate(value))
    for pattern, value in part.get("patternProperties", {}).items():
        if not logic.is_trivial(value):
            yield {Internal.SOME_PROPERTY: (algebra.matching(part, pattern), algebra.negate(value))}
    if not logic.is_trivial(value := part.get("additionalProperties", True)):
        yield {Internal.SOME_PROPERTY: (algebra.undeclared(part), algebra.negate(value))}
    if not logic.is_trivial(names := part.get("propertyNames", True)):
        yield {Internal.SOME_PROPERTY: (algebra.negate(names), True)}
