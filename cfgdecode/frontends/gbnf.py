"""GBNF, as llama.cpp reads it.

Some texts that llama.cpp refuses have only one sensible reading and are accepted: a rule runs on
until the next `name ::=`, names may hold underscores, and a backslash may escape any punctuation.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from cfgdecode import ir
from cfgdecode.frontends.common import nodes
from cfgdecode.frontends.common.expression import Expression
from cfgdecode.frontends.common.problems import Problem, grammar_error, line_of
from cfgdecode.frontends.common.rules import RuleTable, clean_text
from cfgdecode.frontends.composition import text_without
from cfgdecode.frontends.regex.chars import code_point

STRING = r'"(?:[^"\\]++|\\[\s\S])*"'
CLASS = r"\[(?:[^\]\\]++|\\[\s\S])*\]"
COUNT = r"\{\s*+(?=,?\s*[0-9])[0-9]*+\s*+(?:,\s*+[0-9]*+\s*+)?\}"
TOKEN_NAME = r"<[^<>\n]++>"
_PARTS = re.compile(
    rf"""(?>(?:[\s\u200b\ufeff]++|\#[^\r\n]*+)*)(?:
        ({STRING}|[“”](?:[^“”\\\n]++|\\.)*[“”])
      | ([\w-]++)(\s*+::=)?
      | ([|().]) | ([*+?]|{COUNT}) | ({CLASS})
      | (!{TOKEN_NAME}\s*+[*+]?|{TOKEN_NAME})
      | (["\[].*+|::=|\S) | \Z
    )""",
    re.VERBOSE,
)
_STRING, _NAME, _HEAD, _SYMBOL, _QUANTIFIER, _CLASS, _TOKEN, _STRAY = range(1, 9)
_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[\s\S])"
_ESCAPES = re.compile(_ESCAPE)
_MEMBERS = re.compile(rf"{_ESCAPE}|[\s\S]")
_WANTED_ID = re.compile(r"(?<!!)<\[[0-9]++\]>")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_STRAY_MESSAGES = {
    '"': "this string has no closing quote",
    "[": "this character class has no closing ']'",
    "{": "a count is written {n}, {n,} or {n,m}",
    "'": "GBNF strings take double quotes",
    ":": "a rule is written name ::= ...",
    "=": "a rule is written name ::= ...",
}


def read_gbnf(text: str, start: str | None, define: Mapping[str, ir.Node]) -> ir.Node:
    table = RuleTable(clean_text(text), define)
    expression = Expression(table)
    head: re.Match[str] | None = None
    token_ids = set(_WANTED_ID.findall(table.text) if "!<[" in table.text else ())
    for part in _PARTS.finditer(table.text):
        kind = part.lastindex
        if kind is None or kind == _HEAD:
            if head:
                _add_rule(table, head, expression.take())
            head = part if kind else None
            continue
        source, offset = part[kind], part.start(kind)
        if not head:
            if not table.problems or kind == _STRAY:
                table.report("expected a rule, written name ::= ...", offset, len(source))
        elif kind == _NAME:
            expression.items.append(table.use(source, offset, len(source)))
        elif kind == _QUANTIFIER:
            expression.repeat(source, offset)
        elif kind != _SYMBOL:
            try:
                expression.items.append(_read_operand(table, kind, source, offset, token_ids))
            except Problem as problem:
                table.collect(problem.shifted(offset))
                expression.items.append(ir.EMPTY)
        elif source == "|":
            expression.bar()
        elif source == "(":
            expression.open(source, offset)
        elif source == ")":
            expression.close(source, offset)
        else:
            expression.items.append(ir.ANY_CHAR)
    return table.finish("root" if start is None else start, check_unused=True)


def _add_rule(table: RuleTable, head: re.Match[str], body: ir.Node) -> None:
    name, offset = head[_NAME], head.start(_NAME)
    if (earlier := table.add(name, offset, body)) is not None and table.takes_cautions:
        message = f"this replaces the rule {name!r} of line {line_of(table.text, earlier)}"
        table.caution(message, offset, len(name))


def _read_operand(
    table: RuleTable, kind: int, source: str, offset: int, token_ids: set[str]
) -> ir.Node:
    """Read a string, class or token. The offset of a raised `Problem` is relative to `source`."""
    if kind == _STRING:
        return nodes.text((_ESCAPES.sub(_unescape, source) if "\\" in source else source)[1:-1])
    if kind == _CLASS:
        members, runs_backwards = _read_class(source)
        if runs_backwards:
            message = r"a range here runs backwards and matches nothing; write \- for a hyphen"
            table.caution(message, offset, len(source))
        return members
    if kind == _TOKEN:
        return _read_negated_token(source, token_ids) if source[0] == "!" else _read_token(source)
    if source[0] == '"' and all(each.message != _STRAY_MESSAGES['"'] for each in table.problems):
        _blame_runaway_string(table.text)
    raise Problem(_STRAY_MESSAGES.get(source[0], f"unexpected {source!r}"), 0)


def _blame_runaway_string(text: str) -> None:
    """Report the first string that spans lines, which is the likely place of a missing quote."""
    for part in _PARTS.finditer(text):
        if "\n" in (part[_STRING] or ""):
            raise grammar_error(text, [Problem(_STRAY_MESSAGES['"'], part.start(_STRING))])
        if (part[_STRAY] or "").startswith('"'):  # No later string can be closed either.
            return


def _unescape(escape: re.Match[str]) -> str:
    source = escape[0]
    if len(source) > 2:
        return code_point(source[2:], escape.start(), len(source))
    char = source[-1]
    if len(source) == 2 and char.isalnum() and char not in _CONTROLS:
        message = rf"unknown escape {source}; GBNF has \n, \r, \t, \xHH, \uHHHH and \UHHHHHHHH"
        raise Problem(message, escape.start(), 2)
    return _CONTROLS.get(char, char) if len(source) == 2 else char


@lru_cache(maxsize=512)
def _read_class(source: str) -> tuple[ir.Chars, bool]:
    negated = source[1] == "^"
    members = _MEMBERS.finditer(source, 1 + negated, len(source) - 1)
    ranges = nodes.listed_ranges([None if each[0] == "-" else _unescape(each) for each in members])
    if not ranges:
        raise Problem("this character class is empty; '.' matches any character", 0, len(source))
    forwards = [(low, high) for low, high in ranges if low <= high]
    return ir.chars(forwards, negated), len(forwards) < len(ranges)


def _read_token(source: str) -> ir.Tokens:
    if not source.startswith("<["):
        return ir.Tokens((source,))
    if not re.fullmatch(r"<\[[0-9]{1,9}\]>", source):
        raise Problem("a token id is written <[123]>", 0, len(source))
    return ir.Tokens((int(source[2:-2]),))


def _read_negated_token(source: str, token_ids: set[str]) -> ir.Node:
    """Read `!<token>*` as free text. A single `!<token>` is refused, as the IR cannot say it."""
    spelling, quantifier = source[1 : source.index(">") + 1], source[-1]
    if quantifier not in "*+":
        message = "'!' is supported only as free text up to a token, written !<token>* or +"
        raise Problem(message, 0, len(source))
    free_text = ir.Repeat(ir.ANY_CHAR, int(quantifier == "+"))
    if isinstance(_read_token(spelling).tokens[0], str):
        return ir.Intersection((free_text, text_without(spelling)))
    # An id may belong to a text token. It is known to be special only if the grammar also uses it.
    if spelling not in token_ids:
        message = f"'!' is supported only for a token that the grammar also uses; add {spelling}"
        raise Problem(message, 0, len(source))
    return free_text
