"""The rules of a Lark grammar: as they are written, and as Lark's parsers expand them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lark import Tree
from lark.grammar import Symbol
from lark.lexer import TerminalDef
from lark.load_grammar import (
    ApplyTemplates,
    Grammar,
    PrepareAnonTerminals,
    PrepareLiterals,
    ValidateSymbols,
)

from cfgdecode import ir
from cfgdecode._core import limits
from cfgdecode.errors import LimitExceeded

_BOUNDS = {"?": (0, 1), "*": (0, None), "+": (1, None)}


def written_rules(grammar: Grammar, start: str) -> tuple[list[TerminalDef], dict[str, Tree[Any]]]:
    """Every terminal, and the trees of the rules that `start` reaches. This uses `grammar` up.

    These are the first steps of Lark's own `compile`, so terminals get the names it gives them.
    """
    terminals, _, _ = Grammar([], grammar.term_defs, []).compile([], "*")
    prepare: Any = PrepareLiterals() * ValidateSymbols() * PrepareAnonTerminals(terminals)
    prepare *= ApplyTemplates(grammar.rule_defs)
    trees = {}
    for name, parameters, tree, _ in grammar.rule_defs:  # Each use of a template adds one.
        if len(name) > 1000:
            raise LimitExceeded(f"template {name.partition('{')[0]!r} expands without end")
        if not parameters:
            trees[str(name)] = prepare.transform(tree)
    reached, pending = {}, [start]
    while pending:
        name = pending.pop()
        if name in trees:
            reached[name] = trees.pop(name)
            pending += [symbol.name for symbol in symbols_in(reached[name])]
    return terminals, reached


def symbols_in(tree: Tree[Any]) -> list[Symbol]:
    nodes = tree.iter_subtrees_topdown()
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
        return ir.Repeat(item, *_bounds(node)) if node.data in ("expr", "maybe") else item

    for name, tree in trees.items():
        rules[name].body = lower(tree)
    return rules


def _bounds(node: Tree[Any]) -> tuple[int, int | None]:
    operator, *counts = map(str, node.children[1:] or ["?"])
    return (int(counts[0]), int(counts[-1])) if counts else _BOUNDS[operator]


def check_expansions(grammar: Grammar) -> None:
    """Lark writes out every combination of a rule's options, which can take for ever."""
    total = 0
    for _, _, tree, _ in grammar.rule_defs:
        counts: dict[int, int] = {}
        for node in tree.iter_subtrees():
            inner = [counts.get(id(child), 1) for child in node.children]
            count = sum(inner) if node.data == "expansions" else math.prod(inner)
            if node.data in ("expr", "maybe"):
                low, high = _bounds(node)
                if high is None or high >= 50:  # Lark makes rules of their own for these.
                    total, count = total + 2 * count, 1 + (low == 0)
                else:
                    count = sum(count**times for times in range(low, high + 1))
            counts[id(node)] = count
            limits.check("lark_alternatives", total + count, "the number of expanded rules")
        total += counts[id(tree)]
