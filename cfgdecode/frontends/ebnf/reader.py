"""Splits an EBNF text into rules, has each one read, and chooses the start rule."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from cfgdecode import ir
from cfgdecode.frontends.common import nodes
from cfgdecode.frontends.common.problems import line_of
from cfgdecode.frontends.common.rules import RuleTable, Settled, clean_text
from cfgdecode.frontends.common.start import choose_start
from cfgdecode.frontends.ebnf.ambiguities import Ambiguities
from cfgdecode.frontends.ebnf.body import BodyReader, special_name
from cfgdecode.frontends.ebnf.classic import scan_classic
from cfgdecode.frontends.ebnf.dialect import Dialect, plain_name
from cfgdecode.frontends.ebnf.nonempty import drop_empty_items
from cfgdecode.frontends.ebnf.skip import insert_skip
from cfgdecode.frontends.ebnf.tokens import Scanner, Token
from cfgdecode.frontends.ebnf.words import seal_words
from cfgdecode.frontends.regex.reader import read_regex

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
    text: str, start: str | None, define: Mapping[str, ir.Node], skip: str | None, settled: Settled
) -> ir.Node:
    table = RuleTable(clean_text(text), {_key(name): node for name, node in define.items()})
    dialect = Dialect(table.text, table.given, table.work)
    is_classic = dialect.has_bare_terminals
    tokens = scan_classic(table, skip is None) if is_classic else Scanner(table, dialect).scan()
    statements = _split_rules(table, tokens)
    _strip_terminators(table, statements, dialect)

    names = {each.name for each in statements} | set(table.given)
    reader = BodyReader(table, names, tokens, dialect.is_rex)
    ambiguities = Ambiguities(table, dialect, tokens)
    for each in () if is_classic else statements:
        ambiguities.check_rule(each.name, each.defines, each.body, bool(each.terminator))
    _add_rules(table, statements, reader)
    reader.check_negations()

    spacing = [each for each in statements if each.name == _PASS or each.whitespace == "definition"]
    skips: list[ir.Node] = [table.rule(each.name) for each in spacing]
    if skip is not None:
        skips = [ir.FullMatch(read_regex(skip))]
    ignored = {each.name for each in spacing}
    start = choose_start(table, ignored) if start is None else plain_name(start)
    settled.update(dialect.describe())
    if "\\" in table.text:
        settled["backslash"] = "an ordinary character" if reader.verbatim else "starts an escape"
    settled["start rule"] = start or ""
    syntactic = _syntactic_rules(table, statements) if skips else set()
    if skips and start in table.defined_at and table.rules[start] not in syntactic:
        table.caution(f"{start!r} is a lexical rule, so nothing is skipped inside it")
    root = table.finish(start, *skips, check_unused=False)

    explicit = {table.rule(each.name) for each in statements if each.whitespace == "explicit"}
    settled["whitespace"] = "only where the rules have it"
    if skips:
        lexical = [name for name in table.defined_at if table.rules[name] not in syntactic]
        if not any(token.kind == "terminals" for token in tokens):
            lexical += seal_words(table, root, syntactic - explicit)
        inside = f", but not inside {', '.join(lexical)}" * bool(lexical)
        settled["whitespace"] = f"may come between tokens{inside}"
    ambiguities.check_exceptions()
    table.raise_problems()
    for rule, copy in drop_empty_items(reader.non_empty, table.work).items():
        for group in (syntactic, explicit):
            group.update([copy] if rule in group else [])
    return insert_skip(root, ir.choice(skips), syntactic, explicit) if skips else root


def _add_rules(table: RuleTable, statements: list[_Statement], reader: BodyReader) -> None:
    """In BNF, a head may be repeated for each alternative."""
    bodies: dict[str, list[ir.Node]] = {}
    previous = ""
    for each in statements:
        name, offset = each.name, each.offset
        if _is_prose(table.text, each):
            table.use(name, offset, len(name))
            continue
        body = reader.read(each.body)
        earlier = table.add(name, offset, body)
        if earlier is not None and each.defines.source == "=" and name != previous:
            message = (
                f"this either replaces the rule {name!r} of line {line_of(table.text, earlier)} or "
                "adds to it; delete that one for the first, or join them with '|' for the second"
            )
            table.report(message, offset, len(name))
        if earlier is not None or name not in bodies:
            bodies.setdefault(name, []).append(body)
        previous = name
    for name, alternatives in bodies.items():
        if name not in table.given:
            table.rules[name].body = nodes.either(alternatives)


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
            message = (
                "this steers REx's lexer, and here there is none; write an exception such as "
                "Name - 'if' to keep the tokens apart, or delete the line to allow both"
            )
            table.report(message, token.offset, 2)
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


def _strip_terminators(table: RuleTable, statements: list[_Statement], dialect: Dialect) -> None:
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
    ended = [each.terminator for each in statements if each.terminator]
    if dialect.has_angle_names and 2 * len(ended) <= len(statements):
        for mark in ended:
            message = "is either a terminal or the rule's end; quote it, or delete it"
            table.report(f"this {mark.source!r} {message}", mark.offset)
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


def _syntactic_rules(table: RuleTable, statements: list[_Statement]) -> set[ir.Rule]:
    """The rules that are not lexical, so that `skip` may come between their items."""
    has_marker = any(each.after_marker for each in statements)
    return {
        table.rules[each.name]
        for each in statements
        if not (each.after_marker if has_marker else each.name.isupper())
        and each.name not in table.given
    }
