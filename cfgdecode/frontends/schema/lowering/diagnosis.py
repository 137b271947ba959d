"""Says why a schema has no instance, by dropping every keyword that is not part of the conflict."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from cfgdecode.errors import Error, GrammarError
from cfgdecode.frontends.schema.keywords import KEYWORDS, Part, Schema
from cfgdecode.frontends.schema.logic.base import Logic
from cfgdecode.frontends.schema.logic.shapes import ArrayShape, ObjectShape


def no_instance(logic: Logic, root: Schema, is_empty: Callable[[Schema], bool]) -> GrammarError:
    """The error for a `root` that was lowered to nothing."""
    reason = "it is false" if root is False else "its keywords contradict each other"
    schema, seen, core = root, set(), None
    # A weaker schema may be refused, or too costly: then the last reason found is reported.
    with suppress(Error):
        while isinstance(schema, dict) and id(schema) not in seen:
            seen.add(id(schema))
            core = _core(logic, logic.read(schema)[0], is_empty)
            schema = next(filter(is_empty, _needed(logic, core)), False)
    if core is not None:
        keywords = " together with ".join(f'"{keyword}"' for keyword in core)
        reason = f"nothing fits {keywords} at {logic.document.pointer(core)}"
    return GrammarError(f"the schema has no valid instance: {reason}")


def _core(logic: Logic, part: Part, is_empty: Callable[[Schema], bool]) -> Part:
    derive = logic.document.derive
    core = derive(part, {name: value for name, value in part.items() if name in KEYWORDS})
    for keyword in list(core):
        weaker = derive(part, {name: value for name, value in core.items() if name != keyword})
        # Dropping these would move their keys to `additionalProperties`, or items to `items`.
        if keyword in ("properties", "patternProperties") and "additionalProperties" in core:
            continue
        if keyword == "prefixItems" and "items" in core:
            continue
        if is_empty(weaker):
            core = weaker
    return core


def _needed(logic: Logic, part: Part) -> Iterator[Schema]:
    """The subschemas that an instance of `part` cannot do without."""
    if "$ref" in part:
        yield logic.document.target(part, "$ref")
    yield from part.get("allOf", ())
    properties = ObjectShape(logic, (part,))
    yield from map(properties.value_of, properties.required)
    items = ArrayShape(logic, (part,))
    yield from [*items.prefix, items.rest][: items.low]
