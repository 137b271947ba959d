"""Arrays with `uniqueItems` whose items the engine compares as JSON values, as they are written.

The engine makes sure that the current item can be new. This file makes sure that later ones can:
each place that must be filled has more values than the places before it can use up.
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
    length = _forced_length(shape)
    for need in shape.containing if length > 1 else ():
        if need.start or need.high is not None or (need.low > 1 and not is_simple):
            raise refusal('cannot be enforced beside these counts of "contains"')
    rule = ir.Rule("set", lowering.punctuation.array.around_set(items, shape.low))
    demands = [(lowering.lower(item), n) for item, n in _demands(lowering, shape, length) if n > 1]

    def check_supply() -> None:
        for item, count in demands:
            lowering.document.spend(_PROBE_COST * count, part, "minItems")
            if not _has_values(item, count):
                if shape.prefix:
                    raise refusal('cannot be enforced where "prefixItems" share so few values')
                rule.name, rule.body = "a set with fewer values than its minItems", ir.NOTHING

    lowering.when_done.append(check_supply)  # An item's rules may not have their bodies yet.
    return rule


def _forced_length(shape: ArrayShape) -> int:
    """How many places may have to be filled. A match for `contains` may lie past the prefix."""
    needs_match = any(need.low for need in shape.containing)
    return max(shape.low, len(shape.prefix[: shape.high]) * needs_match)


def _demands(lowering: Lowering, shape: ArrayShape, length: int) -> Iterator[tuple[Schema, int]]:
    """Schemas, each with the number of values that it must have."""
    all_of, prefix = lowering.logic.algebra.all_of, shape.prefix
    for index, item in enumerate([*prefix, shape.rest][:length]):
        rivals = sum(bool(lowering.logic.cases(all_of([item, other]))) for other in prefix[:index])
        yield item, rivals + (1 if index < len(prefix) else length - index)
    for need in shape.containing:
        yield all_of([shape.rest, need.schema]), need.low


def _has_values(item: ir.Node, count: int) -> bool:
    """Whether `item` has `count` different values. The engine writes them, to find out."""
    more = ir.Repeat(ir.Sequence((_COMMA, item)))
    try:
        matcher = Constraint(ir.Sequence((_OPEN, item, more, _CLOSE)), byte_vocabulary()).matcher()
    except NothingMatches:
        return False
    shortest = bytes(matcher.shortest_completion()[1:-1])
    for number, mark in enumerate(b"[" + b"," * (count - 1)):
        if not matcher.advance(mark):
            return False
        # An item that holds its own number is new, which spares a search past all earlier items.
        starts = (b"%b%d" % (shortest[:end], number) for end in range(len(shortest)))
        for byte in next((s for s in starts if matcher.count_allowed(s) == len(s)), b""):
            matcher.advance(byte)
        for byte in matcher.shortest_completion()[:-1]:
            matcher.advance(byte)
    return True
