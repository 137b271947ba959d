"""IR constructors that merge adjacent texts and classes, so that the IR has fewer nodes."""

import re
from typing import Literal

from cfgdecode import ir
from cfgdecode.frontends.common import limits
from cfgdecode.frontends.common.problems import Problem

MAX_COUNT = 2**32 - 2  # The largest repeat count that `re` accepts.
QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
SURROGATE = re.compile("[\ud800-\udfff]")


def text(string: str) -> ir.Node:
    if not string.isascii() and SURROGATE.search(string):
        # UTF-8 cannot encode a surrogate, so use a class, in which a surrogate never matches.
        return ir.sequence(ir.Chars(((ord(char), ord(char)),)) for char in string)
    return ir.Text(string) if string else ir.EMPTY


def joined(items: list[ir.Node | str]) -> ir.Node:
    """A sequence in which each run of literal text is one node."""
    if len(items) == 1:
        return text(items[0]) if isinstance(items[0], str) else items[0]
    parts: list[ir.Node] = []
    run = ""
    for item in items:
        if isinstance(item, str):
            run += item
        elif type(item) is ir.Text:
            run += item.text
        else:
            if run:
                parts.append(text(run))
                run = ""
            parts.append(item)
    if run:
        parts.append(text(run))
    return ir.Sequence(tuple(parts)) if len(parts) > 1 else parts[0] if parts else ir.EMPTY


def either(branches: list[ir.Node]) -> ir.Node:
    """A choice in which adjacent single characters become one class. The order is kept."""
    if len(branches) == 1:
        return branches[0]
    kept: list[ir.Node] = []
    run: list[ir.Text | ir.Chars] = []
    for branch in (*branches, ir.NOTHING):
        if type(branch) is ir.Chars or (type(branch) is ir.Text and len(branch.text) == 1):
            run.append(branch)
            continue
        if run:
            kept.append(run[0] if len(run) == 1 else _union(run))
            run = []
        kept.append(branch)
    return ir.choice(kept)


def _union(characters: list[ir.Text | ir.Chars]) -> ir.Chars:
    ranges: list[tuple[int, int]] = []
    for each in dict.fromkeys(characters):
        ranges += each.ranges if isinstance(each, ir.Chars) else [(ord(each.text), ord(each.text))]
    limits.count_ranges(len(ranges))
    return ir.chars(ranges)


def marked(node: ir.Node, role: Literal["regex", "group", "capture"], name: str = "") -> ir.Node:
    """`node` with a note, inside a sequence so that it is not merged with its neighbours."""
    return ir.Sequence((node,)).with_note(ir.Note(role, name=name))


def captured(
    node: ir.Node, name: str, parts: tuple[ir.Node, ir.Node] | None = None, ending_name: str = ""
) -> ir.Node:
    """A rule's body, captured unless `name` is empty.

    `parts` are patterns for its own text and for the stop or suffix, which has its own capture.
    """
    if not parts or not (name or ending_name):
        return marked(node, "capture", name) if name else node
    own, ending = captured(parts[0], name), captured(parts[1], ending_name)
    # A stop that the grammar goes on with is not part of the rule's text.
    inner = marked(ir.Choice((ir.Sequence((own, ending)), own)), "regex")
    return ir.Sequence((node,)).with_note(ir.Note("reread", inner=inner))


def listed_ranges(members: list[str | ir.Chars | None]) -> list[tuple[int, int]]:
    """The ranges of a class. A member None is a hyphen, which makes a range where it can."""
    ranges: list[tuple[int, int]] = []
    index = 0
    while index < len(members):
        low = members[index] or "-"
        joins = index + 2 < len(members) and members[index + 1] is None
        high = members[index + 2] or "-" if joins else None
        if isinstance(low, str) and isinstance(high, str):
            ranges.append((ord(low), ord(high)))
            index += 2
        else:
            ranges += [(ord(low), ord(low))] if isinstance(low, str) else low.ranges
        index += 1
    return ranges


def counts(low: str, high: str, offset: int, width: int) -> tuple[int, int | None]:
    """The bounds of a repeat, from their digits. An empty string means that there is no bound."""
    if max(len(low), len(high)) > 20 or max(int(low or 0), int(high or 0)) > MAX_COUNT:
        raise Problem(f"a repeat count goes up to {MAX_COUNT:,}", offset, width)
    if high and int(high) < int(low or 0):
        raise Problem("this repeat's minimum is above its maximum", offset, width)
    return int(low or 0), int(high) if high else None
