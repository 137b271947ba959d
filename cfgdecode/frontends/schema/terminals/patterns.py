"""Turns a schema's regex, which searches decoded text, into a pattern for a JSON string's body.

No character's canonical spelling is a prefix of another's, so each can be replaced by its spelling
under any operator. A search adds `.*` at each end that has no anchor, which avoids most lookaround.
"""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from itertools import count
from typing import Any

from cfgdecode import ir
from cfgdecode.frontends.regex.reader import read_regex
from cfgdecode.frontends.schema.terminals import probes
from cfgdecode.frontends.schema.terminals.spelling import (
    canonical_chars,
    canonical_excerpt,
    quote,
    quoted,
)
from cfgdecode.ir.lengths import length_bounds

_START, _END = 0, -1
_SERIALS = count()


class Pattern:
    """The strings that `whole`, a pattern over characters, matches from end to end."""

    def __init__(self, whole: ir.Node) -> None:
        self.whole = whole
        self.low, self.high = length_bounds(whole)
        speller = _Speller()
        body = speller.spell(whole)
        self._looks_around, self.has_excerpt = speller.looks_around, speller.has_excerpt
        self.body = ir.FullMatch(body) if self._looks_around else body
        self._quoted = quoted(self.body)

    def matches(self, text: str) -> bool:
        if len(text) < self.low or (self.high is not None and len(text) > self.high):
            return False
        return self.whole is ir.ANY_TEXT or probes.contains(self._quoted, text)

    def within(self, low: int, high: int | None) -> ir.Node | None:
        """`body` cut to these lengths, if changing the bounds of one repeat does that."""
        if low <= self.low and (high is None or (self.high is not None and self.high <= high)):
            return self.body
        items = _items(self.whole)
        loose = [i for i, item in enumerate(items) if len(set(length_bounds(item))) > 1]
        if len(loose) != 1 or self._looks_around:
            return None
        repeat = items[loose[0]]
        if not isinstance(repeat, ir.Repeat) or length_bounds(repeat.item) != (1, 1):
            return None
        fixed = self.low - repeat.low
        least = max(repeat.low, low - fixed)
        ceilings = [n - fixed for n in (high, self.high) if n is not None]
        most = min(ceilings, default=None)
        if most is not None and most < least:
            return ir.NOTHING
        items[loose[0]] = ir.Repeat(repeat.item, least, most)
        return _Speller().spell(ir.sequence(items))


class ReadyPattern(str):
    """A value for the "pattern" keyword that is already IR, because ECMA-262 cannot express it.

    Its text is only a label, and is unique so that no cache takes one for another.
    """

    pattern: Pattern

    def __new__(cls, whole: ir.Node) -> ReadyPattern:
        ready = super().__new__(cls, f"<pattern {next(_SERIALS)}>")
        ready.pattern = Pattern(whole)
        return ready

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadyPattern, (self.pattern.whole,)

    def __deepcopy__(self, memo: Any) -> ReadyPattern:
        return self


@lru_cache(maxsize=1024)
def search_pattern(source: str) -> Pattern:
    """The strings in which the ECMA-262 regex `source` finds a match."""
    return Pattern(anywhere(read_regex(source, ecma=True)))


def anywhere(regex: ir.Node) -> ir.Node:
    """The texts in which `regex` finds a match."""
    return _pad(_pad(regex, _START), _END)


def _items(node: ir.Node) -> list[ir.Node]:
    if isinstance(node, ir.Sequence):
        return [leaf for item in node.items for leaf in _items(item)]
    return [] if isinstance(node, ir.Text) and not node.text else [node]


def _is_anchored(node: ir.Node, side: int) -> bool:
    """Whether some branch of `node` has the anchor of that side as its outermost item."""
    if isinstance(node, ir.Choice):
        return any(_is_anchored(item, side) for item in node.items)
    if isinstance(node, ir.Sequence):
        return bool(node.items) and _is_anchored(node.items[side], side)
    return node is (ir.TEXT_START if side == _START else ir.TEXT_END)


def _pad(node: ir.Node, side: int) -> ir.Node:
    """`node` with any text on that side, except in the branches that are anchored there."""
    items = _items(node)
    if items and _is_anchored(items[side], side):
        edge = items[side]
        branches = edge.items if isinstance(edge, ir.Choice) else ()
        items[side] = ir.choice(_pad(item, side) for item in branches) if branches else ir.EMPTY
        return ir.sequence(items)
    # Beside any text, a repeat may as well stop at its minimum.
    while items and isinstance(edge := items[side], ir.Repeat):
        if edge.low:
            items[side] = ir.Repeat(edge.item, edge.low, edge.low) if edge.low > 1 else edge.item
            break
        del items[side]
    return ir.sequence([ir.ANY_TEXT, *items] if side == _START else [*items, ir.ANY_TEXT])


class _Speller:
    def __init__(self) -> None:
        self.looks_around = self.has_excerpt = False
        self._spelled: dict[ir.Node, ir.Node] = {}

    def spell(self, node: ir.Node) -> ir.Node:
        if type(node) is ir.Chars:
            return canonical_chars(node.ranges)
        if type(node) is ir.Text:
            return ir.Text(quote(node.text)[1:-1])
        if node in self._spelled:
            return self._spelled[node]
        spelled = node  # A `MultipleOf` is about digits, which are never escaped.
        match node:
            case ir.Sequence() | ir.Choice() | ir.Intersection():
                spelled = type(node)(tuple(map(self.spell, node.items)))
            case ir.Repeat():
                spelled = ir.Repeat(self.spell(node.item), node.low, node.high, node.lazy)
            case ir.Lookahead() | ir.Lookbehind() | ir.FirstMatch():
                self.looks_around = True  # Where an atomic group ends depends on what follows it.
                if node is not ir.TEXT_START and node is not ir.TEXT_END:
                    spelled = replace(node, item=self.spell(node.item))
            case ir.Terminal() | ir.Rule():
                spelled = self.spell(*ir.children(node))
            case ir.Excerpt():
                spelled, self.has_excerpt = canonical_excerpt(node), True
            case ir.FullMatch():
                spelled = ir.FullMatch(self.spell(node.item))
            case ir.Difference():
                spelled = ir.Difference(self.spell(node.keep), self.spell(node.drop))
        self._spelled[node] = spelled
        return spelled
