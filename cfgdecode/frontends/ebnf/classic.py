"""Tokens of classic BNF, where terminals are written bare: `<sum> ::= <term> + ( <sum> )`.

Only `<names>` and `|` are always operators of the notation. Any other symbol is a terminal, unless
it stands where only an operator makes sense.
"""

import re

from cfgdecode.frontends.common.limits import check_nesting
from cfgdecode.frontends.common.rules import RuleTable
from cfgdecode.frontends.ebnf.dialect import ANGLE_NAME, DEFINES, RULE_NUMBER
from cfgdecode.frontends.ebnf.tokens import Token

_TOKEN = re.compile(
    rf"""^[ \t]*+(?:\#|//|;|--|```)(?![ \t]*\|).*+
      | \(\*\s[\s\S]*?(?:\*\)|\Z) | /\*\s[\s\S]*?(?:\*/|\Z)
      | ^[ \t]*+(?:(?:{RULE_NUMBER})[ \t]*+)?(?P<head>{ANGLE_NAME})\s*+(?P<defines>{DEFINES})
      | (?P<terminals>@terminals\b)
      | (?P<name>{ANGLE_NAME})
      | (?P<string>"(?:[^"\s]*+|[ ])"|'(?:[^'\s]*+|[ ])')
      | (?P<class>\[(?>(?:\w-\w)+)\w?\])
      | (?P<ellipsis>\.\.\.|…)
      | (?P<word>\w++)
      | (?P<symbol>\|(?!\|)|[()\[\]{{}}]|(?<=[>)\]}}])[*+?](?=[\s|)\]}}]|\Z))
      | (?P<bare>\|\||(?>(?:(?!{ANGLE_NAME})[^\w\s|()\[\]{{}}])+))""",
    re.VERBOSE | re.MULTILINE,
)
_OPENERS = {")": "(", "]": "[", "}": "{"}
_EMPTY_WORDS = ("ε", "ϵ", "λ", "epsilon")


def scan_classic(table: RuleTable) -> list[Token]:
    tokens: list[Token] = []
    for match in _TOKEN.finditer(table.text):
        if kind := match.lastgroup:
            source, offset = match[kind], match.start(kind)
            if kind == "defines":
                tokens.append(Token("name", match["head"], match.start("head")))
            elif kind == "word" and source not in table.given and source not in _EMPTY_WORDS:
                kind = "bare"
            tokens.append(Token(source if kind == "symbol" else kind, source, offset))
    notation = _notation_brackets(table, tokens)
    return [
        token._replace(kind="bare") if _is_terminal(tokens, index, notation) else token
        for index, token in enumerate(tokens)
    ]


def _is_terminal(tokens: list[Token], index: int, notation: set[int]) -> bool:
    kind = tokens[index].kind
    if kind in ("*", "+", "?"):
        return tokens[index - 1].kind != "name" and index - 1 not in notation
    return kind in ("(", ")", "[", "]", "{", "}") and index not in notation


def _notation_brackets(table: RuleTable, tokens: list[Token]) -> set[int]:
    """The indices of the brackets that group, rather than being terminals."""
    notation: set[int] = set()
    opened: list[int] = []
    has_bar: set[int] = set()
    for index, token in enumerate(tokens):
        if token.kind in ("(", "[", "{"):
            opened.append(index)
            check_nesting(len(opened))
        elif token.kind == "defines":
            opened.clear()
        elif token.kind == "|":
            has_bar.update(opened[-1:])
        elif opened and tokens[opened[-1]].kind == _OPENERS.get(token.kind):
            start = opened.pop()
            if start + 1 == index or "|" in (tokens[start + 1].kind, tokens[index - 1].kind):
                continue
            following = tokens[index + 1].kind if index + 1 < len(tokens) else ""
            if start in has_bar or following in ("*", "+", "?", "ellipsis"):
                notation |= {start, index}
            elif token.kind != ")":
                notation |= {start, index}
                meaning, suffix = ("an option", "?") if token.kind == "]" else ("a repetition", "*")
                message = (
                    f"these brackets are read as {meaning}; "
                    f"quote them if they are terminals, or write ( ... ){suffix} to be clear"
                )
                table.caution(message, tokens[start].offset)
    return notation
