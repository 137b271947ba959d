"""The parts of a regex that match no text: anchors, word boundaries and lookbehind."""

import re
from functools import cache

from cfgdecode import ir
from cfgdecode.frontends.regex import unicode
from cfgdecode.frontends.regex.chars import ASCII, DOTALL, ECMA, MULTILINE

_NOT_NEWLINE = ir.chars([(0x0A, 0x0A)], negated=True)
_NOT_ECMA_LINE_END = ir.chars([(0x0A, 0x0A), (0x0D, 0x0D), (0x2028, 0x2029)], negated=True)
# Python's `$` also matches before a final newline.
_PYTHON_END = ir.Lookahead(
    ir.Choice((_NOT_NEWLINE, ir.Sequence((ir.Text("\n"), ir.ANY_CHAR)))), negated=True
)


def dot(flags: int) -> ir.Chars:
    return ir.ANY_CHAR if flags & DOTALL else _NOT_ECMA_LINE_END if flags & ECMA else _NOT_NEWLINE


def lookbehind(item: ir.Node, negated: bool = False) -> ir.Node:
    return ir.Lookbehind(ir.sequence([ir.ANY_TEXT, item]), negated)


def line_anchor(char: str, flags: int) -> ir.Node:
    """The meaning of `^` or `$` under `flags`."""
    if flags & MULTILINE:
        look = lookbehind if char == "^" else ir.Lookahead
        return look(dot(flags & ECMA), negated=True)
    return ir.TEXT_START if char == "^" else ir.TEXT_END if flags & ECMA else _PYTHON_END


def escaped_anchor(letter: str, flags: int) -> ir.Node | None:
    """The anchor that a backslash and `letter` spell, if any."""
    if letter == "A":
        return ir.TEXT_START
    # ECMA-262 has no \A, \Z or \z, but schemas that use them mean anchors, not letters.
    if letter in ("Z", "z"):
        return ir.TEXT_END
    if letter in ("b", "B"):
        return _word_boundary(letter == "B", flags & (ASCII | ECMA))
    return None


@cache
def _word_boundary(negated: bool, flags: int) -> ir.Node:
    word = unicode.shorthand("w", bool(flags))
    in_word = [lookbehind(word), ir.Lookahead(word, negated=not negated)]
    outside = [lookbehind(word, negated=True), ir.Lookahead(word, negated=negated)]
    if negated and not flags & ECMA and not re.match(r"\B", ""):  # True before Python 3.14.
        outside.append(ir.Choice((lookbehind(ir.ANY_CHAR), ir.Lookahead(ir.ANY_CHAR))))
    return ir.Choice((ir.sequence(in_word), ir.sequence(outside)))
