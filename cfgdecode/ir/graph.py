"""Questions about a graph of rules. Every walk keeps its own stack, since a grammar can be deep."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from cfgdecode import ir


def reachable(*roots: ir.Node) -> set[ir.Node]:
    seen = set(roots)
    pending = list(roots)
    while pending:
        for child in ir.children(pending.pop()):
            if child not in seen:
                seen.add(child)
                pending.append(child)
    return seen


def rules_used(body: ir.Node) -> list[ir.Rule]:
    """The rules that `body` names itself."""
    found, pending = [], [body]
    seen: set[ir.Node] = set()  # A grammar from `define` may use one part very many times.
    while pending:
        node = pending.pop()
        if isinstance(node, ir.Rule):
            found.append(node)
        elif node not in seen:
            seen.add(node)
            pending += ir.children(node)
    return found


def unfinishable(rules: Collection[ir.Rule]) -> set[ir.Rule]:
    """Those of `rules` that derive no text because they always need one of themselves again."""
    needs: dict[ir.Node, int] = dict.fromkeys(rules, 1)
    users: dict[ir.Node, list[ir.Node]] = {}
    finished: list[ir.Node] = []
    pending: list[tuple[ir.Node, ir.Node]] = [(rule.body, rule) for rule in rules]
    while pending:
        node, user = pending.pop()
        if not needs[user]:
            continue
        if node not in needs:
            if type(node) is ir.Sequence or type(node) is ir.Choice:
                needs[node] = len(node.items) if type(node) is ir.Sequence else 1
                pending += [(item, node) for item in node.items]
            elif type(node) is ir.Repeat and node.low:
                pending.append((node.item, user))
                continue
        if needs.get(node):
            users.setdefault(node, []).append(user)
            continue
        finished.append(user)
        while finished:
            node = finished.pop()
            if needs[node]:
                needs[node] -= 1
                if not needs[node]:
                    finished += users.get(node, ())
    return {rule for rule in rules if needs[rule]}


def nullable(roots: Iterable[ir.Node], is_nullable: Callable[[ir.Node], bool]) -> set[ir.Node]:
    """The nodes under `roots` that match the empty text. `is_nullable` answers for the leaves."""
    users: dict[ir.Node, list[ir.Node]] = {root: [] for root in roots}
    needs: dict[ir.Node, int] = {}  # How many more of its children must be nullable.
    order = list(users)
    for node in order:
        if not isinstance(node, ir.Sequence | ir.Choice | ir.Repeat | ir.Rule):
            needs[node] = int(not is_nullable(node))
            continue
        parts = ir.children(node)
        is_optional = isinstance(node, ir.Repeat) and not node.low
        needs[node] = len(parts) if isinstance(node, ir.Sequence) else int(not is_optional)
        for part in parts:
            if part not in users:
                order.append(part)
            users.setdefault(part, []).append(node)
    found = [node for node in order if not needs[node]]
    for node in found:
        for user in users[node]:
            needs[user] -= 1
            if not needs[user]:
                found.append(user)
    return set(found)


def first_irregular(root: ir.Node, known: dict[ir.Node, ir.Node | None]) -> ir.Node | None:
    """A node that keeps `root` from being a pattern, if any. `known` carries earlier answers."""
    path: dict[ir.Node, None] = {}
    pending = [(root, False)]
    while pending:
        node, leaving = pending.pop()
        if leaving:
            del path[node]
            known[node] = None
        elif node in path or known.get(node) or isinstance(node, ir.NEVER_IN_PATTERNS):
            culprit = known.get(node) or node
            known.update(dict.fromkeys(path, culprit))
            return culprit
        elif node not in known:
            path[node] = None
            pending += [(node, True), *((child, False) for child in ir.children(node))]
    return None


def same_shape(first: ir.Node, second: ir.Node) -> bool:
    """Whether two rule bodies say the same thing in the same way."""
    pending = [(first, second)]
    while pending:
        one, other = pending.pop()
        if one is other:
            continue
        if isinstance(one, ir.Rule) or _own_fields(one) != _own_fields(other):
            return False
        pending += zip(ir.children(one), ir.children(other), strict=True)
    return True


def _own_fields(node: ir.Node) -> list[object]:
    names = ("text", "ranges", "low", "high", "lazy", "negated", "tokens")
    return [type(node), len(ir.children(node)), *(getattr(node, name, None) for name in names)]
