"""Finds out why a grammar matches no text, by narrowing down to the part that matches none."""

from cfgdecode import ir
from cfgdecode._core import Constraint, TokenTable, byte_vocabulary, limits, matches_nothing
from cfgdecode.errors import DeadEnd, LimitExceeded
from cfgdecode.ir.graph import reachable

MAX_PARTS_TRIED = 200


def why_nothing_matches(root: ir.Node, vocabulary: TokenTable) -> str:
    try:
        with limits.shared("compile_work", "the work of finding the cause"):
            return _narrow_down(root, vocabulary)
    except (LimitExceeded, DeadEnd) as error:
        return f"no text matches the grammar, and the cause was not found: {error}"


def _narrow_down(root: ir.Node, vocabulary: TokenTable) -> str:
    node, rule = root, ""
    visited = {root}
    for _ in range(MAX_PARTS_TRIED):
        rule = node.name if isinstance(node, ir.Rule) else rule
        parts = _needed_parts(node)[:MAX_PARTS_TRIED]
        empty = [part for part in parts if matches_nothing(part, vocabulary)]
        fresh = [part for part in empty if part not in visited]
        if empty and not fresh:
            return f"no text matches the grammar: rule {rule!r} can never finish"
        if not fresh:
            place = f" in rule {rule!r}" if rule else ""
            return f"no text matches the grammar{place}: {_cause(node, vocabulary)}"
        node = fresh[0]
        visited.add(node)
    return "no text matches the grammar: a deeply nested part that it needs matches nothing"


def _needed_parts(node: ir.Node) -> tuple[ir.Node, ...]:
    if isinstance(node, ir.Members):
        required = (entry for entry, is_required in node.listed if is_required)
        return (*required, *(rest for _, rest in node.needed))
    is_structure = isinstance(node, ir.Rule | ir.Sequence | ir.Choice | ir.Repeat)
    return ir.children(node) if is_structure else ()


def _cause(node: ir.Node, vocabulary: TokenTable) -> str:
    if isinstance(node, ir.Sequence):
        return _swallowed_follower(node.items, vocabulary)
    if vocabulary is not byte_vocabulary() and not matches_nothing(node, byte_vocabulary()):
        text = bytes(Constraint(node, byte_vocabulary()).matcher().shortest_completion())
        spelled = {b for id in range(vocabulary.size) for b in vocabulary.token_bytes(id) or b""}
        missing = {char for char in text.decode() if not spelled.issuperset(char.encode())}
        characters = ", ".join(map(repr, sorted(missing)))
        return f"this vocabulary cannot spell {characters}, as in {text.decode()[:60]!r}"
    if isinstance(node, ir.LalrTable):
        return "Lark's lexer or its conflict resolution rules out every way to finish"
    if isinstance(node, ir.Members):
        return "it asks for more distinct entries than there can be"
    name = f"terminal {node.name}" if isinstance(node, ir.Terminal) and node.name else "a pattern"
    return f"{name} matches nothing"


def _swallowed_follower(items: tuple[ir.Node, ...], vocabulary: TokenTable) -> str:
    def is_empty(start: int, end: int) -> bool:
        return matches_nothing(ir.Sequence(items[start:end]), vocabulary)

    end = next(end for end in range(len(items) + 1) if is_empty(0, end))
    start = next(start for start in reversed(range(end)) if is_empty(start, end))
    before, after = _edge_name(items[start], -1), _edge_name(items[end - 1], 0)
    if not before or not after:
        return "text must follow where an end token, EOF or a lookahead allows none"
    cause = (
        f"{before} takes as much text as it can, so it swallows the {after} that must follow it. "
        f"Change {before} so that it cannot match the start of {after}"
    )
    if ir.FirstMatch in map(type, reachable(items[start])):  # It is not llguidance's dialect.
        return cause + ', or pass lexer="dynamic_complete" to let it end earlier'
    return cause + ', or make it a rule that ends at a text, as in text[suffix="END"]: /.*/'


def _edge_name(node: ir.Node, side: int) -> str:
    """The name of a terminal at the start (0) or the end (-1) of `node`, if it has one."""
    pending, visited = [node], {node}
    while pending:
        node = pending.pop()
        if isinstance(node, ir.Terminal):
            return node.name
        parts = [part for part in ir.children(node) if not isinstance(part, ir.Repeat)]
        for part in parts if side else reversed(parts):
            if part not in visited:
                visited.add(part)
                pending.append(part)
    return ""
