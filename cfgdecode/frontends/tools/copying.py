"""Copies a graph of IR while replacing some of its nodes."""

from collections.abc import Callable
from dataclasses import replace

from cfgdecode import ir


class Copier:
    """`convert` gives a node's replacement, or None to have its parts converted instead."""

    def __init__(self, convert: Callable[[ir.Node], ir.Node | None]) -> None:
        self._convert = convert
        self._copies: dict[ir.Node, ir.Node] = {ir.EMPTY: ir.EMPTY}
        self._waiting: list[tuple[ir.Rule, ir.Node]] = []  # So that rules need no recursion.
        self._is_busy = False

    def __call__(self, node: ir.Node) -> ir.Node:
        if (copy := self._copies.get(node)) is not None:
            return copy
        was_busy, self._is_busy = self._is_busy, True
        copy = self._copies[node] = self._convert(node) or self._rebuilt(node)
        while self._waiting and not was_busy:
            rule, body = self._waiting.pop()
            rule.body = self(body)
        self._is_busy = was_busy
        return copy

    def _rebuilt(self, node: ir.Node) -> ir.Node:
        match node:
            case ir.Sequence():
                return ir.sequence(map(self, node.items))
            case ir.Choice():
                return ir.choice(map(self, node.items))
            case ir.Intersection():
                return ir.Intersection(tuple(map(self, node.items)))
            case ir.Rule():
                self._waiting.append((rule := ir.Rule(node.name), node.body))
                return rule
            case ir.Terminal():
                return ir.Terminal(self(node.pattern), node.name)
            case ir.Difference():
                return ir.Difference(self(node.keep), self(node.drop))
            case ir.Members():
                return self.members(node, self(node.separator), self)
        if not hasattr(node, "item"):
            return node
        item = self(node.item)
        return node if item is node.item else replace(node, item=item)  # type: ignore[type-var]

    def members(
        self, node: ir.Members, separator: ir.Node, key: Callable[[ir.Node], ir.Node]
    ) -> ir.Members:
        """A copy in which `key` has converted the unlisted keys."""
        return replace(
            node,
            listed=tuple([(self(entry), is_required) for entry, is_required in node.listed]),
            unlisted=tuple([(key(pattern), self(rest)) for pattern, rest in node.unlisted]),
            needed=tuple([(index, self(rest)) for index, rest in node.needed]),
            separator=separator,
        )
