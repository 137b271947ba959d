"""Lowers arrays: positions, counts and `contains`."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import product

from cfgdecode import ir
from cfgdecode.frontends.schema.keywords import Part, Schema
from cfgdecode.frontends.schema.logic.shapes import ArrayShape, Containing
from cfgdecode.frontends.schema.lowering.base import Lowering
from cfgdecode.frontends.schema.lowering.sets import DistinctItems, NeedsWatching
from cfgdecode.frontends.schema.lowering.watched_sets import watched_set

Counts = tuple[int, ...]
Move = tuple[ir.Node, Counts]  # An item, and the counts after it.

_STATE_COST = 10  # For each move from a state.
_MOVE_COST = 40


def lower_array(lowering: Lowering, parts: Sequence[Part], is_literal: bool = False) -> ir.Node:
    """`is_literal` says that `parts` allow one array only, whose repeats were already checked."""
    shape = ArrayShape(lowering.logic, parts)
    if shape.is_miscounted():
        return ir.NOTHING
    shape.containing = [need for need in shape.containing if not _is_met(lowering, shape, need)]
    if shape.repeats and not is_literal:
        problem = "it is negated here, and the demand that some item repeats cannot be enforced"
        raise lowering.document.refuse(shape.repeats, "uniqueItems", problem)
    unique = None if is_literal or shape.high in (0, 1) else shape.unique
    around = partial(lowering.punctuation.array.around, may_be_empty=not shape.low)
    if unique:
        with suppress(NeedsWatching):
            return around(DistinctItems(lowering, shape, unique).items())
    lower_items = _counted_items if shape.containing and shape.high != 0 else _items
    items = lower_items(lowering, shape)
    return watched_set(lowering, shape, unique, items) if unique else around(items)


def _is_met(lowering: Lowering, shape: ArrayShape, need: Containing) -> bool:
    """Whether every item matches, so that the array's minimum length is all that is needed."""
    items = [*shape.prefix[need.start :], shape.rest]
    return need.high is None and all(lowering.logic.implies(item, need.schema) for item in items)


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
    """An automaton over the length and the match counts, with one rule for what follows a state.

    It is unrolled only up to the states for which `_uniform_items` has a node.
    """
    needs, comma = shape.containing, lowering.punctuation.comma
    uniform = max(len(shape.prefix), *(need.start for need in needs))
    longest = max(uniform, shape.low) if shape.high is None else shape.high
    moves = cache(partial(_moves, lowering, shape))
    start = (0, (0,) * len(needs))
    rules, queue, can_end = {start: ir.Rule("items")}, [start], False
    for state in queue:
        length, counts = state
        options = moves(min(length, uniform), counts)
        lowering.document.spend(_STATE_COST * len(options), needs[0].part, "contains")
        if length >= uniform and (node := _uniform_items(lowering, shape, length, counts, options)):
            rules[state].body = node
            can_end |= node is not ir.NOTHING
            continue
        ways = []
        for item, after in options:
            more = ir.NOTHING
            if length + 1 != shape.high:
                target = min(length + 1, longest), after
                if target not in rules:
                    rules[target] = ir.Rule("items")
                    queue.append(target)
                more = ir.Sequence((comma, rules[target]))
            if length + 1 >= shape.low and not _missing(needs, after):
                more, can_end = ir.choice((more, ir.EMPTY)), True
            ways.append(ir.sequence((item, more)))
        rules[state].body = ir.choice(ways)
    return rules[start] if can_end else ir.NOTHING


def _uniform_items(
    lowering: Lowering, shape: ArrayShape, index: int, counts: Counts, moves: list[Move]
) -> ir.Node | None:
    """One or more items from `index` on, past the prefix, if the engine can count them itself."""
    needs, low, high = shape.containing, shape.low - index, shape.high and shape.high - index
    missing = _missing(needs, counts)
    if not missing and [after for _, after in moves] == [counts]:
        return lowering.punctuation.items(moves[0][0], low, high)
    if len(needs) > 1 or needs[0].high is not None:
        return None
    lowering.document.spend(missing, needs[0].part, "minContains")
    match = lowering.lower(lowering.logic.algebra.all_of([shape.rest, needs[0].schema]))
    any_item = ir.EMPTY, lowering.lower(shape.rest)
    return lowering.members((), [any_item], low, high, "any", needed=[(0, match)] * missing)


def _missing(needs: Sequence[Containing], counts: Counts) -> int:
    return sum(max(need.low - count, 0) for need, count in zip(needs, counts, strict=True))


def _moves(lowering: Lowering, shape: ArrayShape, index: int, counts: Counts) -> list[Move]:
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
    moves = []
    for picks in product(*options):
        lowering.document.spend(_MOVE_COST, shape.containing[0].part, "contains")
        schemas, after = zip(*picks, strict=True)
        item = lowering.lower(algebra.all_of([shape.item(index), *schemas]))
        if item is not ir.NOTHING:
            moves.append((item, after))
    return moves
