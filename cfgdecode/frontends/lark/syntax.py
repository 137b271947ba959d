"""Parses the text of a Lark grammar, in either dialect, in one pass.

The result notes where the text first uses llguidance's syntax. Literals stay as they are written,
because the dialects read their escapes differently. A rule's tree has the shape that Lark gives
it, since that shape decides the names of anonymous terminals and the states of an LALR table.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lark import Token, Tree
from lark.grammar import NonTerminal, Symbol, Terminal

from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends.common import nodes
from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.common.problems import MAX_SHOWN, Problem

_MAX_NESTING = 100
_MAX_PARAMETERS = 100
_COMMENT = r"(?://|\#)[^\n]*+"
_TOKEN = re.compile(
    rf"""(?>(?:[ \t]++|\\[ ]*+\r?\n|{_COMMENT})*)(?:
        (?P<rule>_?[a-z](?>(?:[_a-z0-9]++|-(?!>))*))
      | (?P<terminal>_?[A-Z](?>(?:[_A-Z0-9]++|-(?!>))*))
      | (?P<string>"(?>(?:[^"\\\n]++|\\.)*)"i?)
      | (?P<regex>/(?>(?:[^/\\]++|\\[\s\S])+)/[imslux]*+)
      | (?P<newline>\r?\n(?>(?:\s++|{_COMMENT})*)\|?)
      | (?P<count>\{{(?=[ ]*+[0-9,])[ ]*+[0-9]*+[ ]*+(?:,[ ]*+[0-9]*+[ ]*+)?\}})
      | (?P<number>[+-]?[0-9]++(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?)
      | (?P<tokens><\[[0-9^*, -]*+\]>|<[^<>\s]++>)
      | (?P<end>\Z)
      | (?P<symbol>->|\.\.|::|%[a-z_]++|@[\w-]++|[\s\S])
    )""",
    re.VERBOSE,
)
_NEXT_STATEMENT = re.compile(r"\n(?=[ \t]*+(?:%[a-z]|[?!]*+[\w-]++(?:[{\[.][^\n:]*+|[ \t]*+):))|\Z")
_SPACE = re.compile(r"\s*+")
_OPERATORS = {operator: Token("OP", operator) for operator in "*+?~"}
_ENDS = {"newline", "end", "|", ")", "]", "}", "->", "&"}
_REFUSED = {
    '"': "this string is never closed",
    "/": "this regex is never closed",
    "'": "a string is written in double quotes",
    "@": "a reference to another grammar is not supported; write it with %json or %lark",
    "::": "parametric rules are not supported",
    "%if": "parametric rules are not supported",
    "%int_ranges": "%int_ranges is not supported",
}


class Atom(NamedTuple):
    """A leaf that is not a name: a string, regex, range, tokens, %json, %regex or %lark."""

    kind: str
    source: str
    offset: int | None  # None in an imported file.
    value: Any = None

    def problem(self, message: str) -> Problem:
        return Problem(message, self.offset, len(self.source))


@dataclass(slots=True)
class Definition:
    name: str
    is_terminal: bool
    offset: int | None
    directive: str = ""  # Such as "%extend".
    tree: Tree[Any] | None = None  # None after %declare.
    parameters: list[str] = field(default_factory=list)
    modifiers: str = ""
    priority: int | None = None
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Statements:
    definitions: list[Definition] = field(default_factory=list)
    # By dotted path: whether it is relative, and the new name of each name that is imported.
    imports: dict[tuple[str, ...], tuple[bool, dict[str, str]]] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    offsets: dict[str, int] = field(default_factory=dict)  # Of a definition, else of a first use.
    problems: list[Problem] = field(default_factory=list)
    llguidance_syntax: Problem | None = None


def parse(text: str, work: Work, rename: Callable[[str], str] | None = None) -> Statements:
    """`rename` is given for an imported file, and makes its names private."""
    return _Parser(text, work, rename).statements("end", 0)


def bounds(node: Tree[Any]) -> tuple[int, int | None]:
    """The least and the most times that an `expr` or a `maybe` repeats."""
    operator, *counts = node.children[1:] or ["?"]
    return (counts[0], counts[-1]) if counts else nodes.QUANTIFIERS[str(operator)]  # type: ignore[return-value]


class _Parser:
    def __init__(self, text: str, work: Work, rename: Callable[[str], str] | None) -> None:
        self.text, self.work, self.rename = text, work, rename
        self.found = Statements()
        self.kind, self.source, self.offset, self.end = "", "", 0, 0
        self.advance()

    def advance(self) -> str:
        """Move to the next token, and return the source of the one passed."""
        passed = self.source
        token: Any = _TOKEN.match(self.text, self.end)
        kind = token.lastgroup
        self.source = source = token[kind]
        self.offset, self.end = token.span(kind)
        if kind == "symbol":
            kind = source
        elif kind == "newline":
            if len(source) > 1000:  # Lark, which may parse the output, rescans these.
                self.work.spend(source.count("\n") ** 2 / 100, "skipping blank lines")
            if source[-1] == "|" and not source.rpartition("\n")[2][:-1].strip():
                kind = "|"
        self.kind = kind
        return passed

    def take(self, kind: str) -> bool:
        return self.kind == kind and bool(self.advance())

    def expect(self, wanted: str, *kinds: str) -> str:
        if self.kind not in kinds:
            raise self.unexpected(wanted)
        return self.advance()

    def unexpected(self, wanted: str) -> Problem:
        ends = {"newline": "end of the line", "end": "end of the text"}
        message = f"Unexpected {ends.get(self.kind, repr(self.source[:40]))}; expected {wanted}"
        message = _REFUSED.get("@" if self.kind[0] == "@" else self.kind, message)
        return Problem(message, self.offset, 1 if self.kind in ends else len(self.source))

    def note_llguidance(self, what: str) -> None:
        if not self.found.llguidance_syntax:
            message = f"only llguidance's dialect has {what}"
            self.found.llguidance_syntax = Problem(message, self.offset, len(self.source))

    def statements(self, closer: str, depth: int) -> Statements:
        outer, found = self.found, Statements()
        while self.kind not in (closer, "end") and len(found.problems) <= MAX_SHOWN:
            self.found = found
            try:
                if not self.take("newline"):
                    self.statement(depth)
                    if self.kind not in (closer, "end"):
                        self.expect("the end of the line", "newline")
            except Problem as problem:
                if depth:
                    raise
                found.problems.append(problem)
                self.end = _NEXT_STATEMENT.search(self.text, self.offset).end()  # type: ignore[union-attr]
                self.advance()
        self.found = outer
        return found

    def statement(self, depth: int) -> None:
        if self.kind == "%llguidance":
            atom = self.embedded_json()
            if not isinstance(atom.value, dict):
                raise atom.problem("%llguidance takes a JSON object")
            self.found.options |= atom.value
        elif self.take("%import"):
            self.import_statement()
        elif self.take("%ignore"):
            tree = self.expansions(depth)
            self.found.definitions.append(Definition("", True, None, "%ignore", tree))
        elif self.take("%declare"):
            self.head("%declare")
            while self.kind in ("rule", "terminal"):
                self.head("%declare")
        else:
            self.definition(self.advance() if self.kind in ("%override", "%extend") else "", depth)

    def import_statement(self) -> None:
        is_relative, offset = self.take("."), self.offset
        path = [self.expect("a name", "rule", "terminal")]
        while self.take("."):
            path.append(self.expect("a name", "rule", "terminal"))
        if self.take("("):
            names = [self.expect("a name", "rule", "terminal")]
            while self.take(","):
                names.append(self.expect("a name", "rule", "terminal"))
            self.expect("')'", ")")
            aliases = {name: name for name in names}
        else:
            name = path.pop()
            aliases = {name: self.expect("a name", "rule", "terminal") if self.take("->") else name}
        if not path:
            raise Problem("%import needs a grammar and a name, as in common.WS", offset)
        known = self.found.imports.setdefault(tuple(path), (is_relative, {}))
        if known[0] != is_relative:
            raise Problem("this grammar is imported both with and without a leading '.'", offset)
        known[1].update(aliases)

    def head(self, directive: str) -> Definition:
        offset = self.offset
        if self.kind not in ("rule", "terminal"):
            raise self.unexpected("the name of a rule or a terminal")
        if self.text[self.end : self.end + 1].isalpha():
            message = "a name is all in lower case for a rule, or all in upper case for a terminal"
            raise Problem(message, offset, len(self.source) + 1)
        symbol = self.symbol()
        self.found.offsets[symbol.name] = offset
        found = Definition(symbol.name, symbol.is_term, None if self.rename else offset, directive)
        self.found.definitions.append(found)
        return found

    def definition(self, directive: str, depth: int) -> None:
        modifiers = ""
        while self.kind in ("!", "?"):
            modifiers += self.advance()
        found = self.head(directive)
        found.modifiers, found.tree = modifiers, Tree("expansions", [])  # Stays after a fault.
        if not found.is_terminal and self.kind == "[":
            self.note_llguidance("attributes")
            while self.advance() != "]":
                name = self.expect("the name of an attribute", "rule")
                found.attributes[name] = self.attribute_value(depth) if self.take("=") else None
                if self.kind not in (",", "]"):
                    raise self.unexpected("',' or ']'")
        if not found.is_terminal and self.take("{"):
            while not found.parameters or self.take(","):
                name = self.expect("a parameter in lower case", "rule")
                found.parameters.append(self.rename(name) if self.rename else name)
            self.expect("'}'", "}")
            if len(found.parameters) > _MAX_PARAMETERS:
                raise LimitExceeded(
                    f"template '{found.name}' has more than {_MAX_PARAMETERS} parameters"
                )
        if self.take("."):
            found.priority = self.integer()
        self.expect("':'", ":")
        found.tree = self.expansions(depth)

    def attribute_value(self, depth: int) -> Any:
        return float(self.advance()) if self.kind == "number" else self.value(depth)

    def integer(self) -> int:
        if self.kind != "number" or not self.source.lstrip("+-").isdigit():
            raise self.unexpected("an integer")
        if len(self.source) > 20:
            raise Problem(f"a number goes up to {nodes.MAX_COUNT:,}", self.offset)
        return int(self.advance())

    def expansions(self, depth: int) -> Tree[Any]:
        branches: list[Any] = []
        while not branches or self.take("|"):
            branch = self.expansion(depth)
            while self.kind == "&":
                self.note_llguidance("'&'")
                operator = Atom("&", "&", self.offset)
                self.advance()
                branch = Tree("and", [operator, branch, self.expansion(depth)])
            if self.take("->"):
                if self.kind != "rule":
                    raise self.unexpected("an alias in lower case")
                alias = NonTerminal(self.advance())
                branch = branch if depth else Tree("alias", [branch, alias])
            branches.append(branch)
        return Tree("expansions", branches)

    def expansion(self, depth: int) -> Tree[Any]:
        items: list[Any] = []
        while self.kind not in _ENDS:
            if self.kind == "~":
                self.note_llguidance("'~' before a pattern")
                operator = Atom("~", "~", self.offset)
                self.advance()
                item = Tree("not", [operator, self.atom(depth)])
            else:
                item = self.atom(depth)
            items.append(self.repeated(item))
        if depth > 10:  # Lark flattens a group again for each bracket around it.
            self.work.spend(depth * len(items), "reading nested brackets")
        return Tree("expansion", items)

    def repeated(self, item: Any) -> Any:
        offset = self.offset
        if self.kind in nodes.QUANTIFIERS:
            return Tree("expr", [item, _OPERATORS[self.advance()]])
        if self.kind == "count":
            self.note_llguidance("counts in braces")
            digits = self.source[1:-1].replace(" ", "").split(",")
            counts = nodes.counts(digits[0], digits[-1], offset, len(self.advance()))
            return Tree("expr", [item, _OPERATORS["~"], *counts])
        if self.kind != "~" or _TOKEN.match(self.text, self.end).lastgroup != "number":  # type: ignore[union-attr]
            return item
        self.advance()
        numbers = [self.integer()]
        if self.take(".."):
            numbers.append(self.integer())
            if not 0 <= numbers[0] <= numbers[1]:
                raise Problem("this repeat needs a minimum from 0 to its maximum", offset)
        if numbers[-1] > nodes.MAX_COUNT:
            raise Problem(f"a repeat count goes up to {nodes.MAX_COUNT:,}", offset)
        return Tree("expr", [item, _OPERATORS["~"], *(max(number, 0) for number in numbers)])

    def atom(self, depth: int) -> Any:
        if self.kind not in ("(", "["):
            return self.value(depth)
        closer = ")" if self.advance() == "(" else "]"
        group = self.expansions(_deeper(depth))
        self.expect(repr(closer), closer)
        return group if closer == ")" else Tree("maybe", [group])

    def value(self, depth: int) -> Any:
        kind, offset = self.kind, None if self.rename else self.offset
        if kind == "rule" or kind == "terminal":
            parts = [self.symbol()]
            if kind == "terminal" or not self.take("{"):
                return parts[0]
            while len(parts) == 1 or self.take(","):
                parts.append(self.value(_deeper(depth)))
            self.expect("',' or '}'", "}")
            return Tree("template_usage", parts)  # type: ignore[arg-type]
        if kind == "string" or kind == "regex":
            source = self.advance()
            if kind == "regex" or not self.take(".."):
                return Atom(kind, source, offset)
            last = self.expect("a string", "string")
            return Atom("range", f"{source}..{last}", offset, (source, last))
        if kind == "tokens":
            self.note_llguidance("special tokens")
            return Atom(kind, self.advance(), offset)
        if kind in ("%json", "%regex"):
            return self.embedded_json()
        if kind != "%lark":
            raise self.unexpected("a name, a string, a regex or a bracket")
        self.note_llguidance(kind)
        self.advance()
        while self.take("newline"):
            pass
        self.expect("'{'", "{")
        nested = self.statements("}", _deeper(depth))
        self.expect("'}'", "}")
        return Atom(kind, kind, offset, nested)

    def symbol(self) -> Symbol:
        name = self.source
        if "-" in name:
            self.note_llguidance("hyphens in names")
        if self.rename:
            name = self.rename(name)
        self.found.offsets.setdefault(name, self.offset)
        symbol = NonTerminal(name) if self.kind == "rule" else Terminal(name, self.source[0] == "_")
        self.advance()
        return symbol

    def embedded_json(self) -> Atom:
        self.note_llguidance(self.kind)
        start = _SPACE.match(self.text, self.end).end()  # type: ignore[union-attr]
        try:
            value, self.end = json.JSONDecoder().raw_decode(self.text, start)
        except ValueError as error:
            cause, offset = getattr(error, "msg", error), getattr(error, "pos", start)
            raise Problem(f"{self.kind} must be followed by JSON: {cause}", offset) from None
        atom = Atom(self.kind, self.kind, self.offset, value)
        self.advance()
        return atom


def _deeper(depth: int) -> int:
    if depth == _MAX_NESTING:
        raise LimitExceeded(f"brackets nest more than {_MAX_NESTING} deep; split the rule")
    return depth + 1
