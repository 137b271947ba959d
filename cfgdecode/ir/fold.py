"""Chooses the terminals of a grammar that is written down to single characters.

Any choice gives the same language. An automaton is far quicker than the parser, so regular parts
are folded into terminals. But a terminal that includes what follows it shares its masks with
nothing, so each gets at most one *wide* loop: one that a large part of a vocabulary fits.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby

from cfgdecode import ir

WIDE_CHARS = 24
MAX_SIZE = 100_000  # Rules that use each other twice double when inlined.
MAX_DEPTH = 100


@dataclass(slots=True)
class _Part:
    node: ir.Node  # The node with its regular parts folded.
    size: int = MAX_SIZE  # In nodes, if inlined.
    depth: int = 1
    chars: int = 0  # About how many characters it can hold.
    loops: int = 0
    wide_loops: int = 0

    @property
    def is_lexeme(self) -> bool:
        return self.size < MAX_SIZE and self.depth < MAX_DEPTH and self.wide_loops <= 1


def fold_regex(pattern: ir.Node) -> ir.Node:
    """A regex as a grammar. One that looks around must stay a single terminal."""
    pending = [pattern]
    while pending:
        node = pending.pop()
        if not isinstance(node, (*_COMPOSITE, ir.Text, ir.Chars)):
            return ir.noted(ir.FullMatch(pattern), ir.Note("regex", pattern))
        pending += ir.children(node)
    return ir.noted(fold_terminals(pattern), ir.Note("regex", pattern))


def fold_terminals(root: ir.Node) -> ir.Node:
    """Fold the rules under `root`. Terminals that are already chosen stay as they are."""
    parts: dict[ir.Node, _Part] = {}
    pending = [root]
    open_nodes: dict[ir.Node, ir.Rule | None] = {}  # A rule's copy is made when it recurs.
    while pending:
        node = pending[-1]
        if node in parts:
            pending.pop()
        elif node in open_nodes or not isinstance(node, _COMPOSITE):
            parts[pending.pop()] = _fold(node, parts, open_nodes)
        else:
            open_nodes[node] = None
            pending.extend([child for child in ir.children(node) if child not in open_nodes])
    return parts[root].node


_COMPOSITE = (ir.Sequence, ir.Choice, ir.Repeat, ir.Rule)


def _fold(
    node: ir.Node, parts: dict[ir.Node, _Part], open_nodes: dict[ir.Node, ir.Rule | None]
) -> _Part:
    def part_of(child: ir.Node) -> _Part:
        if child in parts:
            return parts[child]
        copy = open_nodes[child] = open_nodes[child] or ir.Rule(getattr(child, "name", ""))
        return _Part(copy)

    match node:
        case ir.Text():
            return _Part(node, 1, chars=1)
        case ir.Chars():
            return _Part(node, 1, chars=sum([high - low + 1 for low, high in node.ranges]))
        case ir.Difference():
            return _Part(node, 1, chars=WIDE_CHARS)
        case ir.Sequence():
            part = _fold_sequence([part_of(item) for item in node.items])
        case ir.Choice():
            part = _fold_choice([part_of(item) for item in node.items])
        case ir.Repeat():
            part = _fold_repeat(node, part_of(node.item))
        case ir.Rule():
            part = part_of(node.body)
        case _:
            return _Part(node)
    copy = open_nodes[node]
    if copy is None and isinstance(node, ir.Rule) and not part.is_lexeme:
        copy = ir.Rule(node.name)
    if copy is None:
        return part
    copy.body = part.node
    return _Part(copy)


def _join(kind: type[ir.Sequence | ir.Choice], items: list[_Part]) -> _Part:
    if len(items) == 1:
        return items[0]
    whole = _Part(ir.NOTHING, size=1)
    for item in items:
        whole.size += item.size
        whole.depth = max(whole.depth, item.depth + 1)
        whole.chars += item.chars
        whole.loops += item.loops
        whole.wide_loops += item.wide_loops
    if whole.is_lexeme:
        whole.node = ir.Terminal(kind(tuple([_pattern(item) for item in items])))
    else:
        whole.node = kind(tuple([item.node for item in items]))
    return whole


def _pattern(part: _Part) -> ir.Node:
    return part.node.pattern if isinstance(part.node, ir.Terminal) else part.node


def _is_fixed(part: _Part) -> bool:
    return part.is_lexeme and not part.loops


def _fold_sequence(items: list[_Part]) -> _Part:
    whole = _join(ir.Sequence, items)
    if whole.is_lexeme:
        return whole
    runs: list[_Part] = []
    for is_fixed, group in groupby(items, _is_fixed):
        run = list(group)
        runs += [_join(ir.Sequence, run)] if is_fixed else run
    return _join(ir.Sequence, runs)


def _fold_choice(items: list[_Part]) -> _Part:
    whole = _join(ir.Choice, items)
    fixed = [item for item in items if _is_fixed(item)]
    if whole.is_lexeme or len(fixed) < 2:
        return whole
    return _join(ir.Choice, [_join(ir.Choice, fixed), *(i for i in items if not _is_fixed(i))])


def _fold_repeat(node: ir.Repeat, item: _Part) -> _Part:
    # Counted in the terminal, each repeat would make all the states of a wide loop anew.
    is_counted = node.low > 1 or (node.high or 0) > 1
    if not item.is_lexeme or (is_counted and item.wide_loops):
        return _Part(ir.Repeat(item.node, node.low, node.high))
    is_loop = node.high is None or node.high > 4
    return _Part(
        ir.Terminal(ir.Repeat(_pattern(item), node.low, node.high)),
        item.size + 1,
        item.depth + 1,
        item.chars,
        item.loops + is_loop,
        item.wide_loops or (is_loop and item.chars >= WIDE_CHARS),
    )
