"""The parts of a regex that match no text: anchors, word boundaries and lookbehind."""

from __future__ import annotations

import re
import sys
from functools import cache

from cfgdecode import ir
from cfgdecode.frontends.regex import unicode
from cfgdecode.frontends.regex.chars import ASCII, DOTALL, ECMA, MULTILINE

_NOT_NEWLINE = ir.chars([(0x0A, 0x0A)], negated=True)
_NOT_ECMA_LINE_END = ir.chars([(0x0A, 0x0A), (0x0D, 0x0D), (0x2028, 0x2029)], negated=True)
# Python's `$` also holds before a final newline.
_PYTHON_END = ir.Lookahead(
    ir.Choice((_NOT_NEWLINE, ir.Sequence((ir.Text("\n"), ir.ANY_CHAR)))), negated=True
)


def dot(flags: int) -> ir.Chars:
    return ir.ANY_CHAR if flags & DOTALL else _NOT_ECMA_LINE_END if flags & ECMA else _NOT_NEWLINE


def lookbehind(item: ir.Node, negated: bool = False) -> ir.Node:
    return ir.Lookbehind(ir.sequence([ir.ANY_TEXT, item]), negated)


def line_anchor(char: str, flags: int) -> ir.Node:
    """`^` or `$`."""
    if flags & MULTILINE:
        look = lookbehind if char == "^" else ir.Lookahead
        return look(dot(flags & ECMA), negated=True)
    return ir.TEXT_START if char == "^" else ir.TEXT_END if flags & ECMA else _PYTHON_END


def escaped_anchor(letter: str, flags: int) -> ir.Node | None:
    """The anchor that a backslash and `letter` spell, if any."""
    if letter == "A":
        return ir.TEXT_START
    # ECMA-262 has no \A, \Z or \z, but schemas that use them mean anchors, not letters.
    if letter == "Z" or (letter == "z" and (flags & ECMA or sys.version_info >= (3, 14))):
        return ir.TEXT_END
    if letter in ("b", "B"):
        return _word_boundary(letter == "B", flags & (ASCII | ECMA))
    return None


@cache
def _word_boundary(negated: bool, flags: int) -> ir.Node:
    word = unicode.shorthand("w", bool(flags))
    in_word = [lookbehind(word), ir.Lookahead(word, negated=not negated)]
    outside = [lookbehind(word, negated=True), ir.Lookahead(word, negated=negated)]
    if negated and not flags & ECMA and not re.match(r"\B", ""):  # So before Python 3.14.
        outside.append(ir.Choice((lookbehind(ir.ANY_CHAR), ir.Lookahead(ir.ANY_CHAR))))
    return ir.Choice((ir.sequence(in_word), ir.sequence(outside)))


def has_fixed_width(root: ir.Node) -> bool:
    """Whether all texts of a regex are equally long, which `re` demands of a lookbehind."""
    order = [root]
    for node in order:
        if not isinstance(node, ir.Lookahead | ir.Lookbehind):
            order += ir.children(node)
    widths: dict[ir.Node, int | None] = {}
    for node in reversed(order):
        parts = [widths.get(child) for child in ir.children(node)]
        width: int | None
        match node:
            case ir.Text():
                width = len(node.text)
            case ir.Chars():
                width = 1
            case ir.Lookahead() | ir.Lookbehind() | ir.Repeat(high=0):
                width = 0
            case _ if None in parts:
                width = None
            case ir.Repeat():
                width = (
                    node.low * (parts[0] or 0) if node.low == node.high or parts == [0] else None
                )
            case ir.Choice():
                width = parts[0] if len(set(parts)) == 1 else None
            case _:
                width = sum(filter(None, parts))
        widths[node] = width
    return widths[root] is not None
