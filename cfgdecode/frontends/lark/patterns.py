"""What Lark asks `re` about a terminal, answered from the IR.

`re` can take exponential time to match a user's pattern and minutes to compile one, and it cannot
be stopped part of the way.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.common.limits import Work

_UNBOUNDED = 1 << 64  # As in `re`, all widths from here on are equal.


class Reach(NamedTuple):
    """What a pattern can do from its start."""

    first: int  # A bit for each ASCII character that it can start with, and one for all others.
    shortest: int
    longest: int
    looks_back: int  # By how many characters it can look behind its start.


def reach_of(node: ir.Node) -> Reach:
    first = shortest = longest = looks_back = 0
    match node:
        case ir.Text(text):
            return Reach(1 << min(ord(text[0]), 128) if text else 0, len(text), len(text), 0)
        case ir.Chars(ranges):
            for low, high in ranges:
                first |= (2 << min(high, 128)) - (1 << min(low, 128))
                if high >= 128:
                    break
            return Reach(first, 1, 1, 0)
        case ir.Sequence(items):
            for part in map(reach_of, items):
                first |= 0 if shortest else part.first
                looks_back = max(looks_back, part.looks_back - shortest)
                shortest, longest = shortest + part.shortest, longest + part.longest
        case ir.Choice(items):
            shortest = _UNBOUNDED
            for part in map(reach_of, items):
                first |= part.first
                looks_back = max(looks_back, part.looks_back)
                shortest, longest = min(shortest, part.shortest), max(longest, part.longest)
        case ir.Repeat(item, low, most):
            first, shortest, longest, looks_back = reach_of(item)
            shortest, longest = shortest * low, longest * (_UNBOUNDED if most is None else most)
        case ir.Lookahead(item):
            looks_back = reach_of(item).looks_back
        case ir.Lookbehind(item):
            part = reach_of(item)  # Its width is fixed. With none, it asks whether the text starts.
            looks_back = max(part.shortest, 1) + part.looks_back
        case _:
            return reach_of(ir.children(node)[0])
    return Reach(first, min(shortest, _UNBOUNDED), min(longest, _UNBOUNDED), looks_back)


def match_ends(pattern: ir.Node, text: str, work: Work) -> list[int]:
    """Where a match from the start of `text` can end, in the order in which `re` would try them.

    This is backtracking that never tries one node twice at one place, so it takes polynomial time.
    """
    known: dict[tuple[ir.Node, int], list[int]] = {}

    def ends(node: ir.Node, at: int) -> list[int]:
        if (node, at) not in known:
            known[node, at] = list(dict.fromkeys(search(node, at)))
        work.spend(5 + len(known[node, at]) / 2, "matching terminals against keywords")
        return known[node, at]

    def search(node: ir.Node, at: int) -> Iterable[int]:
        match node:
            case ir.Chars(ranges) if at < len(text):
                below = bisect_left(ranges, (ord(text[at]) + 1,))
                return [at + 1] if below and ord(text[at]) <= ranges[below - 1][1] else []
            case ir.Text() if text.startswith(node.text, at):
                return [at + len(node.text)]
            case ir.Sequence():
                found = {at: None}
                for item in node.items:
                    if not (found := {end: None for start in found for end in ends(item, start)}):
                        break
                return found
            case ir.Choice():
                return [end for item in node.items for end in ends(item, at)]
            case ir.Repeat():
                return repeats(node, at)
            case ir.FirstMatch():
                return ends(node.item, at)[:1]
            case ir.Lookahead() if bool(ends(node.item, at)) != node.negated:
                return [at]
            case ir.Lookbehind() if (at in ends(node.item, 0)) != node.negated:
                return [at]
        return []

    def repeats(node: ir.Repeat, at: int) -> Iterable[int]:
        seen: set[tuple[int, int]] = set()
        pending: list[tuple[int | None, int]] = [(0, at)]  # Without a count, the repeat has ended.
        while pending:
            count, at = pending.pop()
            if count is None or count == node.high:
                yield at
            elif (count, at) not in seen:
                seen.add((count, at))
                ways: list[tuple[int | None, int]]
                if count < node.low:
                    ways = [(count + 1, end) for end in ends(node.item, at)]
                else:  # An optional round that takes no text is the last.
                    count += node.high is not None
                    ways = [(count if end > at else None, end) for end in ends(node.item, at)]
                    ways.insert(0 if node.lazy else len(ways), (None, at))
                pending += reversed(ways)

    return ends(pattern, 0)
