"""Tokens of classic BNF, where terminals are written bare: `<sum> ::= <term> + ( <sum> )`.

Only `<names>` and `|` are always operators of the notation. Any other symbol is a terminal, unless
it stands where only an operator makes sense. That depends on its own rule alone, and where both
make sense we ask.
"""

import re
from itertools import pairwise

from cfgdecode.frontends.common.limits import check_nesting
from cfgdecode.frontends.common.rules import RuleTable
from cfgdecode.frontends.ebnf.dialect import ANGLE_NAME, DEFINES, RANGE, RULE_NUMBER, is_after_gap
from cfgdecode.frontends.ebnf.literals import POSIX_BRACKETS
from cfgdecode.frontends.ebnf.tokens import Token

_IN_STRING = rf"(?!{ANGLE_NAME}|\s\|\s)"
_IN_CLASS = r"(?:[^\[\]<\\\n]|\\.){1,200}+"
_TOKEN = re.compile(
    rf"""^[^\S\n]*+(?:\#|//|;|--|```)(?![^\S\n]*\|).*+
      | \(\*\s(?!\s*+\|)[\s\S]*?(?:\*\)|\Z) | /\*\s[\s\S]*?(?:\*/|\Z)
      | ^[^\S\n]*+(?:(?:{RULE_NUMBER})[^\S\n]*+)?
          (?P<head>{ANGLE_NAME})\s*+(?P<defines>{DEFINES})
      | (?<=\s)(?P<remark>(?:;|//|\#|--)(?=[^\S\n]++[^\W\d]))
      | (?P<terminals>@terminals\b)
      | (?P<name>{ANGLE_NAME})
      | (?P<string>"(?:[^"\s]*+(?=")|(?:{_IN_STRING}[^"\n]){{1,200}}+)"
          | (?<!\w)'(?:[^'\s]*+(?=')|(?:{_IN_STRING}[^'\n]){{1,200}}+)')
      | (?P<class>{POSIX_BRACKETS.pattern}|\[(?!\s|[0-9]++-[0-9]{{2,}}\])
          (?:(?=\^|[^\]<\n]{{0,200}}?(?:{RANGE})){_IN_CLASS}\]
            | (?![^\]\n]{{0,200}}?[ |]){_IN_CLASS}\](?=[*+]|\{{[0-9]) | [-+]{{2}}\](?=\?)))
      | (?<=[>)\]])(?P<count>\{{[0-9]++(?:,[0-9]*+)?\}})
      | (?P<ellipsis>\.\.\.|…|(?:(?<=[\w"'])|(?<=[\w"'|]\s))\.\.(?=\s?[\w"'|]))
      | (?P<word>\w++)
      | (?P<symbol>\|(?!\|)|[()\[\]{{}}]|(?<=[>)\]}}"'])[*+?](?=[\s|)\]}}]|\Z))
      | (?P<bare>\|\||(?>(?:(?!{ANGLE_NAME})[^\w\s|()\[\]{{}}])+))""",
    re.VERBOSE | re.MULTILINE,
)
_OPENERS = {")": "(", "]": "[", "}": "{"}
_COUNTS = {"*": "{0,}", "+": "{1,}", "?": "{0,1}"}  # These are never terminals after a name.
_SUFFIXES = tuple(_COUNTS)
_EMPTY_WORDS = ("ε", "ϵ", "λ", "epsilon")
_USUAL_RANGES = ("az", "AZ", "af", "AF", "09", "19", "07")
_ENDS = ("defines", "|", ";")
_EDGE = Token("|", "", -1)


def scan_classic(table: RuleTable, keeps_spaces: bool) -> list[Token]:
    """With `keeps_spaces`, the space in `green tea` is a terminal."""
    rules = _split(table)
    if all(rule[-1][:2] == ("bare", ";") for rule in rules[1:]):
        is_plain = _are_terminators(table.text, rules[1:])
        for rule in rules[1:]:
            rule[-1] = rule[-1]._replace(kind=";")
            if not is_plain:
                message = "this ';' is either a terminal or the rule's end; quote it, or delete it"
                table.report(message, rule[-1].offset)
    rules = [[_EDGE, *rule, _EDGE, _EDGE] for rule in rules]
    for rule in rules:
        notation = _notation_brackets(table, rule)
        for index, token in enumerate(rule[:-2]):
            if _is_terminal(rule, index, notation):
                rule[index] = token._replace(kind="bare")
            elif token.source == "-" and _is_range(table, rule, index):
                rule[index] = token._replace(kind="ellipsis")
    has_parentheses = any(token[:2] == ("bare", "(") for rule in rules for token in rule)
    tokens: list[Token] = []
    for rule in rules:
        _check_lookalikes(table, rule)
        _check_groups(table, rule, has_parentheses)
        tokens += _with_spaces(table, rule[1:-2]) if keeps_spaces else rule[1:-2]
    return tokens


def _are_terminators(text: str, rules: list[list[Token]]) -> bool:
    """Whether the `;` at the end of every rule would make no sense as a terminal."""
    if len(rules) == 1 or any(t.kind == "bare" and ";" in t.source for r in rules for t in r[:-1]):
        return False
    # It would come twice, stand on a line of its own, or be missing from another alternative.
    return any(
        rule[-2].kind == "name"
        or "\n" in text[rule[-2].end : rule[-1].offset]
        or any(bar.kind == "|" and last.kind != "name" for last, bar in pairwise(rule))
        for rule in rules
    )


def _split(table: RuleTable) -> list[list[Token]]:
    """The tokens before the first rule, and then those of each rule."""
    text, position = table.text, 0
    rules: list[list[Token]] = [[]]
    while match := _TOKEN.search(text, position):
        position = match.end()
        if kind := match.lastgroup:
            source, offset = match[kind], match.start(kind)
            if kind == "defines":
                rules.append([Token("name", match["head"], match.start("head"))])
            elif kind == "remark" and _is_comment(table, Token(kind, source, offset), rules[-1]):
                position = len(text) if (end := text.find("\n", offset)) < 0 else end
                continue
            elif kind == "remark" or (
                kind == "word" and source not in table.given and source not in _EMPTY_WORDS
            ):
                kind = "bare"
            rules[-1].append(Token(source if kind == "symbol" else kind, source, offset))
    return rules


def _ask(table: RuleTable, mark: Token, meaning: str, edit: str) -> None:
    message = (
        f"this {mark.source!r} is either a terminal or {meaning}; "
        f"quote it for the first, or {edit} for the second"
    )
    table.report(message, mark.offset, len(mark.source))


def _is_comment(table: RuleTable, mark: Token, before: list[Token]) -> bool:
    """Whether the words after a `;`, `//`, `#` or `--` are a comment, unlike `<body> ; end`."""
    rest = table.text[mark.end : mark.offset + 200].partition("\n")[0]
    words = re.findall(r"[^\W\d]+", re.sub(ANGLE_NAME, " ", rest))
    is_set_apart = is_after_gap(table.text, mark.offset)
    if re.search(rf"{ANGLE_NAME}|\||:?=", rest) and not (is_set_apart and len(words) > 2):
        if is_set_apart and mark.source != ";" and before and before[-1].kind not in _ENDS:
            _ask(table, mark, "the start of a comment", "write (* ... *)")
        return False
    if before and before[-1].kind in ("defines", "|"):
        _ask(table, mark, "the start of a comment", "write (* ... *)")
    elif not is_set_apart:
        _ask(table, mark, "the start of a comment", "put two spaces before it")
    return True


def _check_lookalikes(table: RuleTable, tokens: list[Token]) -> None:
    """Ask about what has one reading by its form, but another in many grammars."""
    triples = list(zip(tokens, tokens[1:], tokens[2:], strict=False))
    # In `<word>? | <word>!`, the second mark is a terminal, and so the first may be one.
    marked = {
        name.source
        for name, mark, after in triples
        if mark.kind == "bare" and name.end == mark.offset and after.kind in _ENDS
        if not mark.source[0].isalnum()
    }
    for index, (before, token, after) in enumerate(triples):
        if token.kind in _SUFFIXES and before.kind == "name" and after.kind in _ENDS:
            is_itself = before.source == tokens[1].source and tokens[index - 1].kind in _ENDS
            if is_itself or before.source in marked:
                _ask(table, token, "a repeat", f"write {before.source}{_COUNTS[token.kind]}")
        elif token[:2] == ("bare", "empty") and before.kind in _ENDS and after.kind in _ENDS:
            _ask(table, token, "the empty text", "write ε")
        elif token[:2] == ("bare", "*") and token.end == after.offset:
            count = before.source if before.end == token.offset else "0"
            is_capitals = len(after.source) > 1 and after.source.isupper() and after.kind == "bare"
            if (count.isdigit() and is_capitals) or (count == "1" and after.kind == "name"):
                _ask(table, token, "ABNF's repeat", "drop each < > and call Grammar.from_abnf")


def _check_groups(table: RuleTable, tokens: list[Token], has_parentheses: bool) -> None:
    """In a grammar of regexes, `(<re>)*` and `(<re> | <re>)` are made of terminals."""
    for index, opener in enumerate(tokens):
        if opener.kind == "(" and tokens[index - 1].kind in _ENDS:
            name, *rest = tokens[index + 1 : index + 5]
            kinds = [token.kind for token in rest]
            is_doubtful = has_parentheses or name.source == tokens[1].source
            if name.kind != "name":
                continue
            if kinds == ["|", "name", ")"] and rest[1].source == name.source:
                _ask(table, opener, "the start of a choice", "write the name once")
            elif is_doubtful and kinds[0] == ")" and kinds[1] in _COUNTS and kinds[2] in _ENDS:
                _ask(
                    table,
                    opener,
                    "the start of a repeat",
                    f"write {name.source}{_COUNTS[kinds[1]]}",
                )


def _is_terminal(tokens: list[Token], index: int, notation: set[int]) -> bool:
    kind = tokens[index].kind
    if kind in _SUFFIXES:
        is_operand = tokens[index - 1].kind in ("name", "class", "string")
        return not is_operand and index - 1 not in notation
    if kind == "count":
        return tokens[index - 1].kind == "bare"
    return kind in ("(", ")", "[", "]", "{", "}") and index not in notation


def _is_range(table: RuleTable, tokens: list[Token], dash: int) -> bool:
    """Whether a whole alternative such as `a-z` is a range."""
    low, high = tokens[dash - 1], tokens[dash + 1]
    ends = (low.source + high.source).replace('"', "").replace("'", "")
    if tokens[dash - 2].kind not in ("|", "defines", "(") or tokens[dash + 2].kind not in "|);":
        return False
    if ends.isdigit() and len(ends) > 2:
        message = "is either a terminal or a range of numbers; quote it, or write the digits out"
        table.report(f"this '-' {message}", tokens[dash].offset)
    if len(ends) != 2 or not re.fullmatch(RANGE, "-".join(ends)) or ends[0] >= ends[1]:
        return False
    if ends in _USUAL_RANGES:
        return True
    if low.end == tokens[dash].offset or ends.isdigit():
        message = (
            "this '-' is either a terminal or a range; "
            f"quote it for the first, or write [{ends[0]}-{ends[1]}] for the second"
        )
        table.report(message, tokens[dash].offset)
    return False


def _notation_brackets(table: RuleTable, tokens: list[Token]) -> set[int]:
    """The indices of the brackets that group, rather than being terminals."""
    notation: set[int] = set()
    opened: list[int] = []
    has_bar: set[int] = set()
    for index, token in enumerate(tokens):
        if token.kind in ("(", "[", "{"):
            opened.append(index)
            check_nesting(len(opened))
        elif token.kind == "|":
            has_bar.update(opened[-1:])
        elif opened and tokens[opened[-1]].kind == _OPENERS.get(token.kind):
            start = opened.pop()
            if start + 1 == index or "|" in (tokens[start + 1].kind, tokens[index - 1].kind):
                continue
            is_group = start in has_bar or tokens[index + 1].kind in (
                *_SUFFIXES,
                "count",
                "ellipsis",
            )
            if is_group or (token.kind != ")" and _is_idiom(tokens, start, index)):
                notation |= {start, index}
            elif token.kind != ")":
                meaning, suffix = ("an option", "?") if token.kind == "]" else ("a repetition", "*")
                suffix = _COUNTS[suffix] if index - start == 2 else suffix
                message = (
                    f"these brackets are either terminals or {meaning}; "
                    f"quote them for the first, or write ( ... ){suffix} for the second"
                )
                table.report(message, tokens[start].offset)
    return notation


def _is_idiom(tokens: list[Token], start: int, end: int) -> bool:
    """Whether brackets are in a form that only an option or a repetition takes."""
    before, first, last, after = (tokens[i] for i in (start - 1, start + 1, end - 1, end + 1))
    if before.kind in ("defines", "|") and after.kind in ("|", ";"):
        return False
    is_attached = before.end == tokens[start].offset and before.kind in ("bare", "name")
    if is_attached and tokens[end].kind == "]":  # It may be an index, as in `a[i + <n>]`.
        return False
    # `<item> { , <item> }` and `{ <item> , } <item>`
    if last.kind == "name" and last.source == before.source and before.offset > tokens[2].offset:
        return True
    if first.kind == "name" and first.source == after.source:
        return True
    if tokens[end].kind == "]" and end - start == 2:
        return first.source.strip("\"'") in ("-", "+")
    # `[ else <statement> ]` and `{ + <term> }`, but not the block in `if <test> { print <value> }`
    leads_in = first.kind in ("bare", "string") and last.kind in ("name", "]", "}", "+")
    return leads_in and (tokens[end].kind == "]" or not first.source.strip("\"'").isalnum())


def _with_spaces(table: RuleTable, tokens: list[Token]) -> list[Token]:
    """Keep the space between bare words. Single letters are symbols, so `a b` is "ab"."""
    runs: list[list[Token]] = []  # Bare terminals with no space between them form one run.
    for token in tokens:
        last = runs[-1][-1] if runs else _EDGE
        if token.kind == last.kind == "bare" and last.end == token.offset:
            runs[-1].append(token)
        else:
            runs.append([token])
    joined = [run[0]._replace(source="".join(token.source for token in run)) for run in runs]
    _check_spaces(table, [_EDGE, *joined, _EDGE])
    spaced: list[Token] = []
    previous = 0
    for run, whole in zip(runs, joined, strict=True):
        is_word = whole.kind == "bare" and any(token.source[0].isalnum() for token in run)
        length = len(whole.source) if is_word else 0
        if previous and length and previous + length > 2:
            spaced.append(Token("bare", " ", whole.offset - 1))
        spaced += run
        previous = length
    return spaced


def _check_spaces(table: RuleTable, runs: list[Token]) -> None:
    """`the <noun>` has a space in a sentence, whereas `un <verb>` has none in a word."""
    for index, word in enumerate(runs):
        if word.kind != "bare" or sum(map(str.isalpha, word.source)) < 2:
            continue
        for side in (-1, 1):
            other = runs[index + side]
            left, right = (other, word) if side < 0 else (word, other)
            # A lone mark needs no spaces, but these are the dashes of `ls -<flag>` and `a -- b`.
            is_dash = other.kind == "bare" and not other.source.strip("-—")
            is_dash = is_dash and (
                other.source != "-" or other.end == runs[index + side + 1].offset
            )
            if left.end < right.offset and (other.kind == "name" or is_dash):
                quoted = f" {word.source}" if side < 0 else f"{word.source} "
                message = (
                    f'this space is either part of the text or layout; write "{quoted}" for the '
                    "first, or delete it for the second, or pass skip= to allow any whitespace"
                )
                table.report(message, left.end)
