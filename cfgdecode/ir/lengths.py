"""Bounds on the length of the texts that a pattern matches."""

from cfgdecode import ir

Bounds = tuple[int, int | None]
_COMPOSITE = (ir.Sequence, ir.Choice, ir.Repeat, ir.FirstMatch)


def length_bounds(pattern: ir.Node, known: dict[ir.Node, Bounds] | None = None) -> Bounds:
    """The fewest and the most characters in a match. The second is None if there is no maximum.

    Lookaround is assumed to hold, and a node that no regex contains gets `(0, None)`. Pass the
    same `known` to several calls to avoid measuring a node twice.
    """
    known = {} if known is None else known
    pending = [pattern]  # Users choose the depth of a pattern, so this does not recurse.
    while pattern not in known:
        node = pending.pop()
        if type(node) is ir.Chars:
            known[node] = 1, 1
        elif type(node) is ir.Text:
            known[node] = len(node.text), len(node.text)
        elif type(node) in (ir.Lookahead, ir.Lookbehind):
            known[node] = 0, 0
        elif type(node) not in _COMPOSITE or not (parts := ir.children(node)):
            known[node] = 0, None
        elif unmeasured := [part for part in parts if part not in known]:
            pending += [node, *unmeasured]
        else:
            lows, highs = zip(*[known[part] for part in parts], strict=True)
            if type(node) is ir.Repeat:
                factors = highs[0], node.high
                most = 0 if 0 in factors else None if None in factors else highs[0] * node.high
                known[node] = node.low * lows[0], most
            elif type(node) is ir.Choice:
                known[node] = min(lows), None if None in highs else max(highs)
            else:
                known[node] = sum(lows), None if None in highs else sum(highs)
    return known[pattern]
