"""Chooses the start rule of a grammar that names none, or asks where two rules could be it.

Most authors put the start rule first. Some write from the bottom up, and then it is the rule that
leads to all the others.
"""

from collections.abc import Container
from itertools import pairwise

from cfgdecode import ir
from cfgdecode.frontends.common.rules import RuleTable
from cfgdecode.ir import graph

Edges = dict[str, set[str]]


def choose_start(table: RuleTable, ignored: Container[str] = ()) -> str | None:
    """The start rule, or None after reporting why there is none."""
    uses: Edges = {name: set() for name in table.defined_at if name not in ignored}
    users: Edges = {name: set() for name in uses}
    if not uses:
        if table.rules and not table.problems:
            table.report("the grammar has no rule to start from")
        return None
    for name in uses:
        for other in _named_rules(table, name):
            if other != name and other in uses:
                uses[name].add(other)
                users[other].add(name)
    candidates = _candidates(table, uses, users)
    if len(candidates) > 1:
        if not table.problems:  # A misspelt name makes rules look unused.
            listed = ", ".join(map(repr, candidates[:10]))
            table.report(f"it is unclear which rule to start from; pass start=, such as {listed}")
        return None if len(table.problems) == 1 else candidates[0]
    return candidates[0]


def _named_rules(table: RuleTable, name: str) -> list[str]:
    """The rules of the table that a rule uses, directly or through rules that a reader made."""
    pending = [] if name in table.given else [table.rules[name]]
    names, seen = [], set[ir.Rule]()
    while pending:
        for rule in graph.rules_used(pending.pop().body):
            if table.rules.get(rule.name) is rule:
                names.append(rule.name)
            elif rule not in seen:
                seen.add(rule)
                pending.append(rule)
    return names


def _can_begin(rule: ir.Rule, other: ir.Rule) -> bool:
    """Whether an alternative of `rule` names `other` before anything that it requires."""
    pending, seen = [rule.body], set[ir.Node]()
    while pending and (node := pending.pop()) is not other:
        if node in seen or isinstance(node, ir.Rule):
            continue
        seen.add(node)
        for child in ir.children(node):
            pending.append(child)
            if isinstance(node, ir.Sequence) and not (
                isinstance(child, ir.Repeat) and not child.low
            ):
                break
    return node is other


def _candidates(table: RuleTable, uses: Edges, users: Edges) -> list[str]:
    first = next(iter(uses))
    below, above = _reached(uses, first, set()), _reached(users, first, set())
    for name in uses:
        if name in ("root", "start") and (above <= below if name == first else not users[name]):
            return [name]
    unused = [name for name in uses if uses[name] and not users[name]]
    if above <= below:  # Nothing stands above the first rule.
        cycle = [name for name in uses if name in above]
        if _climbs(cycle, uses) and not _climbs(cycle[::-1], uses):
            return [first, cycle[-1]]
        if len(cycle) == 2:  # A sum can begin with a factor, but a factor begins with a bracket.
            one, other = (table.rules[name] for name in cycle)
            # A rule that only has the first as an alternative, as an item has a list, adds nothing.
            is_alternative = other.body is one or (
                isinstance(other.body, ir.Choice) and one in ir.children(other.body)
            )
            if _can_begin(other, one) and not _can_begin(one, other) and not is_alternative:
                return cycle
        return [first] if uses[first] else [first, *unused]
    # If one rule leads to all others, it is the last that is not yet reached when its turn comes.
    top, reached = first, set[str]()
    for name in uses:
        if uses[name] and name not in reached:
            top = name
            _reached(uses, name, reached)
    is_top_down = bool(uses[first]) and 2 * len(below) > len(uses)
    if _reached(uses, top, set()) != reached:
        return [first] if is_top_down else [*dict.fromkeys([*unused, top, first])]
    above = _reached(users, top, set())
    cycle = [name for name in uses if name in above]
    ends = [order[-1] for order in (cycle, cycle[::-1]) if _climbs(order, uses)]
    return [*dict.fromkeys([*[first] * bool(uses[first]), *(ends or cycle)])]


def _climbs(names: list[str], uses: Edges) -> bool:
    """Whether each of these rules uses the one before it, as `factor`, `term` and `sum` do."""
    return all(lower in uses[upper] for lower, upper in pairwise(names))


def _reached(edges: Edges, name: str, seen: set[str]) -> set[str]:
    """Add to `seen` every name that `name` leads to."""
    pending = [name]
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            pending += edges[name]
    return seen
