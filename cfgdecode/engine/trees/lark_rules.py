"""Lark's own trees. Lark loads the grammar, and its callbacks shape every node.

Lark's Earley parser is slow, and quadratic on right recursion. Our parser therefore runs Lark's
rules, and leaves a text to Lark only if it has several parses, so that Lark chooses between them.
Lark cannot read a part of a larger text, or a grammar from `define`; there our first parse counts.
"""

import re
from collections.abc import Iterator
from typing import Any

import lark
from lark.indenter import Indenter
from lark.lark import PostLex
from lark.lexer import PatternRE, TerminalDef
from lark.parse_tree_builder import ParseTreeBuilder

from cfgdecode import ir
from cfgdecode._trees import Builder, Mark, find_ends
from cfgdecode.engine.trees.scope import Asked, Leaves, Marked, Scope
from cfgdecode.errors import GrammarError, ParseError
from cfgdecode.frontends.lark.lexer import IGNORED
from cfgdecode.frontends.lark.source import STAND_IN, LarkSource

_NOT_FOR_RE = re.compile(r"\\[pP]|\[:\^?[a-z]+:\]|\(\?<\w")  # Spellings of other regex engines.


class _Indentation(PostLex):
    """An indenter has state, so each text gets a new one."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._kind, self.always_accept = type("Indenter", (Indenter,), fields), [fields["NL_type"]]

    def process(self, stream: Iterator[lark.Token]) -> Iterator[lark.Token]:
        return self._kind().process(stream)  # type: ignore[no-any-return]


def load(source: LarkSource) -> lark.Lark:
    regexes = {STAND_IN + name: part for name, part in source.define.items() if type(part) is str}

    def fill_in(terminal: TerminalDef) -> None:
        if terminal.pattern.value in regexes:
            terminal.pattern = PatternRE(regexes[terminal.pattern.value])

    try:
        return lark.Lark(
            source.completed_text(),
            propagate_positions=True,
            postlex=source.indenter and _Indentation(source.indenter),
            edit_terminals=fill_in,
            regex=any(map(_NOT_FOR_RE.search, [source.text, *regexes.values()])),
            **source.options,
        )
    except (lark.LarkError, OSError, re.error) as error:
        raise GrammarError(f"Lark cannot load this grammar to make its tree: {error}") from None


def as_rules(parser: lark.Lark, source: LarkSource) -> ir.Node:
    """The rules of an Earley grammar, as Lark has expanded them."""
    shaper = ParseTreeBuilder(parser.rules, lark.Tree, True, maybe_placeholders=True)
    gap = Marked(source.symbols[IGNORED], Mark(is_skipped=True))
    symbols: dict[str, ir.Node] = {
        name: ir.Sequence((ir.Terminal(node, name), gap)) for name, node in source.symbols.items()
    }
    rules = {rule.origin.name: ir.Rule("") for rule in parser.rules}
    symbols |= rules
    for name, part in source.define.items():
        if isinstance(part, ir.Node):
            symbols[name] = ir.Sequence((Marked(part, Mark(name)), gap))
    branches: dict[str, list[ir.Node]] = {name: [] for name in rules}
    for rule, callback in shaper.create_callback().items():
        items = [symbols.get(symbol.name, ir.NOTHING) for symbol in rule.expansion]
        branches[rule.origin.name].append(Marked(ir.sequence(items), Mark(build=callback)))
    for name, alternatives in branches.items():
        rules[name].body = ir.choice(alternatives)
    return ir.Sequence((gap, symbols[source.options["start"]]))


def whole_text(parser: lark.Lark, rules: int | None) -> ir.Node:
    """All the text, with Lark's tree. `rules` is the entry of `as_rules`, if there is one."""

    def read(builder: Builder, scope: Scope, start: int, end: int, leaves: Leaves) -> None:
        if rules is not None and builder.read(scope, rules, start, end, if_only=True):
            return
        if rules is not None and end not in find_ends(scope, rules, start):
            raise ParseError("the text is not in the grammar")
        try:
            tree = parser.parse(scope.text)
        # The indenter raises IndexError on some bad texts, and Earley RuntimeError on some good.
        except (lark.LarkError, IndexError, RuntimeError) as error:
            if rules is None or not builder.read(scope, rules, start, end):
                raise ParseError(f"Lark cannot parse this text: {error}") from None
        else:
            meta = vars(tree.meta) if isinstance(tree, lark.Tree) else {}
            start, end = meta.get("container_start_pos", start), meta.get("container_end_pos", end)
            builder.add(tree, start, end)

    return Marked(Asked(lambda scope, _: [scope.limit], ir.ANY_TEXT), Mark(reread=read))
