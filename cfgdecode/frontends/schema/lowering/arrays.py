"""Lowers arrays: positions, counts and `contains`."""

from collections.abc import Iterator, Sequence
from itertools import product

from cfgdecode import ir
from cfgdecode.frontends.schema.keywords import Part, Schema
from cfgdecode.frontends.schema.logic.shapes import ArrayShape, Containing
from cfgdecode.frontends.schema.lowering.base import Lowering
from cfgdecode.frontends.schema.lowering.sets import DistinctItems

Counts = tuple[int, ...]

_STATE_COST = 40


def lower_array(lowering: Lowering, parts: Sequence[Part], is_literal: bool = False) -> ir.Node:
    """`is_literal` says that `parts` allow one array only, whose repeats were already checked."""
    shape = ArrayShape(lowering.logic, parts)
    if shape.is_miscounted():
        return ir.NOTHING
    shape.containing = [need for need in shape.containing if not _is_met(lowering, shape, need)]
    if shape.repeats and not is_literal:
        problem = "it is negated here, and the demand that some item repeats cannot be enforced"
        raise lowering.document.refuse(shape.repeats, "uniqueItems", problem)
    if shape.unique and not is_literal and (shape.high is None or shape.high > 1):
        items = DistinctItems(lowering, shape, shape.unique).items()
    elif shape.containing:
        items = _counted_items(lowering, shape)
    else:
        items = _items(lowering, shape)
    return lowering.punctuation.array.around(items, may_be_empty=not shape.low)


def _is_met(lowering: Lowering, shape: ArrayShape, need: Containing) -> bool:
    """Whether every item matches, so that the array's minimum length is all that is needed."""
    algebra = lowering.logic.algebra
    items = [*shape.prefix[need.start :], shape.rest]
    misses = (algebra.all_of([item, algebra.negate(need.schema)]) for item in items)
    return need.high is None and not any(map(lowering.logic.cases, misses))


def _items(lowering: Lowering, shape: ArrayShape) -> ir.Node:
    """One or more items. The node is built backwards, from the items after `prefixItems`."""
    comma, low, high = lowering.punctuation.comma, shape.low, shape.high
    prefix = shape.prefix[:high]
    node: ir.Node = ir.NOTHING
    if high is None or high > len(prefix):
        rest = lowering.lower(shape.rest)
        node = lowering.punctuation.items(rest, low - len(prefix), high and high - len(prefix))
    for index in reversed(range(len(prefix))):
        more = ir.sequence((comma, node))
        if index + 1 >= low:
            more = ir.EMPTY if more is ir.NOTHING else ir.optional(more)
        node = ir.sequence((lowering.lower(prefix[index]), more))
        if index and node is not ir.NOTHING:
            node = ir.Rule("items", node)
    return node


def _counted_items(lowering: Lowering, shape: ArrayShape) -> ir.Node:
    """An automaton over the length and the match counts, with one left-recursive rule per state."""
    needs, comma = shape.containing, lowering.punctuation.comma
    # Past this length, another item makes no difference.
    settled = max(len(shape.prefix), shape.low, 1, *(need.start for need in needs))
    longest = settled if shape.high is None else shape.high
    start = (0, (0,) * len(needs))
    rules: dict[tuple[int, Counts], ir.Node] = {start: ir.EMPTY}
    ways_in: dict[ir.Rule, list[ir.Node]] = {}
    queue = [start]
    for state in queue:
        length, counts = state
        if length == shape.high:
            continue
        for schema, after in _moves(lowering, shape, length, counts):
            lowering.document.spend(_STATE_COST, needs[0].part, "contains")
            item = lowering.lower(schema)
            if item is ir.NOTHING:
                continue
            target = min(length + 1, longest), after
            rule = rules.get(target)
            if not isinstance(rule, ir.Rule):
                rule = rules[target] = ir.Rule("items")
                queue.append(target)
            way = ir.Sequence((rules[state], comma, item)) if length else item
            ways_in.setdefault(rule, []).append(way)
    for rule, ways in ways_in.items():
        rule.body = ir.choice(ways)
    return ir.choice(
        rule
        for (length, counts), rule in rules.items()
        if length >= max(shape.low, 1)
        and all(count >= need.low for need, count in zip(needs, counts, strict=True))
    )


def _moves(
    lowering: Lowering, shape: ArrayShape, index: int, counts: Counts
) -> Iterator[tuple[Schema, Counts]]:
    """What the item at `index` may be, and the counts after it."""
    algebra = lowering.logic.algebra
    options: list[list[tuple[Schema, int]]] = []
    for need, count in zip(shape.containing, counts, strict=True):
        if index < need.start or (need.high is None and count == need.low):
            options.append([(True, count)])
            continue
        # Without a maximum, a match may go uncounted, which avoids negating the schema.
        skipped = True if need.high is None else algebra.negate(need.schema)
        counted = [(need.schema, count + 1)] if count != need.high else []
        options.append([(skipped, count), *counted])
    for picks in product(*options):
        schemas, after = zip(*picks, strict=True)
        yield algebra.all_of([shape.item(index), *schemas]), after
