"""Turns a rule's calls of itself at its very end into a loop: `a: x a | y` is `x* y`."""

from cfgdecode import ir


def looped_body(rule: ir.Rule) -> ir.Node:
    def split(node: ir.Node) -> tuple[ir.Node, ir.Node]:
        """What comes before such a call, and the texts that end without one."""
        if node is rule:
            return ir.EMPTY, ir.NOTHING
        turn: ir.Node = ir.NOTHING
        end = node
        match node:
            case ir.Choice(items) if items:
                turn, end = map(ir.choice, zip(*map(split, items), strict=True))
            case ir.Sequence((*head, last)):
                turn, end = (ir.sequence([*head, rest]) for rest in split(last))
            case ir.Repeat(item, 0, 1):
                turn, end = split(ir.Choice((item, ir.EMPTY)))
        return (turn, node if turn is ir.NOTHING else end)

    turn, end = split(rule.body)
    return rule.body if ir.NOTHING in (turn, end) else ir.sequence([ir.Repeat(turn), end])
