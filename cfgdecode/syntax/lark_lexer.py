"""Lark's lexers as patterns: for each terminal, the texts that the lexer reads as that terminal.

The dynamic lexer tries each terminal alone. The basic and contextual lexers try a set of terminals
in a fixed order and take the first that matches, then retype a match that spells a keyword.
"""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from lark.lexer import PatternStr

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.syntax.lark_loader import LarkGrammar
from cfgdecode.syntax.problems import Problem, grammar_error
from cfgdecode.syntax.regex import read_regex

IGNORED = "%ignore"  # In place of a terminal's name.


class _Reach(NamedTuple):
    """What a pattern can do at its start."""

    first: int  # A bit for each ASCII character that it can start with, and one for all others.
    shortest: int
    looks_back: int  # By how many characters it can look behind its start.


class Lexer:
    def __init__(self, grammar: LarkGrammar) -> None:
        self.grammar = grammar
        self.words = set(re.findall(r"\w+", grammar.text))
        self.patterns: dict[str, ir.Node] = {}
        self.reach: dict[str, _Reach] = {}
        problems = [problem for name in grammar.terminals if (problem := self._read(name))]
        if problems:
            raise grammar_error(grammar.text, problems)
        self.alone = cache(self._alone)
        self.scanner = cache(self._scanner)
        self._keywords = cache(self._find_keywords)
        self._rivals = cache(self._find_rivals)
        self._winner = cache(self._build_winner)

    def _label(self, name: str) -> str:
        """An anonymous terminal is known to its author only as it is written."""
        raw = self.grammar.terminals[name].pattern.raw
        return name if name in self.words or not raw else raw

    def _read(self, name: str) -> Problem | None:
        pattern = self.grammar.terminals[name].pattern
        try:
            is_text = isinstance(pattern, PatternStr) and not pattern.flags
            node = ir.Text(pattern.value) if is_text else read_regex(pattern.to_regexp())
        except GrammarError as error:
            fault = "is not a regex that can be enforced: " + str(error).replace("\n", "\n    ")
        else:
            self.patterns[name], self.reach[name] = node, _reach(node)
            if self.reach[name].shortest == 0:
                fault = "can match no text, which Lark does not allow; make it optional in the rule"
            elif self.reach[name].looks_back > 0:
                fault = r"looks behind its own start (with \b, ^ or a lookbehind), at other text"
            else:
                return None
        return self.grammar.problem(name, f"terminal {self._label(name)} {fault}")

    def _alone(self, name: str, or_shorter: bool = False) -> ir.Node:
        return ir.Terminal(ir.FirstMatch(self.patterns[name], or_shorter), self._label(name))

    def _scanner(self, names: frozenset[str]) -> list[tuple[str, ir.Node]]:
        """The terminals that a lexer for `names` gives, ignored ones under the name IGNORED."""
        terminals = self.grammar.terminals
        order = sorted(
            names.intersection(terminals).union(self.grammar.ignored),
            key=lambda name: (
                -terminals[name].priority,
                -terminals[name].pattern.max_width,
                -len(terminals[name].pattern.value),
                name,
            ),
        )
        keywords = {name: [k for k in order if k in self._keywords(name)] for name in order}
        embedded = {
            keyword
            for name in order
            for keyword in keywords[name]
            if set(terminals[keyword].pattern.flags) <= set(terminals[name].pattern.flags)
        }
        tried = [name for name in order if name not in embedded]
        ways: dict[str, list[ir.Node]] = {}
        ignored = []
        for index, name in enumerate(tried):
            rivals = tuple(filter(self._rivals(name).__contains__, tried[:index]))
            if name in self.grammar.ignored:
                ignored.append((IGNORED, self._winner(name, rivals, (), None)))
                continue
            own = tuple(keywords[name])
            ways.setdefault(name, []).append(self._winner(name, rivals, own, None))
            for count, keyword in enumerate(own):
                earlier = tuple(filter(self._rivals(keyword).__contains__, own[:count]))
                ways.setdefault(keyword, []).append(self._winner(name, rivals, earlier, keyword))
        return ignored + [
            (
                name,
                ir.Terminal(ir.Choice(tuple(nodes)), self._label(name)) if nodes[1:] else nodes[0],
            )
            for name, nodes in ways.items()
        ]

    def _find_keywords(self, name: str) -> frozenset[str]:
        """The string terminals that a match of regex terminal `name` may be retyped as."""
        terminal = self.grammar.terminals[name]
        if isinstance(terminal.pattern, PatternStr):
            return frozenset()
        try:
            match = re.compile(terminal.pattern.to_regexp()).match
        except re.error as error:
            fault = f"terminal {self._label(name)} is not a regex that Lark can use: {error}"
            raise grammar_error(self.grammar.text, [self.grammar.problem(name, fault)]) from None
        return frozenset(
            keyword
            for keyword, other in self.grammar.terminals.items()
            if isinstance(other.pattern, PatternStr)
            and other.priority == terminal.priority
            and (found := match(other.pattern.value))
            and found[0] == other.pattern.value
        )

    def _find_rivals(self, name: str) -> frozenset[str]:
        """The terminals that might match where `name` does."""
        spelling = self._ascii_spelling(name)
        return frozenset(
            other
            for other, reach in self.reach.items()
            if reach.first & self.reach[name].first
            and all(a == b for a, b in zip(spelling, self._ascii_spelling(other), strict=False))
        )

    def _ascii_spelling(self, name: str) -> str:
        pattern = self.grammar.terminals[name].pattern
        is_plain = isinstance(pattern, PatternStr) and pattern.value.isascii()
        return pattern.value.lower() if is_plain else ""

    def _build_winner(
        self, name: str, rivals: tuple[str, ...], excluded: tuple[str, ...], keyword: str | None
    ) -> ir.Node:
        """`name` matches and no rival does; the text is none of `excluded`, and is `keyword`."""
        node: ir.Node = ir.FirstMatch(self.patterns[name])
        if keyword:
            node = ir.Intersection((node, ir.FullMatch(self.patterns[keyword])))
        if excluded:
            node = ir.Difference(node, ir.choice(self.patterns[other] for other in excluded))
        if rivals:
            unopposed = ir.Lookahead(ir.choice(self.patterns[r] for r in rivals), negated=True)
            node = ir.Sequence((unopposed, node))
        return ir.Terminal(node, self._label(keyword or name))


def _reach(node: ir.Node) -> _Reach:
    match node:
        case ir.Text(text):
            return _Reach(1 << min(ord(text[0]), 128) if text else 0, len(text), 0)
        case ir.Chars(ranges):
            first = 0
            for low, high in ranges:
                first |= (2 << min(high, 128)) - (1 << min(low, 128))
            return _Reach(first, 1, 0)
        case ir.Sequence(items):
            first = shortest = looks_back = 0
            for part in map(_reach, items):
                first |= 0 if shortest else part.first
                looks_back = max(looks_back, part.looks_back - shortest)
                shortest += part.shortest
            return _Reach(first, shortest, looks_back)
        case ir.Choice(items):
            first, parts = 0, [_reach(item) for item in items] or [_Reach(0, 1, 0)]
            for part in parts:
                first |= part.first
            return _Reach(first, min(p.shortest for p in parts), max(p.looks_back for p in parts))
        case ir.Repeat(item, low):
            part = _reach(item)
            return part._replace(shortest=part.shortest * low)
        case ir.Lookahead(item):
            return _Reach(0, 0, _reach(item).looks_back)
        case ir.Lookbehind(item):
            part = _reach(item)  # Its width is fixed. With none, it asks whether the text starts.
            return _Reach(0, 0, max(part.shortest, 1) + part.looks_back)
    return _reach(ir.children(node)[0])
