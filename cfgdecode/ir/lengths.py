"""Bounds on the length of the texts that a pattern matches."""

from cfgdecode import ir

Bounds = tuple[int, int | None]


def length_bounds(pattern: ir.Node, known: dict[ir.Node, Bounds] | None = None) -> Bounds:
    """The fewest and the most characters in a match. The second is None if there is no maximum.

    Lookaround is assumed to hold, and a node that no regex contains gets `(0, None)`. Pass the
    same `known` to several calls to avoid measuring a node twice.
    """
    known = {} if known is None else known
    order = [] if pattern in known else [pattern]  # Users choose the depth, so do not recurse.
    for node in order:
        if type(node) is ir.Sequence or type(node) is ir.Choice:
            order += node.items
        elif type(node) is ir.Repeat or type(node) is ir.FirstMatch:
            order.append(node.item)
    for node in reversed(order):
        low, high = 0, None
        if type(node) is ir.Chars:
            low = high = 1
        elif type(node) is ir.Text:
            low = high = len(node.text)
        elif type(node) is ir.Repeat:
            low, high = known[node.item]
            low *= node.low
            high = 0 if 0 in (high, node.high) else high and node.high and high * node.high
        elif type(node) is ir.Sequence:
            high = 0
            for item in node.items:
                least, most = known[item]
                low, high = low + least, None if high is None or most is None else high + most
        elif type(node) is ir.Choice and node.items:
            lows, highs = zip(*[known[item] for item in node.items], strict=True)
            low, high = min(lows), None if None in highs else max(highs)
        elif type(node) is ir.FirstMatch:
            low, high = known[node.item]
        elif type(node) is ir.Lookahead or type(node) is ir.Lookbehind:
            high = 0
        known[node] = low, high
    return known[pattern]
