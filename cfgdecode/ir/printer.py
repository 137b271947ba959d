"""Shows IR as text, one line for each rule. A terminal stands between slashes."""

from __future__ import annotations

from collections import Counter

from cfgdecode import ir
from cfgdecode.ir.graph import reachable

_MAX_DEPTH = 50
_MAX_RANGES = 12
_QUANTIFIERS = {(0, None): "*", (1, None): "+", (0, 1): "?"}


def show(root: ir.Node) -> str:
    if isinstance(root, ir.LalrTable):
        return "\n".join(_table_lines(root))
    return _Printer(root).lines()


class _Printer:
    """A large node that is used twice, or lies very deep, gets a line of its own like a rule."""

    def __init__(self, root: ir.Node) -> None:
        self._root = root
        self._uses = Counter(child for node in reachable(root) for child in ir.children(node))
        self._names: dict[ir.Node, str] = {}
        self._name_counts: Counter[str] = Counter()
        self._named: list[ir.Node] = []

    def lines(self) -> str:
        lines = [self._show(self._root, 0)]
        for node in self._named:  # The list grows as its members are shown.
            body = self._show(node.body, 0) if isinstance(node, ir.Rule) else self._spell(node, 0)
            lines.append(f"{self._names[node]} ::= {body}")
        return "\n".join(lines)

    def _show(self, node: ir.Node, depth: int) -> str:
        is_shared = self._uses[node] > 1 and bool(ir.children(node))
        if not (isinstance(node, ir.Rule) or is_shared or depth > _MAX_DEPTH):
            return self._spell(node, depth + 1)
        if node not in self._names:
            name = getattr(node, "name", "") or "part"
            self._name_counts[name] += 1
            count = self._name_counts[name]
            self._names[node] = f"<{name}>" if count == 1 else f"<{name} {count}>"
            self._named.append(node)
        return self._names[node]

    def _spell(self, node: ir.Node, depth: int) -> str:
        parts = [self._show(child, depth) for child in ir.children(node)]
        match node:
            case ir.Text():
                return repr(node.text)
            case ir.Chars():
                return _class(node.ranges)
            case ir.Sequence():
                return " ".join(parts)
            case ir.Choice() | ir.Intersection() | ir.Difference():
                operator = {ir.Choice: " | ", ir.Intersection: " & "}.get(type(node), " - ")
                return f"({operator.join(parts)})" if parts else "nothing"
            case ir.Repeat():
                is_compound = isinstance(node.item, ir.Sequence | ir.Repeat)
                item = f"({parts[0]})" if is_compound else parts[0]
                return item + _count(node.low, node.high) + "?" * node.lazy
            case ir.SetOpener():
                return f"set/{parts[0]}/"
            case ir.Terminal():
                return parts[0] if isinstance(node.pattern, ir.Terminal) else f"/{parts[0]}/"
            case ir.Tokens():
                listed = ", ".join(map(repr, node.tokens[:_MAX_RANGES]))
                return f"token{'_except' * node.negated}({listed})"
            case ir.MultipleOf():
                return f"multiple_of({node.divisor}e-{node.decimals})"
            case ir.Excerpt():
                return f"excerpt(of {len(node.text):,} bytes)"
            case ir.TokenLimit():
                return f"within({node.high} tokens, {parts[0]})"
            case ir.Members():
                return _members(node, parts)
        return f"{'Not' * getattr(node, 'negated', False)}{type(node).__name__}({parts[0]})"


def _count(low: int, high: int | None) -> str:
    return _QUANTIFIERS.get((low, high), f"{{{low},{'' if high is None else high}}}")


def _class(ranges: tuple[tuple[int, int], ...]) -> str:
    shown = [
        "-".join(repr(chr(code))[1:-1] for code in dict.fromkeys(pair))
        for pair in ranges[:_MAX_RANGES]
    ]
    return f"[{''.join(shown)}{'...' * (len(ranges) > _MAX_RANGES)}]"


def _members(node: ir.Members, parts: list[str]) -> str:
    *parts, separator = parts
    listed = zip(parts, node.listed, strict=False)
    entries = [part if is_required else f"({part})?" for part, (_, is_required) in listed]
    end = len(parts) - len(node.needed)
    unlisted, needed = parts[len(node.listed) : end], zip(node.needed, parts[end:], strict=True)
    entries += [f"({key} {rest})*" for key, rest in zip(unlisted[::2], unlisted[1::2], strict=True)]
    entries += [f"{unlisted[2 * index]} {rest}" for (index, _), rest in needed]
    head = f"members{_count(node.low, node.high)} in {node.order} order, separated by {separator}"
    return f"({head}: {', '.join(entries)})"


def _table_lines(table: ir.LalrTable) -> list[str]:
    terminals = {symbol: node for scanner in table.scanners for symbol, node in scanner}
    lines = [
        f"symbol {symbol}: {getattr(node, 'name', '')}"
        for symbol, node in sorted(terminals.items())
        if symbol >= 0
    ]
    for number, state in enumerate(table.states):
        lines.append(f"state {number}: shifts {state.shifts}, reductions {state.reductions}")
    return lines
