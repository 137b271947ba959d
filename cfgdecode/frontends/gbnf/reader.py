"""Reads the rules of a GBNF text in one pass.

Some texts that llama.cpp and XGrammar refuse have only one sensible reading and are accepted. For
example, a rule runs on until the next `name ::=`, and a backslash may escape any punctuation.
"""

import re
from collections.abc import Mapping

from cfgdecode import ir
from cfgdecode.frontends.common import nodes
from cfgdecode.frontends.common.expression import Expression
from cfgdecode.frontends.common.problems import Problem, grammar_error, line_of
from cfgdecode.frontends.common.rules import RuleTable, Settled, clean_text
from cfgdecode.frontends.gbnf import literals
from cfgdecode.frontends.gbnf.literals import CLASS, STRING, TOKEN_NAME
from cfgdecode.frontends.gbnf.macros import MACROS, read_macro, restore_loops, with_attributes

COUNT = r"\{\s*+(?=,?\s*[0-9])[0-9]*+\s*+(?:,\s*+(?:-1|[0-9]*+)\s*+)?\}"
DOTTED_NAME = r"[\w-]++(?:\.[\w-]++){0,20}+"
ATTRIBUTES = r'\[(?:[^\[\]"\n]|"[^"\n]{0,200}+"){1,500}+\]'
_PARTS = re.compile(
    rf"""(?>(?:[\s\u200b\ufeff]++|\#[^\r\n]*+)*)(?:
        ({STRING}|[“”](?:[^“”\\\n]++|\\.)*[“”])
      | ({DOTTED_NAME})(?:({ATTRIBUTES})?(\s*+::=))?
      | ([|).]|\(=?) | ([*+?]|{COUNT}) | ({CLASS})
      | (!<(?!\[)[^<>\n]++>\s*+[*+]|!?{TOKEN_NAME})
      | (["\[].*+|::=|\S) | \Z
    )""",
    re.VERBOSE,
)
_STRING, _NAME, _ATTRIBUTES, _HEAD, _SYMBOL, _QUANTIFIER, _CLASS, _TOKEN, _STRAY = range(1, 10)
_OPENER = re.compile(r"\s*+\(")
_PRINTED_BODY = re.compile(r' \((?:\(|"" \| \()')
_STRAY_MESSAGES = {
    '"': "this string has no closing quote",
    "[": "this character class has no closing ']'",
    "{": "a count is written {n}, {n,} or {n,m}",
    "'": "GBNF strings take double quotes",
    ":": "a rule is written name ::= ...",
    "=": "a rule is written name ::= ...",
}


def read_gbnf(
    text: str, start: str | None, define: Mapping[str, ir.Node], settled: Settled
) -> ir.Node:
    table = RuleTable(clean_text(text), define)
    start = "root" if start is None else start
    reader = _Reader(table)
    reader.read()
    restore_loops(reader.limited)
    settled["syntax"] = "GBNF, with XGrammar's additions" if reader.is_xgrammar else "GBNF"
    settled["start rule"] = start
    return table.finish(start, check_unused=True)


class _Reader:
    def __init__(self, table: RuleTable) -> None:
        self._table, self._expression = table, Expression(table)
        self._names = set(table.given)
        self.limited: list[ir.Rule] = []
        self._head: re.Match[str] | None = None
        self._hint_depth: int | None = None  # The depth of the open `(= ...)`, if there is one.
        self._parts: list[re.Match[str]] = []
        for part in _PARTS.finditer(table.text):
            self._parts.append(part)
            if part.lastindex == _HEAD:
                self._names.add(part[_NAME])
            elif part.lastindex == _STRAY and part[_STRAY][0] in '"[':
                table.work.spend((len(table.text) - part.end()) / 50, "finding where tokens end")
        self.is_xgrammar = any(map(self._is_only_xgrammar, self._parts))

    def _is_only_xgrammar(self, part: re.Match[str]) -> bool:
        if part.lastindex == _NAME:
            return self._macro_opener(part) is not None
        return bool(part[_ATTRIBUTES] or part[_SYMBOL] == "(=" or "-" in (part[_QUANTIFIER] or ""))

    def _macro_opener(self, name: re.Match[str]) -> int | None:
        if name[_NAME] not in MACROS or name[_NAME] in self._names:
            return None
        opener = _OPENER.match(self._table.text, name.end())
        return opener.end() - 1 if opener else None

    def read(self) -> None:
        table, expression = self._table, self._expression
        macro_end = 0
        for part in self._parts:
            kind = part.lastindex
            if kind is None or kind == _HEAD:
                self._end_rule()
                self._head = part if kind else None
                continue
            source, offset = part[kind], part.start(kind)
            if offset < macro_end:
                continue
            if not self._head:
                if not table.problems or kind == _STRAY:
                    table.report("expected a rule, written name ::= ...", offset, len(source))
            elif kind == _NAME and (opener := self._macro_opener(part)) is not None:
                try:
                    macro, macro_end = read_macro(table, source, offset, opener)
                except Problem as problem:  # The end of the macro is unknown, so reading stops.
                    raise grammar_error(table.text, [*table.problems, problem]) from None
                expression.items.append(macro)
            elif kind == _NAME:
                self._use(source, offset)
            elif kind == _QUANTIFIER:
                expression.repeat(source.replace("-1", ""), offset)
            elif kind == _SYMBOL:
                self._symbol(source, offset)
            else:
                try:
                    expression.items.append(self._operand(kind, source, offset))
                except Problem as problem:
                    table.collect(problem.shifted(offset))
                    expression.items.append(ir.EMPTY)

    def _use(self, source: str, offset: int) -> None:
        """In XGrammar a name may hold dots, while in llama.cpp a dot is any character."""
        is_one_name = "." not in source or source in self._names
        for index, name in enumerate([source] if is_one_name else source.split(".")):
            if index:
                self._expression.items.append(ir.ANY_CHAR)
            self._expression.items.append(self._table.use(name, offset, len(name)))
            offset += len(name) + 1

    def _symbol(self, symbol: str, offset: int) -> None:
        expression = self._expression
        if symbol == "|":
            expression.bar()
        elif symbol == ".":
            expression.items.append(ir.ANY_CHAR)
        elif symbol == ")":
            expression.close(symbol, offset)
            # `(= ...)` tells XGrammar what always follows a rule. It is a hint, not a constraint.
            if expression.depth == self._hint_depth:
                expression.items[-1], self._hint_depth = ir.EMPTY, None
        else:
            if symbol == "(=" and self._hint_depth is None:
                self._hint_depth = expression.depth
            expression.open("(", offset)

    def _end_rule(self) -> None:
        if not (head := self._head):
            return
        table, body, self._hint_depth = self._table, self._expression.take(), None
        name, offset = head[_NAME], head.start(_NAME)
        if head[_ATTRIBUTES]:
            body = with_attributes(table, table.rule(name), body, *head.span(_ATTRIBUTES))
            self.limited += [table.rule(name)] * bool(re.search("lazy|max_", head[_ATTRIBUTES]))
        if (earlier := table.add(name, offset, body)) is not None and table.takes_cautions:
            message = f"this replaces the rule {name!r} of line {line_of(table.text, earlier)}"
            table.caution(message, offset, len(name))

    def _operand(self, kind: int, source: str, offset: int) -> ir.Node:
        """Read a string, class or token. A raised `Problem`'s offset is relative to `source`."""
        table = self._table
        if kind == _STRING:
            return nodes.text(literals.read_string(source, self._has_long_codes(source)))
        if kind == _CLASS:
            members, runs_backwards = literals.read_class(source, self._has_long_codes(source))
            if runs_backwards:
                message = r"a range here runs backwards and matches nothing; write \- for a hyphen"
                table.caution(message, offset, len(source))
            return members
        if kind == _TOKEN and source[-1] in "*+":
            return literals.text_up_to(source[1:-1].rstrip(), source[-1] == "+")
        if kind == _TOKEN:
            return literals.read_token(source)
        unclosed = _STRAY_MESSAGES['"']
        if source[0] == '"' and all(each.message != unclosed for each in table.problems):
            # The first string that spans lines is the likely place of the missing quote.
            for part in self._parts:
                if "\n" in (part[_STRING] or ""):
                    raise grammar_error(table.text, [Problem(unclosed, part.start(_STRING))])
        raise Problem(_STRAY_MESSAGES.get(source[0], f"unexpected {source!r}"), 0)

    def _has_long_codes(self, source: str) -> bool:
        r"""Whether `\x41B` is one character. XGrammar reads it so, but prints "éa" as `\xe9a`."""
        if not self.is_xgrammar or not self._head or "\\x" not in source:
            return False
        return not _PRINTED_BODY.match(self._table.text, self._head.end())
