"""Arrays with `uniqueItems` whose items the engine compares as JSON values, as they are written.

The engine sees to it that the item in hand can be new. That the items after it can be new too is
shown here: each place that must be filled has more values than the places before it can use up.
"""

from collections.abc import Iterator
from functools import partial

from cfgdecode import ir
from cfgdecode._core import Constraint, NothingMatches, byte_vocabulary
from cfgdecode.frontends.schema.keywords import Part, Schema
from cfgdecode.frontends.schema.logic.shapes import ArrayShape
from cfgdecode.frontends.schema.lowering.base import Lowering

_PROBE_COST = 20  # For each value.
_OPEN, _COMMA, _CLOSE = ir.SetOpener(ir.Text("[")), ir.Text(","), ir.Text("]")


def watched_set(lowering: Lowering, shape: ArrayShape, part: Part, items: ir.Node) -> ir.Node:
    """The array around `items`, which may repeat. `part` is the one that has `uniqueItems`."""
    refusal = partial(lowering.document.refuse, part, "uniqueItems")
    is_simple = not shape.prefix and len(shape.containing) <= 1
    for need in shape.containing if shape.low > 1 else ():
        if need.start or need.high is not None or (need.low > 1 and not is_simple):
            raise refusal('cannot be enforced beside these counts of "contains"')
    rule = ir.Rule("set", lowering.punctuation.array.around_set(items, shape.low))
    demands = [(lowering.lower(item), n) for item, n in _demands(lowering, shape) if n > 1]

    def check_supply() -> None:
        for item, count in demands:
            lowering.document.spend(_PROBE_COST * count, part, "minItems")
            if not _has_values(item, count):
                if shape.prefix:
                    raise refusal('cannot be enforced where "prefixItems" share so few values')
                rule.name, rule.body = "a set with fewer values than its minItems", ir.NOTHING

    lowering.when_done.append(check_supply)  # An item's rules may not have their bodies yet.
    return rule


def _demands(lowering: Lowering, shape: ArrayShape) -> Iterator[tuple[Schema, int]]:
    """Schemas, each with the number of values that it must have."""
    all_of, prefix = lowering.logic.algebra.all_of, shape.prefix
    for index, item in enumerate([*prefix, shape.rest][: shape.low]):
        rivals = sum(bool(lowering.logic.cases(all_of([item, other]))) for other in prefix[:index])
        yield item, rivals + (1 if index < len(prefix) else shape.low - index)
    for need in shape.containing:
        yield all_of([shape.rest, need.schema]), need.low


def _has_values(item: ir.Node, count: int) -> bool:
    """Has the engine write that many different items, each as short as it can be."""
    more = ir.Repeat(ir.Sequence((_COMMA, item)))
    try:
        matcher = Constraint(ir.Sequence((_OPEN, item, more, _CLOSE)), byte_vocabulary()).matcher()
    except NothingMatches:
        return False
    for mark in b"[" + b"," * (count - 1):
        if not matcher.advance(mark):
            return False
        for byte in matcher.shortest_completion()[:-1]:
            matcher.advance(byte)
    return True
