"""Answers from the IR the questions that Lark would ask `re` about a terminal.

`re` can take exponential time to match a user's pattern and minutes to compile one, and it cannot
be interrupted.
"""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.common.limits import Work
from cfgdecode.ir.lengths import Bounds, length_bounds

_UNBOUNDED = 1 << 64  # As in `re`, every width this large or larger counts as the same.


class Reach(NamedTuple):
    """How a pattern's matches can start, and how long they can be."""

    first: int  # A bit for each ASCII character that it can start with, and one for all others.
    shortest: int
    longest: int
    looks_back: int  # By how many characters it can look behind its start.


def reach_of(pattern: ir.Node) -> Reach:
    lengths: dict[ir.Node, Bounds] = {}
    shortest, longest = length_bounds(pattern, lengths)
    first, looks_back = _start_of(pattern, lengths)
    longest = _UNBOUNDED if longest is None else longest
    return Reach(first, min(shortest, _UNBOUNDED), min(longest, _UNBOUNDED), looks_back)


def _start_of(node: ir.Node, lengths: dict[ir.Node, Bounds]) -> tuple[int, int]:
    """The fields `first` and `looks_back` of the node's `Reach`."""
    if isinstance(node, ir.Text):
        return 1 << min(ord(node.text[0]), 128) if node.text else 0, 0
    first = looks_back = passed = 0
    for low, high in node.ranges if isinstance(node, ir.Chars) else ():
        first |= (2 << min(high, 128)) - (1 << min(low, 128))
        if high >= 128:
            break
    for part in ir.children(node):
        part_first, part_looks_back = _start_of(part, lengths)
        first |= 0 if passed else part_first
        looks_back = max(looks_back, part_looks_back - passed)
        passed += length_bounds(part, lengths)[0] if isinstance(node, ir.Sequence) else 0
    if isinstance(node, ir.Lookbehind):  # Even with width 0, it depends on the text before.
        looks_back += max(length_bounds(node.item, lengths)[0], 1)
    return 0 if isinstance(node, ir.Lookahead | ir.Lookbehind) else first, looks_back


def shadowed_branch(pattern: ir.Node) -> tuple[str, str] | None:
    """An early branch and a later one that it always beats, such as those of `<|<=`."""
    while type(pattern) is ir.Sequence:  # Before the end, a failure makes `re` try later branches.
        pattern = pattern.items[-1]
    earlier: dict[int, set[str]] = {}  # By length.
    for branch in pattern.items if type(pattern) is ir.Choice else ():
        if type(branch) is ir.Text:
            text = branch.text
            for length, texts in earlier.items():
                if length < len(text) and text[:length] in texts:
                    return text[:length], text
            earlier.setdefault(len(text), set()).add(text)
        elif type(branch) is ir.Chars:
            spans = [range(low, min(high + 1, 128)) for low, high in branch.ranges[:64]]
            earlier.setdefault(1, set()).update([chr(code) for span in spans for code in span])
    return None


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
