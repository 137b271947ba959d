"""Lark's own LALR(1) table, with the lexer that each of its states uses."""

from collections.abc import Sequence

from lark.grammar import NonTerminal, Rule, Symbol
from lark.indenter import Indenter
from lark.parsers.grammar_analysis import LR0ItemSet

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.common.problems import MAX_SHOWN, grammar_error, warn
from cfgdecode.frontends.lark.lexer import IGNORED, Lexer
from cfgdecode.frontends.lark.loader import LarkGrammar
from cfgdecode.frontends.lark.patterns import match_ends
from cfgdecode.frontends.lark.states import ENDLESS, lalr_states, shortest_lengths

_END = "$END"
_HAS_LINE_BREAK = ir.Sequence((ir.ANY_TEXT, ir.Text("\n"), ir.ANY_TEXT))


def lalr_table(
    grammar: LarkGrammar, start: str, is_contextual: bool, indenter: Indenter | None
) -> ir.LalrTable:
    lexer = Lexer(grammar)
    layout = [indenter.NL_type, indenter.INDENT_type, indenter.DEDENT_type] if indenter else []
    used = [symbol.name for rule in grammar.rules for symbol in rule.expansion if symbol.is_term]
    terminals = list(dict.fromkeys([_END, *grammar.terminals, *layout, *used]))
    root = f"$root_{start}"
    names = dict.fromkeys([*terminals, root, *(rule.origin.name for rule in grammar.rules)])
    ids = {name: id for id, name in enumerate(names)}
    lengths = dict.fromkeys(layout, 0) | {name: r.shortest for name, r in lexer.reach.items()}
    lengths = shortest_lengths(grammar.rules, lengths)
    brackets = _bracket_steps(lexer, indenter) if indenter else {}

    def kernel_of(state: LR0ItemSet) -> tuple[ir.LalrItem, ...]:
        best: dict[tuple[int, int], ir.LalrItem] = {}
        for item in state.kernel:
            # The root rule counts as one symbol longer, so that it pops the start state too.
            depth = item.index + (item.rule.origin.name == root)
            before, after = item.rule.expansion[: item.index], item.rule.expansion[item.index :]
            rest = min(sum(lengths.get(symbol.name, ENDLESS) for symbol in after), ENDLESS)
            is_open = sum(brackets.get(symbol.name, 0) for symbol in before) > 0
            found = ir.LalrItem(ids[item.rule.origin.name], depth, rest, is_open)
            best[found[:2]] = min(found, best.get(found[:2], found))
        return tuple(sorted(best.values()))

    root_rule = Rule(NonTerminal(root), [NonTerminal(start)])
    item_sets = lalr_states(grammar.rules, root_rule, grammar.work)
    numbers = {state: number for number, state in enumerate(item_sets)}
    lexed = frozenset(grammar.terminals)
    scanners: dict[frozenset[str], int] = {}
    states = []
    for state in item_sets:
        grammar.work.spend(2 * len(state.lookaheads), "building the LALR table")
        shifted = {symbol.name: target for symbol, target in state.transitions.items()}
        shifts = {ids[name]: numbers[target] for name, target in shifted.items()}
        reduced = {s.name: _first_rule(s, rules) for s, rules in state.lookaheads.items()}
        reductions = {
            ids[name]: (ids[rule.origin.name], len(rule.expansion))
            for name, rule in reduced.items()
            if name not in shifted
        }
        if state is item_sets[0].transitions[NonTerminal(start)]:
            reductions[ids[_END]] = (ids[root], 2)
        expected = lexed.intersection([*shifted, *reduced, *layout[:1]]) if is_contextual else lexed
        scanner = scanners.setdefault(expected, len(scanners))
        states.append(ir.LalrState(shifts, reductions, kernel_of(state), scanner))
    return ir.LalrTable(
        tuple(states),
        tuple(_numbered(lexer.scanner(expected), ids, indenter) for expected in scanners),
        len(terminals),
        len(ids),
        (ids[layout[0]], ids[layout[1]], ids[layout[2]], indenter.tab_len) if indenter else None,
    )


def _first_rule(lookahead: Symbol, rules: set[Rule]) -> Rule:
    """The rule to reduce by: the only one with the highest priority."""
    if len(rules) > 1:
        highest = max(rule.options.priority or 0 for rule in rules)
        rules = {rule for rule in rules if (rule.options.priority or 0) == highest}
    if len(rules) > 1:
        listed = "".join(f"\n    {rule}" for rule in sorted(map(str, rules))[:MAX_SHOWN])
        raise GrammarError(
            f"Reduce/Reduce collision before {lookahead.name} between these rules:{listed}\n"
            'Give one rule a priority, or use parser="earley"'
        )
    return next(iter(rules))


def _numbered(
    scanner: list[tuple[str, ir.Node]], ids: dict[str, int], indenter: Indenter | None
) -> tuple[tuple[int, ir.Node], ...]:
    entries = []
    for name, node in scanner:
        if indenter and name == indenter.NL_type:
            entries.append((ir.LalrTable.IGNORED_IN_BRACKETS, node))
            node = ir.Intersection((node, _HAS_LINE_BREAK))  # Lark's indenter needs one.
        entries.append((ir.LalrTable.IGNORED if name == IGNORED else ids[name], node))
    return tuple(entries)


def _bracket_steps(lexer: Lexer, indenter: Indenter) -> dict[str, int]:
    """Map brackets to +1 or -1. Rules must balance them, so the stack shows if one is open."""
    grammar = lexer.grammar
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
    if 4 not in match_ends(lexer.patterns[newline.name], "\n \n ", grammar.work):
        fault = (
            f"{newline.name} cannot continue after a wrong indentation, so a model that indents "
            r"too far is at a dead end; let it repeat, as /(\r?\n[\t ]*)+/ does"
        )
        warn(grammar.text, grammar.problem(newline.name, fault))
    return steps
