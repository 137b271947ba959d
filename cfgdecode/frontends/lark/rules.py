"""The terminals and rules of a Lark grammar as they are written, with templates filled in."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from lark import Tree
from lark.exceptions import LarkError
from lark.grammar import RuleOptions, Symbol
from lark.lexer import Pattern, PatternRE, TerminalDef
from lark.load_grammar import (
    ApplyTemplates,
    Grammar,
    PrepareAnonTerminals,
    PrepareLiterals,
    TerminalTreeToPattern,
    ValidateSymbols,
)

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.common.nodes import MAX_COUNT, QUANTIFIERS
from cfgdecode.frontends.lark.patterns import reach_of
from cfgdecode.frontends.regex.reader import read_regex

_MAX_NAME = 1000

WrittenRule = tuple[str, Tree[Any], RuleOptions]


def written_rules(grammar: Grammar, work: Work) -> tuple[list[TerminalDef], list[WrittenRule]]:
    """Every terminal and every rule. This modifies `grammar`, which cannot be used again.

    These are the first steps of Lark's own `compile`, so terminals get the names it gives them.
    """
    to_pattern: Any = PrepareLiterals() * _ToPattern(work)
    terminals = [
        TerminalDef(name, to_pattern.transform(tree), priority)
        for name, (tree, priority) in grammar.term_defs
        if tree
    ]
    anonymous = PrepareAnonTerminals(terminals)
    prepare: Any = PrepareLiterals() * ValidateSymbols() * anonymous * _Templates(grammar, work)
    rules = []
    for name, parameters, tree, options in grammar.rule_defs:  # Each use of a template adds one.
        if len(name) > _MAX_NAME:
            raise LimitExceeded(f"a rule's name is longer than {_MAX_NAME:,} characters")
        if tree is None:
            raise LarkError(f"'{name}' is a rule's name, and %declare takes only terminals")
        if not parameters:
            anonymous.rule_options = options
            rules.append((str(name), prepare.transform(tree), options))
    return terminals, rules


class _ToPattern(TerminalTreeToPattern):
    def __init__(self, work: Work) -> None:
        super().__init__()
        self._work = work

    def expansions(self, exps: list[Pattern]) -> Pattern:
        """Lark sorts alternatives by width. Set the widths, so that it does not ask `re`."""
        for pattern in exps:
            if isinstance(pattern, PatternRE) and len(exps) > 1:
                self._work.spend(2 * len(pattern.value), "ordering the alternatives of terminals")
                widths: Any = 0, 0
                with suppress(GrammarError):  # The lexer reports it, if the terminal is used.
                    widths = reach_of(read_regex(pattern.to_regexp()))[1:3]
                pattern._width = widths
        return super().expansions(exps)


class _Templates(ApplyTemplates):
    def __init__(self, grammar: Grammar, work: Work) -> None:
        super().__init__(grammar.rule_defs)  # type: ignore[no-untyped-call]
        self._work = work
        self._templates = {
            name: (len(parameters), sum(map(_copying_cost, tree.iter_subtrees())))
            for name, parameters, tree, _ in grammar.rule_defs
            if parameters
        }

    def template_usage(self, c: list[Symbol]) -> Any:
        name, before = c[0].name, len(self.rule_defs)
        parameter_count, cost = self._templates.get(name, (0, 0))
        if parameter_count != len(c) - 1:
            raise LarkError(f"'{name}' is not a template with {len(c) - 1} parameter(s)")
        if sum(len(symbol.name) for symbol in c) > _MAX_NAME - len(c):
            raise LimitExceeded(f"template '{name}' expands without end")
        filled = super().template_usage(c)  # type: ignore[no-untyped-call]
        if len(self.rule_defs) > before:  # Lark also searched all the rules for the template.
            self._work.spend(100 + cost + before / 10, f"filling in template '{name}'")
        return filled


def _copying_cost(node: Tree[Any]) -> int:
    return 40 + sum(len(child) for child in node.children if isinstance(child, str))


def reached_trees(rules: list[WrittenRule], start: str) -> dict[str, Tree[Any]]:
    """The trees of the rules that `start` reaches."""
    trees = {name: tree for name, tree, _ in rules}
    reached, pending = {}, [start] if start in trees else []
    while pending:
        name = pending.pop()
        if name not in trees:
            raise LarkError(f"template '{name}' is used without its arguments")
        if name not in reached:
            reached[name] = trees[name]
            pending += [symbol.name for symbol in symbols_in(trees[name]) if not symbol.is_term]
    return reached


def symbols_in(tree: Tree[Any]) -> list[Symbol]:
    nodes = (node for node in tree.iter_subtrees_topdown() if node.data != "alias")
    return [child for node in nodes for child in node.children if isinstance(child, Symbol)]


def lower_rules(
    trees: Mapping[str, Tree[Any]], terminals: Mapping[str, ir.Node]
) -> dict[str, ir.Rule]:
    rules = {name: ir.Rule(name) for name in trees}

    def lower(node: Tree[Any] | Symbol) -> ir.Node:
        if isinstance(node, Symbol):
            return (terminals if node.is_term else rules)[node.name]
        if node.data == "expansions":
            return ir.choice(map(lower, node.children))
        if node.data == "expansion":
            return ir.sequence(map(lower, node.children))
        item = lower(node.children[0])
        return ir.Repeat(item, *bounds(node)) if node.data in ("expr", "maybe") else item

    for name, tree in trees.items():
        rules[name].body = lower(tree)
    return rules


def bounds(node: Tree[Any]) -> tuple[int, int | None]:
    """The least and the most times that an `expr` or a `maybe` repeats."""
    operator, *digits = map(str, node.children[1:] or ["?"])
    if not digits:
        return QUANTIFIERS[operator]
    if max(map(len, digits)) > 20 or int(digits[-1]) > MAX_COUNT:
        raise GrammarError(f"a repeat count goes up to {MAX_COUNT:,}")
    low, high = int(digits[0]), int(digits[-1])
    if digits[1:] and not 0 <= low <= high:
        raise GrammarError(f"the repeat ~{low}..{high} needs a minimum from 0 to its maximum")
    return max(low, 0), max(high, 0)  # Lark reads ~-1 as ~0.
