"""Splits an EBNF text into rules, has each one read, and chooses the start rule."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from cfgdecode import ir
from cfgdecode.frontends.common.problems import line_of
from cfgdecode.frontends.common.rules import RuleTable, clean_text
from cfgdecode.frontends.ebnf.body import BodyReader, special_name
from cfgdecode.frontends.ebnf.classic import scan_classic
from cfgdecode.frontends.ebnf.dialect import Dialect, plain_name
from cfgdecode.frontends.ebnf.skip import insert_skip
from cfgdecode.frontends.ebnf.tokens import Scanner, Token
from cfgdecode.frontends.regex.reader import read_regex
from cfgdecode.ir import graph

_PASS = "@pass"
_RULE_ENDS = (";", ".", "terminals", "explicit", "definition")
_MEANS_EMPTY = re.compile("empty|nothing|epsilon|nul|nil|void|none|ε", re.IGNORECASE)


@dataclass(slots=True)
class _Statement:
    """One rule as it is written."""

    name: str
    offset: int
    defines: Token
    after_marker: bool  # Whether it comes after `@terminals` or `<?TOKENS?>`.
    body: list[Token] = field(default_factory=list)
    terminator: Token | None = None
    whitespace: str = ""  # From `/* ws: explicit */` or `/* ws: definition */`.


def read_ebnf(
    text: str, start: str | None, define: Mapping[str, ir.Node], skip: str | None
) -> ir.Node:
    table = RuleTable(clean_text(text), {_key(name): node for name, node in define.items()})
    dialect = Dialect(table.text, table.given, table.work)
    tokens = scan_classic(table) if dialect.has_bare_terminals else Scanner(table, dialect).scan()
    statements = _split_rules(table, tokens)
    _strip_terminators(table, statements)

    names = {each.name for each in statements} | set(table.given)
    reader = BodyReader(table, names, tokens, dialect.is_rex)
    for each in statements:
        if _is_prose(table.text, each):
            table.use(each.name, each.offset, len(each.name))
        elif (earlier := table.add(each.name, each.offset, reader.read(each.body))) is not None:
            message = (
                f"{each.name!r} is defined differently on line {line_of(table.text, earlier)}; "
                "keep one, or join them with '|'"
            )
            table.report(message, each.offset, len(each.name))

    spacing = [each for each in statements if each.name == _PASS or each.whitespace == "definition"]
    skips: list[ir.Node] = [table.rule(each.name) for each in spacing]
    if skip is not None:
        skips = [ir.FullMatch(read_regex(skip))]
    start = _default_start(table) if start is None else plain_name(start)
    if not skips:
        return table.finish(start, check_unused=False)
    syntactic = _syntactic_rules(table, statements)
    if start in table.defined_at and table.rules[start] not in syntactic:
        table.caution(f"{start!r} is a lexical rule, so nothing is skipped inside it")
    explicit = {table.rule(each.name) for each in statements if each.whitespace == "explicit"}
    root = table.finish(start, *skips, check_unused=False)
    return insert_skip(root, ir.choice(skips), syntactic, explicit)


def _key(name: str) -> str:
    is_special = re.fullmatch(r"\s*\?.*\?\s*", name, re.DOTALL)
    return special_name(name) if is_special else plain_name(name)


def _split_rules(table: RuleTable, tokens: list[Token]) -> list[_Statement]:
    """Group the tokens into rules. Terminators are optional, so a rule ends at the next head."""
    statements: list[_Statement] = []
    stray: list[Token] = []
    body, after_marker = stray, False
    for index, token in enumerate(tokens):
        if token.kind == "defines" and statements and not body and statements[-1].name == _PASS:
            continue
        size = _head_size(table, tokens, index) if token.kind == "defines" else 0
        if size or token.kind == "pass":
            head = tokens[index - size : index] or [token]
            del body[len(body) - size :]
            name = plain_name(" ".join(word.source for word in head))
            statements.append(_Statement(name, head[0].offset, token, after_marker))
            body = statements[-1].body
        elif token.kind == "terminals":
            body, after_marker = stray, True
        elif token.kind in ("explicit", "definition") and statements:
            statements[-1].whitespace = token.kind
        elif token.kind == "preference" and after_marker:
            table.caution("this only steers REx's lexer, and is ignored", token.offset, 2)
            del body[-1:]
            body = []
        else:
            body.append(token)
    if stray:
        _report_not_a_rule(table, stray[0])
    return statements


def _head_size(table: RuleTable, tokens: list[Token], defines: int) -> int:
    """How many tokens before index `defines` form a rule's name, or 0 if no rule starts here."""
    if not defines or tokens[defines - 1].kind not in ("word", "name", "number"):
        return 0
    first = defines - 1
    while first and (before := tokens[first - 1]).kind not in _RULE_ENDS:
        if table.text.find("\n", before.end, tokens[first].offset) >= 0:
            break
        if tokens[first].kind == "name" or before.kind not in ("word", "number"):
            return int(tokens[defines].source == "::=")
        first -= 1
    return defines - first


def _strip_terminators(table: RuleTable, statements: list[_Statement]) -> None:
    # After `::=`, a final dot is "any character" unless most rules end with one.
    dots = sum(each.body[-1].kind == "." for each in statements if each.body)
    for each in statements:
        kinds = [token.kind for token in each.body]
        if ";" in kinds:
            end = kinds.index(";")
        elif kinds[-1:] == ["."] and (each.defines.source == "=" or 2 * dots > len(statements)):
            end = len(kinds) - 1
        else:
            continue
        if extra := [token for token in each.body[end:] if token.kind != ";"][kinds[end] == "." :]:
            _report_not_a_rule(table, extra[0])
        each.body, each.terminator = each.body[:end], each.body[end]
    if statements and not (last := statements[-1]).terminator:
        final = last.body[-1] if last.body else last.defines
        expects_more = final.kind in ("|", "defines") and statements[0].terminator
        if final.kind == "," or expects_more:
            table.report("the grammar ends in the middle of this rule", final.offset)


def _report_not_a_rule(table: RuleTable, token: Token) -> None:
    if token.kind != "broken":
        message = "expected a rule, written name = ... ; or name ::= ..."
        table.report(message, token.offset, len(token.source))


def _is_prose(text: str, statement: _Statement) -> bool:
    """Whether a comment stands in for the rule's body: `letter = /* any letter */ .`"""
    if statement.body:
        return False
    after = text[statement.defines.end : statement.defines.end + 200]
    pattern = r"\s*[(/]\*(.*?)(?:\*[)/]|$)" if statement.terminator else r" *[(/]\*(.*)"
    comment = re.match(pattern, after, re.DOTALL)
    return bool(comment and not _MEANS_EMPTY.search(statement.name + comment[1].split("*")[0]))


def _default_start(table: RuleTable) -> str | None:
    """The first rule, unless one is named `root` or `start` or the grammar is written bottom-up."""
    rules = [table.rules[name] for name in table.defined_at if name != _PASS]
    if not rules:
        if table.rules and not table.problems:
            table.report("the grammar has no rule to start from")
        return None
    first = rules[0]
    named = [rule for rule in rules if rule.name in ("root", "start")]
    uses_others = not set(rules[1:]).isdisjoint(graph.rules_used(first.body))
    if first in named or (not named and uses_others):
        return first.name
    used = {other for rule in rules for other in graph.rules_used(rule.body) if other is not rule}
    for rule in named:
        if rule not in used:
            return rule.name
    if first not in used or uses_others:
        return first.name
    tops = [rule for rule in rules if rule not in used] or rules[-1:]
    if len(tops) == 1 and first in graph.reachable(*tops):
        return tops[0].name
    candidates = ", ".join(repr(rule.name) for rule in tops[:10])
    table.report(f"it is unclear which rule to start from; pass start=, such as {candidates}")
    return None


def _syntactic_rules(table: RuleTable, statements: list[_Statement]) -> set[ir.Rule]:
    """The rules that are not lexical, so that `skip` may come between their items."""
    has_marker = any(each.after_marker for each in statements)
    return {
        table.rules[each.name]
        for each in statements
        if not (each.after_marker if has_marker else each.name.isupper())
        and each.name not in table.given
    }
