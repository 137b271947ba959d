"""Regexes as XGrammar reads them: ECMA-262's syntax and classes, and a dot that takes anything."""

from cfgdecode import ir
from cfgdecode.frontends.regex.chars import ASCII, DOTALL, ECMA, XGRAMMAR

MEANING = XGRAMMAR | ECMA | ASCII | DOTALL  # With ASCII, only ASCII's letters have two cases.


def without_outer_anchors(pattern: ir.Node) -> ir.Node:
    """The whole text must match anyway, and a pattern without anchors can be folded."""
    if not isinstance(pattern, ir.Sequence):
        return pattern
    first, last = pattern.items[0] is ir.TEXT_START, pattern.items[-1] is ir.TEXT_END
    return ir.sequence(pattern.items[first : len(pattern.items) - last])
