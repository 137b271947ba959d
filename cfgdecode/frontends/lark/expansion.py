"""Lark's rules in plain BNF, as its LALR parser and its basic lexer need them.

These are the last steps of Lark's own `compile`, with their work counted. Lark writes out every
combination of a rule's options, which can take exponential time.
"""

import math
from collections import Counter
from typing import Any

from lark import Tree
from lark.grammar import NonTerminal, Rule, RuleOptions
from lark.load_grammar import (
    _EMPTY,
    REPEAT_BREAK_THRESHOLD,
    EBNF_to_BNF,
    RuleTreeToText,
    SimplifyRule_Visitor,
    nr_deepcopy_tree,
)

from cfgdecode._core import limits
from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.common.problems import Problem
from cfgdecode.frontends.lark.rules import WrittenRules
from cfgdecode.frontends.lark.syntax import bounds

_TASK = "expanding the rules"


def expanded_rules(written: WrittenRules, start: str, work: Work) -> list[Rule]:
    _check_size(written, work)
    to_bnf, simplifier = EBNF_to_BNF(), _Simplifier(work)
    nested = []
    for name, (tree, definition, _) in written.items():
        modifiers = definition.modifiers
        options = RuleOptions("!" in modifiers, "?" in modifiers, definition.priority)
        to_bnf.prefix = name
        to_bnf.rule_options = RuleOptions(True) if options.keep_all_tokens else None
        nested.append((name, to_bnf.transform(nr_deepcopy_tree(tree)), options))
    rules: dict[Rule, None] = {}
    for name, tree, options in nested + to_bnf.new_rules:
        simplifier.visit(tree)
        for order, (symbols, alias) in enumerate(RuleTreeToText().transform(tree)):
            offset = written[name][1].offset if name in written else None
            if alias and name.startswith("_"):
                raise Problem(f"rule '{name}' starts with '_', so it cannot have an alias", offset)
            kept = [symbol for symbol in symbols if symbol is not _EMPTY]
            rule = Rule(NonTerminal(name), kept, order, alias, options)
            if kept and rule in rules:
                message = f"Rules defined twice: the optional parts of '{name}' collide"
                raise Problem(message, offset)
            rules.setdefault(rule)
    return _without_unused(list(rules), start)


class _Simplifier(SimplifyRule_Visitor):
    def __init__(self, work: Work) -> None:
        self._work = work

    def _call_userfunc(self, tree: Tree[Any]) -> Any:
        self._work.spend(5 + 2 * len(tree.children), _TASK)
        return super()._call_userfunc(tree)  # type: ignore[no-untyped-call]


def _check_size(written: WrittenRules, work: Work) -> None:
    total = 0
    for tree, _, _ in written.values():
        counts: dict[int, int] = {}  # How many alternatives each node has.
        sizes: dict[int, int] = {}  # The size of each node once its repeats are unrolled.
        for node in tree.iter_subtrees():
            inner = [counts.get(id(child), 1) for child in node.children]
            count = sum(inner) if node.data == "expansions" else math.prod(inner)
            size = 1 + sum([sizes.get(id(child), 1) for child in node.children])
            if node.data in ("expr", "maybe"):
                low, high = bounds(node)
                if high is None or high >= REPEAT_BREAK_THRESHOLD:  # These get rules of their own.
                    total, count = total + 2 * count, 1 + (low == 0)
                    work.spend(size * (high or 1).bit_length() * 10, _TASK)
                    size = 2
                else:
                    count = sum(count**times for times in range(low, high + 1))
                    size *= sum(range(low, high + 1))
            counts[id(node)], sizes[id(node)] = count, size
            limits.check("lark_alternatives", total + count, "the number of expanded rules")
            work.spend(size, _TASK)
        total += counts[id(tree)]


def _without_unused(rules: list[Rule], start: str) -> list[Rule]:
    """Drop unused rules. As in Lark, an unused cycle stays, and the lexer keeps its terminals."""
    named: dict[str, set[str]] = {}
    for rule in rules:
        named.setdefault(rule.origin.name, set()).update([s.name for s in rule.expansion])
    users = Counter([start, *(other for name in named for other in named[name] if other != name)])
    unused = [name for name in named if not users[name]]
    for name in unused:
        others = named.get(name, set()) - {name}
        users.subtract(others)
        unused += [other for other in others if not users[other]]
    return [rule for rule in rules if users[rule.origin.name]]
