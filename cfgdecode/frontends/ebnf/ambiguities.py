"""Refuses marks that the author may have meant in two ways. Each error shows both.

In textbooks, a grammar that quotes its words often leaves `+`, `(` or `,` bare. Nothing here
changes a reading: the dialect only decides whether a mark is doubtful enough to ask about.
"""

import re

from cfgdecode import ir
from cfgdecode.frontends.common.rules import RuleTable
from cfgdecode.frontends.ebnf.dialect import ANGLE_NAME, Dialect, plain_name
from cfgdecode.frontends.ebnf.nonempty import is_empty
from cfgdecode.frontends.ebnf.tokens import OPERANDS, Token

_NAMES = ("name", "word")
_SUFFIXES = ("*", "+", "?", "count", "ellipsis")
_ENDS_ALTERNATIVE = ("defines", "|", "")
_COMMENTED_OPERANDS = re.compile(
    rf"""[ \t]*+(\#|//|--)(?:[ \t]*+(?:{ANGLE_NAME}|"[^"\n]*+"|'[^'\n]*+'))++[ \t]*+(?:\||$)""",
    re.MULTILINE,
)


class Ambiguities:
    def __init__(self, table: RuleTable, dialect: Dialect, tokens: list[Token]) -> None:
        self._table, self._dialect = table, dialect
        self._has_bars = any(token.source == "|" for token in tokens)
        self._exceptions: list[tuple[Token, Token, Token]] = []

    def check_rule(self, name: str, defines: Token, body: list[Token], is_terminated: bool) -> None:
        tokens = [defines, *body, *[Token("", "", -1)] * 2]
        opened: list[int] = []
        groups: set[int] = set()  # The brackets that have an operator directly inside.
        for index, token in enumerate(tokens[:-2]):
            if token.kind in ("(", "[", "{"):
                opened.append(index)
            elif token.kind in (")", "]", "}") and opened:
                if (start := opened.pop()) not in groups and tokens[start].kind == "(":
                    self._check_group(name, tokens, start, index)
            elif token.kind in ("*", "+", "?"):
                self._check_suffix(*tokens[index - 1 : index + 3])
            elif token.kind in ("|", "-", ",", ".", "$"):
                self._check_mark(tokens[index - 1], token, tokens[index + 1], is_terminated)
            if token.kind in ("|", "-", "&", "ellipsis"):
                groups.update(opened[-1:])
            if self._dialect.has_angle_names and (
                comment := _COMMENTED_OPERANDS.match(self._table.text, token.end)
            ):
                mark = Token("", comment[1], comment.start(1))
                self._ask(mark, "a comment", "write (* ... *)")

    def check_exceptions(self) -> None:
        """Once the rules are complete: `<year> - <month>` leaves nothing out, so it is a dash."""
        for before, minus, after in self._exceptions:
            keep, drop = (self._table.rules.get(plain_name(t.source)) for t in (before, after))
            if (
                keep
                and drop
                and (
                    is_empty(ir.Intersection((keep, drop)), self._table.work)
                    or is_empty(ir.Difference(keep, drop), self._table.work)
                )
            ):
                self._ask(minus, "an exception that leaves out nothing or everything", "delete it")

    def _ask(self, mark: Token, meaning: str, edit: str) -> None:
        message = (
            f"this {mark.source!r} is either a terminal or {meaning}; "
            f"quote it for the first, or {edit} for the second"
        )
        self._table.report(message, mark.offset, len(mark.source))

    def _check_suffix(self, before: Token, suffix: Token, after: Token, next_after: Token) -> None:
        if before.kind in ("number", ",", "|", "(", "[", "{", "defines"):
            return  # It is ISO's `3 * x`, or an error in any reading.
        gap_before, gap_after = before.end < suffix.offset, suffix.end < after.offset
        item = before.source if before.kind in OPERANDS else "(...)"
        if suffix.kind == "*" and after.kind == "number" and next_after.kind != "*":
            if gap_before or not gap_after:
                count = after.source[:20]
                message = (
                    f"this is either {count} times {item}, or any number of them and then {count}; "
                    f'write {item}{{{count}}} for the first, or {item}* "{count}" for the second'
                )
                self._table.report(message, suffix.offset, after.end - suffix.offset)
        elif after.kind not in OPERANDS and after.kind not in ("(", "["):
            if after.kind == suffix.kind and self._dialect.has_angle_names:
                self._ask(suffix, "a repeat", "write it once")
        elif suffix.kind == "*" and gap_before and not gap_after:
            message = (
                "this '*' repeats either what follows it, as in ABNF, or what comes before it; "
                f"call Grammar.from_abnf for the first, or write {item}* and a space for the second"
            )
            self._table.report(message, suffix.offset)
        elif gap_before or not gap_after:
            is_infix = before.kind in _NAMES and after.kind in _NAMES and suffix.kind != "?"
            is_bare = (gap_after or self._dialect.may_omit_quotes) and suffix.kind != "?"
            if is_infix or (gap_before and (is_bare or self._dialect.has_angle_names)):
                self._ask(suffix, f"a repeat of {item}", f"write {item}{suffix.kind} and a space")

    def _check_mark(self, before: Token, mark: Token, after: Token, is_terminated: bool) -> None:
        has_angles = self._dialect.has_angle_names
        is_between_names = before.kind in _NAMES and after.kind in _NAMES
        if mark.source in ("/", "!"):
            is_lone = before.kind in _ENDS_ALTERNATIVE or after.kind in _ENDS_ALTERNATIVE
            if self._has_bars and (is_lone or is_between_names or has_angles):
                self._ask(mark, "a choice", "write |")
        elif mark.kind == ",":
            if has_angles and not is_terminated and (is_between_names or before.end < mark.offset):
                self._ask(mark, "a separator of items", "delete it")
        elif mark.kind == "$":
            if after.kind in OPERANDS:
                self._ask(mark, "the end of the text", "write EOF")
        elif mark.kind == ".":
            is_alone = before.kind in _ENDS_ALTERNATIVE and after.kind in _ENDS_ALTERNATIVE
            is_doubtful = has_angles and not is_alone and after.kind not in (*_SUFFIXES, "-")
            if is_doubtful or (is_between_names and self._dialect.may_omit_quotes):
                self._ask(mark, "any character", "write ? any character ?")
        elif mark.kind == "-" and is_between_names and self._dialect.may_omit_quotes:
            self._exceptions.append((before, mark, after))

    def _check_group(self, name: str, tokens: list[Token], start: int, end: int) -> None:
        """Parentheses that group nothing that needs it are likely to be terminals."""
        before, after = tokens[start - 1], tokens[end + 1]
        if after.kind in (*_SUFFIXES, "-") or before.kind in ("-", "~", "&"):
            return
        if before.kind == "*" and tokens[start - 2].kind == "number":
            return
        inside = tokens[start + 1 : min(end, start + 20)]
        is_whole = before.kind in (*_ENDS_ALTERNATIVE, "(") and after.kind in (
            *_ENDS_ALTERNATIVE,
            ")",
        )
        is_one_name = len(inside) == 1 and inside[0].kind in _NAMES
        recurs = any(t.kind in _NAMES and plain_name(t.source) == name for t in inside)
        if is_whole and not is_one_name:
            # People do bracket whole alternatives for clarity, but rarely recursive ones.
            has_string = any(token.kind == "string" for token in inside)
            if not recurs and (has_string or not self._dialect.has_angle_names):
                return
        # `("x" b)` is a phrase, whereas `("x")` and `("x" "," b)` may be the arguments of a call.
        is_phrase = len(inside) > 1 and inside[0].kind == "string" and not recurs
        if is_phrase and all(token.source[1:-1] != "," for token in inside):
            return
        if is_one_name or self._dialect.may_omit_quotes:
            message = (
                "these parentheses are either terminals or a group that changes nothing; "
                "quote them for the first, or delete them for the second"
            )
            self._table.report(message, tokens[start].offset)
