"""Lark's own LALR(1) table, with the lexer that each of its states uses."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from lark.common import ParserConf
from lark.exceptions import LarkError
from lark.grammar import Rule, Symbol
from lark.indenter import Indenter
from lark.parsers.lalr_analysis import LALR_Analyzer, Shift

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.syntax.lark_lexer import IGNORED, Lexer
from cfgdecode.syntax.lark_loader import LarkGrammar
from cfgdecode.syntax.problems import grammar_error, warn

_END = "$END"
_ENDLESS = 1 << 29
_HAS_LINE_BREAK = ir.Sequence((ir.ANY_TEXT, ir.Text("\n"), ir.ANY_TEXT))


def lalr_table(
    grammar: LarkGrammar, start: str, is_contextual: bool, indenter: Indenter | None
) -> ir.LalrTable:
    lexer = Lexer(grammar)
    table = _parse_table(grammar, start)
    layout = [indenter.NL_type, indenter.INDENT_type, indenter.DEDENT_type] if indenter else []
    used = [symbol.name for rule in grammar.rules for symbol in rule.expansion if symbol.is_term]
    terminals = list(dict.fromkeys([_END, *grammar.terminals, *layout, *used]))
    root = f"$root_{start}"
    names = dict.fromkeys([*terminals, root, *(rule.origin.name for rule in grammar.rules)])
    ids = {name: id for id, name in enumerate(names)}
    lengths = dict.fromkeys(layout, 0) | {name: r.shortest for name, r in lexer.reach.items()}
    lengths = _shortest_lengths(grammar.rules, lengths)
    brackets = _bracket_steps(grammar, indenter) if indenter else {}

    def kernel_of(items: Any) -> tuple[ir.LalrItem, ...]:
        best: dict[tuple[int, int], ir.LalrItem] = {}
        for item in items:
            # The root rule counts as one symbol longer, so that it pops the start state too.
            depth = item.index + (item.rule.origin.name == root)
            if depth:
                before, after = item.rule.expansion[: item.index], item.rule.expansion[item.index :]
                rest = min(sum(lengths.get(symbol.name, _ENDLESS) for symbol in after), _ENDLESS)
                is_open = sum(brackets.get(symbol.name, 0) for symbol in before) > 0
                found = ir.LalrItem(ids[item.rule.origin.name], depth, rest, is_open)
                best[found[:2]] = min(found, best.get(found[:2], found))
        return tuple(sorted(best.values()))

    numbers = {state: n for n, state in enumerate(_in_reading_order(table, start))}
    scanners: dict[frozenset[str], int] = {}
    states = []
    for state in numbers:
        shifts, reductions = {}, {}
        for name, (action, target) in table.states[state].items():
            if action is Shift:
                shifts[ids[name]] = numbers[target]
            else:
                reductions[ids[name]] = (ids[target.origin.name], len(target.expansion))
        if state == table.end_states[start]:
            reductions[ids[_END]] = (ids[root], 2)
        expected = [*table.states[state], *layout[:1]] if is_contextual else terminals
        scanner = scanners.setdefault(frozenset(grammar.terminals.keys() & expected), len(scanners))
        states.append(ir.LalrState(shifts, reductions, kernel_of(state), scanner))
    return ir.LalrTable(
        tuple(states),
        tuple(_numbered(lexer.scanner(expected), ids, indenter) for expected in scanners),
        len(terminals),
        len(ids),
        (ids[layout[0]], ids[layout[1]], ids[layout[2]], indenter.tab_len) if indenter else None,
    )


def _shortest_lengths(rules: list[Rule], terminal_lengths: Mapping[str, int]) -> dict[str, int]:
    """The least length of each symbol that can finish."""
    lengths = dict(terminal_lengths)
    users: dict[str, list[Rule]] = {}
    for rule in rules:
        for symbol in rule.expansion:
            users.setdefault(symbol.name, []).append(rule)
    pending = list(rules)
    while pending:
        rule = pending.pop()
        if all(symbol.name in lengths for symbol in rule.expansion):
            length = sum(lengths[symbol.name] for symbol in rule.expansion)
            if length < lengths.get(rule.origin.name, length + 1):
                lengths[str(rule.origin.name)] = length
                pending += users.get(rule.origin.name, [])
    return lengths


def _parse_table(grammar: LarkGrammar, start: str) -> Any:
    try:
        # With `debug`, each state is its set of items rather than a number.
        analyzer = LALR_Analyzer(ParserConf(grammar.rules, {}, [start]), debug=True)
        analyzer.compute_lalr()
    except LarkError as error:
        raise GrammarError(f'{error}\nGive one rule a priority, or use parser="earley"') from None
    except RecursionError:
        raise GrammarError('the rules chain too deeply for Lark\'s LALR; use "earley"') from None
    return analyzer.parse_table


def _in_reading_order(table: Any, start: str) -> list[Any]:
    """The states that can be reached, each after one that leads to it."""
    order = [table.start_states[start]]
    found = set(order)
    for state in order:
        for action, target in table.states[state].values():
            if action is Shift and target not in found:
                found.add(target)
                order.append(target)
    return order


def _numbered(
    scanner: list[tuple[str, ir.Node]], ids: dict[str, int], indenter: Indenter | None
) -> tuple[tuple[int, ir.Node], ...]:
    entries = []
    for name, node in scanner:
        if indenter and name == indenter.NL_type:
            entries.append((ir.LalrTable.IGNORED_IN_BRACKETS, node))
            node = ir.Intersection((node, _HAS_LINE_BREAK))  # The indenter fails on any other.
        entries.append((ir.LalrTable.IGNORED if name == IGNORED else ids[name], node))
    return tuple(entries)


def _bracket_steps(grammar: LarkGrammar, indenter: Indenter) -> dict[str, int]:
    """+1 or -1 by bracket. Each rule must balance them, so the stack tells if one is open."""
    steps = dict.fromkeys(indenter.OPEN_PAREN_types, 1)
    steps |= dict.fromkeys(indenter.CLOSE_PAREN_types, -1)

    def is_balanced(symbols: Sequence[Symbol]) -> bool:
        depth = 0
        return all((depth := depth + steps.get(s.name, 0)) >= 0 for s in symbols) and depth == 0

    unbalanced = {str(r.origin.name) for r in grammar.rules if not is_balanced(r.expansion)}
    if unbalanced:
        fault = "must close each bracket that it opens, and no other, for the Indenter"
        problems = [grammar.problem(name, f"rule {name!r} {fault}") for name in unbalanced]
        raise grammar_error(grammar.text, problems)
    newline = grammar.terminals.get(indenter.NL_type)
    if newline is None:
        raise GrammarError(f"the Indenter's NL_type {indenter.NL_type!r} is not in the grammar")
    if not re.fullmatch(newline.pattern.to_regexp(), "\n \n "):
        fault = (
            f"{newline.name} cannot go on after a wrong indentation, so a model that indents too "
            r"far is at a dead end; let it repeat, as /(\r?\n[\t ]*)+/ does"
        )
        warn(grammar.text, grammar.problem(newline.name, fault))
    return steps
