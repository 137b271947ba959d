"""JSON written inside a string: a `Json[...]`, a dict's numeric key, or a `Decimal` in quotes.

A string is one terminal, so the inner schema's grammar is narrowed to a regular pattern: keys keep
their declared order, and recursion stops at a fixed depth.
"""

from dataclasses import replace

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.schema.lowering.base import Options
from cfgdecode.frontends.schema.lowering.walker import lower_schema
from cfgdecode.frontends.schema.python_types.builders import Json, matching
from cfgdecode.frontends.schema.python_types.core import Core

MAX_DEPTH = 4
_LENGTH_REFUSAL = "inside Json[...], the length of a set or a dict cannot be enforced"


def inside_string(core: Core, schema: Json) -> Json:
    try:
        root = lower_schema(schema, True, Options("flexible", "declared"))
        return matching(ir.FullMatch(_Flattening().pattern(root, 0)))
    except GrammarError as error:
        raise core.refuse(str(error)) from None


class _Flattening:
    def __init__(self) -> None:
        self._done: dict[tuple[ir.Node, int], ir.Node] = {}
        self._open: set[tuple[ir.Node, int]] = set()

    def pattern(self, node: ir.Node, depth: int) -> ir.Node:
        if isinstance(node, ir.Rule) and (node, depth) in self._open:
            depth += 1
        if depth > MAX_DEPTH:
            return ir.NOTHING
        if (node, depth) not in self._done:
            self._open.add((node, depth))
            self._done[node, depth] = self._flattened(node, depth)
            self._open.remove((node, depth))
        return self._done[node, depth]

    def _flattened(self, node: ir.Node, depth: int) -> ir.Node:
        match node:
            case ir.SetOpener() if node.low > 1:
                raise GrammarError(_LENGTH_REFUSAL)
            case ir.Terminal():
                return node.pattern
            case ir.Rule():
                return self.pattern(node.body, depth)
            case ir.Sequence() | ir.Choice():
                join = ir.sequence if isinstance(node, ir.Sequence) else ir.choice
                return join(self.pattern(item, depth) for item in node.items)
            case ir.Repeat():
                return replace(node, item=self.pattern(node.item, depth))
            case ir.Members():
                return self._members(node, depth)
        return node

    def _members(self, node: ir.Members, depth: int) -> ir.Node:
        """A key that is not listed may repeat, and Pydantic then keeps one of them."""
        required = sum(is_required for _, is_required in node.listed)
        if node.low > max(required, 1) or (node.high is not None and node.high < len(node.listed)):
            raise GrammarError(_LENGTH_REFUSAL)
        if node.needed:
            raise GrammarError("inside Json[...], the need for some other key cannot be enforced")
        comma = self.pattern(node.separator, depth)
        other = ir.choice(self.pattern(ir.sequence(entry), depth) for entry in node.unlisted)
        room = None if node.high is None else node.high - len(node.listed)
        # Built from the end: `first` is at least one entry, and `later` is those after a comma.
        later: ir.Node = ir.Repeat(ir.sequence([comma, other]), 0, room)
        more = ir.Repeat(ir.sequence([comma, other]), 0, room and room - 1)
        first = ir.NOTHING if room == 0 else ir.sequence([other, more])
        for item, is_required in reversed(node.listed):
            entry = self.pattern(item, depth)
            first = ir.choice([ir.sequence([entry, later]), ir.NOTHING if is_required else first])
            step = ir.sequence([comma, entry])
            later = ir.sequence([step if is_required else ir.optional(step), later])
        return first
