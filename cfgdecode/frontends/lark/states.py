"""The states of Lark's LALR(1) parser, with the work of finding them counted.

A grammar can have exponentially many LR(0) states, so we build those ourselves, where we can stop.
The lookaheads decide the language, so Lark computes them, on collections that count the work.
"""

import heapq
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from lark.common import ParserConf
from lark.grammar import NonTerminal, Rule, Symbol
from lark.parsers.grammar_analysis import LR0ItemSet, RulePtr
from lark.parsers.lalr_analysis import LALR_Analyzer, digraph

from cfgdecode.frontends.common.limits import Work

ENDLESS = 1 << 29
_TASK = "building the LALR table"


def lalr_states(rules: list[Rule], root: Rule, work: Work) -> list[LR0ItemSet]:
    """The states with their lookaheads, in breadth-first order from the start state."""

    class Items(list[RulePtr]):
        def __iter__(self) -> Iterator[RulePtr]:
            work.spend(len(self) / 3, _TASK)
            return super().__iter__()

    class Terminals(set[Symbol]):
        def update(self, *others: Any) -> None:
            work.spend(1 + len(others[0]) / 10, _TASK)
            super().update(*others)

    # Given the rules, Lark would compute FOLLOW sets, which take cubic time and go unused.
    analyzer: Any = LALR_Analyzer(ParserConf([], {}, []))
    nullable = shortest_lengths(rules, {})
    states = _lr0_states(rules, root, nullable, work)
    for state in states:
        state.closure = Items(state.closure)  # type: ignore[assignment]
    analyzer.lr0_itemsets, analyzer.lr0_start_states = states, {"": states[0]}
    analyzer.lr0_rules_by_origin = {rule.origin for rule in rules}
    analyzer.NULLABLE = set(map(NonTerminal, nullable))
    analyzer.compute_reads_relations()
    analyzer.compute_includes_lookback()
    transitions = analyzer.nonterminal_transitions
    read = {key: Terminals(terminals) for key, terminals in analyzer.directly_reads.items()}
    follow = digraph(transitions, analyzer.includes, digraph(transitions, analyzer.reads, read))
    for transition, lookbacks in analyzer.lookback.items():
        for state, rule in lookbacks:
            work.spend(len(follow[transition]), _TASK)
            alone = {rule}  # Shared between lookaheads, as a set for each would take gigabytes.
            for terminal in follow[transition]:
                rivals = state.lookaheads.setdefault(terminal, alone)
                if len(rivals) > 1:
                    rivals.add(rule)
                elif rule not in rivals:
                    state.lookaheads[terminal] = {*rivals, rule}
    return states


def _lr0_states(
    rules: list[Rule], root: Rule, nullable: Collection[str], work: Work
) -> list[LR0ItemSet]:
    first_items: dict[str, list[RulePtr]] = {}
    costs: dict[int, float] = {}  # What an item of each rule costs, here and in later passes.
    for rule in (root, *rules):
        first_items.setdefault(rule.origin.name, []).append(RulePtr(rule, 0))
        empties = sum(symbol.name in nullable for symbol in rule.expansion)
        costs[id(rule)] = 5 + len(rule.expansion) / 2 + empties**2 / 8
    states: list[LR0ItemSet] = []
    by_kernel: dict[frozenset[tuple[int, int]], LR0ItemSet] = {}

    def state_after(items: list[RulePtr]) -> LR0ItemSet:
        key = frozenset([(id(item.rule), item.index) for item in items])
        if key not in by_kernel:
            by_kernel[key] = LR0ItemSet([RulePtr(item.rule, item.index + 1) for item in items], ())
            states.append(by_kernel[key])
        return by_kernel[key]

    states.append(LR0ItemSet([RulePtr(root, 0)], ()))
    for state in states:
        closure = list(state.kernel)
        by_next: dict[str, list[RulePtr]] = {}
        for item in closure:
            if item.index < len(item.rule.expansion):
                name = item.rule.expansion[item.index].name
                if name not in by_next:
                    closure += first_items.get(name, ())
                by_next.setdefault(name, []).append(item)
        work.spend(50 + sum([costs[id(item.rule)] for item in closure]), _TASK)
        state.closure = closure  # type: ignore[assignment]
        state.transitions = {items[0].next: state_after(items) for items in by_next.values()}
    return states


def shortest_lengths(rules: list[Rule], terminal_lengths: Mapping[str, int]) -> dict[str, int]:
    """The least length of each symbol that can finish, by Knuth's form of Dijkstra's algorithm."""
    users: dict[str, list[int]] = {}
    for index, rule in enumerate(rules):
        for symbol in rule.expansion:
            users.setdefault(symbol.name, []).append(index)
    missing, sums = [len(rule.expansion) for rule in rules], [0] * len(rules)
    pending = [(0, str(rule.origin.name)) for rule in rules if not rule.expansion]
    pending = sorted(pending + [(length, name) for name, length in terminal_lengths.items()])
    lengths: dict[str, int] = {}
    while pending:
        length, name = heapq.heappop(pending)
        if name not in lengths:
            lengths[name] = length
            for index in users.get(name, ()):
                missing[index], sums[index] = missing[index] - 1, min(sums[index] + length, ENDLESS)
                if not missing[index]:
                    heapq.heappush(pending, (sums[index], str(rules[index].origin.name)))
    return lengths
