"""The rules of a grammar in Lark's dialect as they are written, with templates filled in."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lark import Tree
from lark.grammar import NonTerminal, Symbol

from cfgdecode import ir
from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.lark.definitions import Definitions, subtrees
from cfgdecode.frontends.lark.syntax import Atom, Definition, bounds
from cfgdecode.frontends.lark.terminals import Terminals

_MAX_NAME = 1000

WrittenRules = dict[str, tuple[Tree[Any], Definition, list[Symbol]]]  # With the symbols in each.


def written_rules(definitions: Definitions, terminals: Terminals, work: Work) -> WrittenRules:
    """Replace literals and uses of templates with symbols, in place and in Lark's order."""
    pending = [each for each in definitions.named.values() if not each.is_terminal]
    filled: set[str] = set()
    rules: WrittenRules = {}

    def fill(name: str, arguments: list[Any]) -> NonTerminal:
        template = definitions.named.get(name)
        if not template or len(template.parameters) != len(arguments):
            message = f"'{name}' is not a template with {len(arguments)} parameter(s)"
            raise definitions.problem(name, message)
        full_name = f"{name}{{{','.join([argument.name for argument in arguments])}}}"
        if len(full_name) > _MAX_NAME:
            raise LimitExceeded(f"template '{name}' expands without end")
        if full_name not in filled:
            filled.add(full_name)
            values = dict(zip(template.parameters, arguments, strict=True))
            tree = _substituted(template.tree, values, work, f"filling in template '{name}'")
            pending.append(replace(template, name=full_name, tree=tree, parameters=[]))
        return NonTerminal(full_name)

    for rule in pending:
        if len(rule.name) > _MAX_NAME:
            raise LimitExceeded(f"a rule's name is longer than {_MAX_NAME:,} characters")
        for name in rule.parameters:
            if name in definitions.named or rule.parameters.count(name) > 1:
                message = f"parameter '{name}' has the name of a rule or of another parameter"
                raise definitions.problem(rule.name, message)
        if rule.parameters or not rule.tree:
            continue
        symbols: list[Symbol] = []
        for node in subtrees(rule.tree):
            children: list[Any] = node.children
            for index, child in enumerate(children):
                if type(child) is Atom:
                    child = children[index] = terminals.symbol(child, "!" in rule.modifiers)
                elif type(child) is Tree and child.data == "template_usage":
                    used: list[Any] = child.children
                    child = children[index] = fill(used[0].name, used[1:])
                if isinstance(child, Symbol) and node.data not in ("alias", "template_usage"):
                    symbols.append(child)
        rules[rule.name] = rule.tree, rule, symbols
    return rules


def _substituted(node: Any, values: dict[str, Symbol], work: Work, task: str) -> Any:
    if type(node) is not Tree:
        return values.get(node.name, node) if isinstance(node, Symbol) else node
    work.spend(10 + 5 * len(node.children), task)
    return Tree(node.data, [_substituted(child, values, work, task) for child in node.children])


def reached_rules(rules: WrittenRules, start: str, definitions: Definitions) -> WrittenRules:
    reached, pending = {}, [start]
    while pending:
        name = pending.pop()
        if name not in rules:
            raise definitions.problem(name, f"template '{name}' is used without its arguments")
        if name not in reached:
            reached[name] = rules[name]
            pending += [symbol.name for symbol in rules[name][2] if not symbol.is_term]
    return reached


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
