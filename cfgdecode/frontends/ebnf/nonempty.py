"""Takes the empty text out of `{ x }-` where `x` can be empty, as ISO 14977 requires.

`x` may be recursive, so this cannot be left to an `ir.Difference`. Instead each nullable node gets
a copy without the empty text. For a sequence, that is a choice of the first item with text.
"""

from cfgdecode import ir
from cfgdecode._core import byte_vocabulary, matches_nothing
from cfgdecode.frontends.common.limits import Work
from cfgdecode.ir import graph
from cfgdecode.ir.lengths import length_bounds

_TASK = "reading exceptions"


def is_empty(pattern: ir.Node, work: Work) -> bool:
    """Whether no text matches `pattern`."""
    work.spend(200 + 10 * len(graph.reachable(pattern)), _TASK)
    return bool(matches_nothing(ir.Terminal(pattern), byte_vocabulary()))


def drop_empty_items(repeats: list[ir.Repeat], work: Work) -> dict[ir.Rule, ir.Rule]:
    """Make the item of each repeat non-empty. Return the copy made of each rule."""

    def is_nullable(leaf: ir.Node) -> bool:
        if isinstance(leaf, ir.Tokens | ir.Members) or length_bounds(leaf)[0]:
            return False
        return leaf is ir.EMPTY or not is_empty(ir.Intersection((leaf, ir.EMPTY)), work)

    nullable = graph.nullable([repeat.item for repeat in repeats], is_nullable)
    copies: dict[ir.Node, ir.Node] = {}
    rules: list[ir.Rule] = []

    def without_empty(root: ir.Node) -> ir.Node:
        order = [root]
        for node in order:
            if node in nullable and isinstance(node, ir.Sequence | ir.Choice | ir.Repeat):
                order += [child for child in ir.children(node) if child not in copies]
                work.spend(len(ir.children(node)) ** (1 + isinstance(node, ir.Sequence)), _TASK)
        for node in reversed(order):
            if node not in copies:
                copies[node] = _copy(node, copies) if node in nullable else node
                rules.extend([node] if node in nullable and isinstance(node, ir.Rule) else [])
        return copies[root]

    for repeat, item in [(repeat, without_empty(repeat.item)) for repeat in repeats]:
        repeat.item = item
    made: dict[ir.Rule, ir.Rule] = {}
    for rule in rules:  # The list grows as bodies lead to more rules.
        copy = copies[rule]
        assert isinstance(copy, ir.Rule)
        copy.body, made[rule] = without_empty(rule.body), copy
    return made


def _copy(node: ir.Node, copies: dict[ir.Node, ir.Node]) -> ir.Node:
    """A nullable node without the empty text, given the copies of its children."""
    copy = _plain_copy(node, copies)
    if not hasattr(node, "note"):
        return copy
    own = copy if isinstance(node, ir.Rule) else ir.Sequence((copy,))
    return own.with_note(ir.Note("reread", inner=node))  # A part from `define` keeps its tree.


def _plain_copy(node: ir.Node, copies: dict[ir.Node, ir.Node]) -> ir.Node:
    match node:
        case ir.Rule():
            return ir.Rule(node.name)
        case ir.Choice():
            return ir.choice(copies[item] for item in node.items)
        case ir.Sequence():
            items = enumerate(node.items, 1)
            return ir.choice(ir.sequence([copies[item], *node.items[n:]]) for n, item in items)
        case ir.Repeat():
            return ir.NOTHING if node.high == 0 else ir.Repeat(copies[node.item], 1, node.high)
    return ir.NOTHING if node is ir.EMPTY else ir.Difference(node, ir.EMPTY)
