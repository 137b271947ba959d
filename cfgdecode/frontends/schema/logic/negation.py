"""The ways in which a value can break the plain keywords of one part."""

from collections.abc import Iterator

from cfgdecode.frontends.schema.keywords import ARRAY, NUMBER, OBJECT, STRING, Internal, Part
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


def violations(logic: Logic, part: Part) -> list[tuple[int, Part]]:
    """Pairs of a type and a part: a value breaks `part` exactly if it fits one of them."""
    found: list[tuple[int, Part]] = []
    for keyword, (kind, opposite) in _OPPOSITES.items():
        if keyword in part:
            found.append((kind, {opposite: part[keyword]}))
    if part.get("format") in FORMATS:
        found.append((STRING, {Internal.NOT_FORMAT: part["format"]}))
    for kind, least, most in _COUNTS:
        found += [(kind, bound) for bound in _miscounts(part, least, most, default=0)]
    found += [(ARRAY, violation) for violation in _of_array(logic, part)]
    found += [(OBJECT, violation) for violation in _of_object(logic, part)]
    derived = [(kind, logic.document.derive(part, violation)) for kind, violation in found]
    return [(OBJECT, logic.algebra.absent(part, n)) for n in part.get("required", ())] + derived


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


def _of_object(logic: Logic, part: Part) -> Iterator[Part]:
    algebra = logic.algebra
    for name, value in part.get("properties", {}).items():
        if not logic.is_trivial(value):
            yield {"required": [name], "properties": {name: algebra.negate(value)}}
    for pattern, value in part.get("patternProperties", {}).items():
        if not logic.is_trivial(value):
            yield {Internal.SOME_PROPERTY: (algebra.matching(part, pattern), algebra.negate(value))}
    if not logic.is_trivial(value := part.get("additionalProperties", True)):
        yield {Internal.SOME_PROPERTY: (algebra.undeclared(part), algebra.negate(value))}
    if not logic.is_trivial(names := part.get("propertyNames", True)):
        yield {Internal.SOME_PROPERTY: (algebra.negate(names), True)}
