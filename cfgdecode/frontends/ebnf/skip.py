"""Writes implied whitespace into a grammar: once at the start, then after every token."""

from collections.abc import Container

from cfgdecode import ir


def insert_skip(
    root: ir.Rule, skip: ir.Node, syntactic: Container[ir.Rule], explicit: Container[ir.Rule]
) -> ir.Node:
    """Copy the `syntactic` rules, allowing `skip` after each token. Every other node is a token.

    An `explicit` rule gets no `skip` between its own items, though the rules that it uses do.
    """
    gap = ir.Rule("skip", ir.Repeat(skip)).with_note(ir.Note("skip"))
    copies: dict[ir.Rule, ir.Rule] = {}
    uncopied: list[ir.Rule] = []

    def leaf(node: ir.Node, spaced: bool) -> ir.Node:
        if isinstance(node, ir.Rule) and node in syntactic:
            if node not in copies:
                copies[node] = ir.Rule(node.name)
                uncopied.append(node)
            if node not in explicit:
                return copies[node]
            node = copies[node]
        return ir.Sequence((node, gap)) if spaced and node is not ir.EMPTY else node

    start = ir.Sequence((gap, leaf(root, spaced=True)))
    while uncopied:
        rule = uncopied.pop()
        order = [rule.body]
        for node in order:
            if isinstance(node, ir.Sequence | ir.Choice | ir.Repeat):
                order += ir.children(node)
        copied: dict[ir.Node, ir.Node] = {}
        for node in reversed(order):
            match node:
                case ir.Sequence() | ir.Choice():
                    copied[node] = type(node)(tuple([copied[item] for item in node.items]))
                case ir.Repeat():
                    copied[node] = ir.Repeat(copied[node.item], node.low, node.high)
                case _:
                    copied[node] = leaf(node, spaced=rule not in explicit)
        copies[rule].body = copied[rule.body]
    return start
