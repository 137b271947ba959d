"""Says why a schema has no instance, by dropping keywords until none can be spared."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from cfgdecode import ir
from cfgdecode.errors import Error, GrammarError
from cfgdecode.frontends.schema.keywords import KEYWORDS, Part, Schema
from cfgdecode.frontends.schema.lowering import Lowering
from cfgdecode.frontends.schema.shapes import ArrayShape, ObjectShape


def no_instance(lowering: Lowering, root: Schema) -> GrammarError:
    """The error for a `root` that was lowered to nothing."""
    document = lowering.document
    reason = "it is false" if root is False else "its keywords contradict each other"
    schema, seen, core = root, set(), None
    # A weaker schema may be refused, or too costly: then the last reason found has to do.
    with suppress(Error):
        while isinstance(schema, dict) and id(schema) not in seen:
            seen.add(id(schema))
            core = _core(lowering, lowering.logic.read(schema)[0])
            inner = (child for child in _needed(lowering, core) if _is_void(lowering, child))
            schema = next(inner, False)
    if core is not None:
        keywords = " together with ".join(f'"{keyword}"' for keyword in core)
        reason = f"nothing fits {keywords} at {document.pointer(core)}"
    return GrammarError(f"the schema has no valid instance: {reason}")


def _is_void(lowering: Lowering, schema: Schema) -> bool:
    return lowering.lower_root(schema) is ir.NOTHING


def _core(lowering: Lowering, part: Part) -> Part:
    derive = lowering.document.derive
    core = derive(part, {name: value for name, value in part.items() if name in KEYWORDS})
    for keyword in list(core):
        weaker = derive(part, {name: value for name, value in core.items() if name != keyword})
        # Dropping these would put their keys or items under the keyword for the rest.
        if keyword in ("properties", "patternProperties") and "additionalProperties" in core:
            continue
        if keyword == "prefixItems" and "items" in core:
            continue
        if _is_void(lowering, weaker):
            core = weaker
    return core


def _needed(lowering: Lowering, part: Part) -> Iterator[Schema]:
    """The subschemas that an instance of `part` cannot do without."""
    if "$ref" in part:
        yield lowering.document.target(part, "$ref")
    yield from part.get("allOf", ())
    properties = ObjectShape(lowering.logic, (part,))
    yield from map(properties.value_of, properties.required)
    items = ArrayShape(lowering.logic, (part,))
    yield from [*items.prefix, items.rest][: items.low]
