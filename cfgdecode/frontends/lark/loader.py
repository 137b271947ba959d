"""Loads a grammar in Lark's dialect as the terminals and rules that Lark would make of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lark import Tree
from lark.grammar import Rule, Terminal
from lark.indenter import Indenter
from lark.lexer import PatternRE, TerminalDef

from cfgdecode import ir
from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.common.problems import Problem, grammar_error
from cfgdecode.frontends.lark.definitions import Definitions
from cfgdecode.frontends.lark.expansion import expanded_rules
from cfgdecode.frontends.lark.rules import reached_rules, written_rules
from cfgdecode.frontends.lark.syntax import Definition
from cfgdecode.frontends.lark.terminals import Terminals


@dataclass
class LarkGrammar:
    text: str
    offsets: dict[str, int]
    work: Work  # The loader, the lexer and the parser's table share this.
    terminals: dict[str, TerminalDef]
    used: set[str]  # Every terminal that a rule names.
    trees: dict[str, Tree[Any]]
    rules: list[Rule]  # As Lark expands them, if `expand` is set.
    ignored: list[str]
    labels: dict[str, str]  # For messages: how each anonymous terminal is written.
    inserted: dict[str, ir.Node]  # Grammars from `define`.
    regex_flags: int = 0
    is_refused_by_us_alone: bool = False  # Set before an error in a grammar that Lark would load.

    def problem(self, name: str, message: str) -> Problem:
        """A problem at the definition of `name`, or else where it is written."""
        return Problem(message, self.offsets.get(name), len(self.labels.get(name, name)))


def load_lark(
    definitions: Definitions,
    start: str,
    define: Mapping[str, str | ir.Node],
    indenter: Indenter | None,
    expand: bool,
    work: Work,
) -> LarkGrammar:
    """This modifies `definitions`, whose names must all be defined."""
    stand_ins = {name: name if name.isupper() else f"DEFINED_{name.upper()}" for name in define}
    for name, stand_in in stand_ins.items():
        if name != stand_in:
            body: Any = Tree("expansions", [Tree("expansion", [Terminal(stand_in)])])
            definitions.named[name] = Definition(name, False, None, tree=body)
    try:
        terminals = Terminals(definitions, work)
        written = written_rules(definitions, terminals, work)
        reached = reached_rules(written, start, definitions)
        rules = expanded_rules(written, start, work) if expand else []
    except Problem as problem:
        raise grammar_error(definitions.text, [problem]) from None
    used = {s.name for _, _, symbols in reached.values() for s in symbols if s.is_term}
    lexed = {s.name for rule in rules for s in rule.expansion} if expand else set(used)
    lexed.update(definitions.ignored, indenter.always_accept if indenter else ())
    kept = {name: each for name, each in terminals.named.items() if name in lexed}
    labels = {
        name: each.pattern.raw
        for name, each in kept.items()
        if each.pattern.raw and (name not in definitions.named or name.startswith("__"))
    }
    inserted = {}
    for name, value in define.items():
        if isinstance(value, str):
            kept[stand_ins[name]] = TerminalDef(stand_ins[name], PatternRE(value))
        else:
            inserted[stand_ins[name]] = value
    ignored = list(dict.fromkeys(definitions.ignored))
    fault = "is in %ignore, so it needs a pattern, in the grammar or as a regex in `define`"
    for name in ignored:
        if name not in kept:
            definitions.report(name, f"{name} {fault}")
    definitions.raise_problems()
    trees = {name: tree for name, (tree, _, _) in reached.items()}
    text, offsets = definitions.text, definitions.offsets
    return LarkGrammar(text, offsets, work, kept, used, trees, rules, ignored, labels, inserted)
