r"""EBNF strings and character classes, with each backslash read as its author meant it.

Standard EBNF has no escapes, so `"\"` is a backslash, yet people also write `"\n"` and `"\""`. We
choose the end of a string so that the quotes on its line pair up. A grammar is *verbatim* if it
uses a backslash as an ordinary character. Then only codes such as `\n` and `\x41` are escapes.
"""

import re

from cfgdecode import ir
from cfgdecode.frontends.common import nodes
from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.common.problems import Problem
from cfgdecode.frontends.ebnf.dialect import is_quoted_ranges
from cfgdecode.frontends.regex.chars import (
    ASCII,
    HEX,
    POSIX_CLASS,
    code_point,
    posix_class,
    read_escape,
)

_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", "v": "\v", "b": "\b", "0": "\0"}
_STRAIGHT_QUOTES = str.maketrans("“”„‘’", '"""\'\'')
_ESCAPE = rf"\\(?:(?P<code>x{HEX}{{2}}|u{HEX}{{4}}|U{HEX}{{8}}|u\{{{HEX}+\}})|(?P<char>.))"
_ESCAPES = re.compile(_ESCAPE)
_MEMBERS = re.compile(
    rf"#x(?P<hex>{HEX}+)|(?P<named>\\[pP]\{{[^}}]{{0,80}}\}})|(?P<dash>-|(?<=\w)[–−](?=\w))|{_ESCAPE}|[\s\S]"
)
# A string may consist of one real line break, which is what "\n" becomes in Python source.
_RAW = r"""(["'])\1{2,3}(?![\w"'])|"[^"\n]*+"|'[^'\n]*+'|`[^`\n]*+`|(["'])\r?\n\2"""
_CURLY = r"[“”„][^“”\n]*+[“”]|[‘’][^‘’\n]*+[‘’]"
_ESCAPED = r""""(?:[^"\\\n]++|\\.)*"|'(?:[^'\\\n]++|\\.)*'|[“”](?:[^“”\\\n]++|\\.)*[“”]"""
_RAW_STRING = re.compile(f"{_RAW}|{_CURLY}")
_ESCAPED_STRING = re.compile(_ESCAPED)
_BETWEEN_STRINGS = (
    r"""\(\*.*?(?:\*\)|$)|/\*.*?(?:\*/|$)|(?://|\# ).*|\[\^[^\]]*+|\[[^\s\[\]]*+\]|[^"'“”\\]"""
)
_RAW_LINE = re.compile(rf"""(?>(?:{_BETWEEN_STRINGS}|"[^"]*+"|'[^']*+'|{_CURLY})*)""")
_ESCAPED_LINE = re.compile(rf"(?>(?:{_BETWEEN_STRINGS}|{_ESCAPED})*)")
_VERBATIM = re.compile(r"\\(?:$|[bfv][a-z]|(?![nrtux])[a-z]{2})")
# `\]` closes the class unless another `]` follows soon. Allowing only two `[` keeps this linear.
_MEMBER = r"(?>(?:[^\[\]\\\n]++|\\[^\]\n]|\\\](?=(?>(?:[^\s\[\]\\]|\\.| (?=[\]\\])){0,200})\]))*)"
_INSIDE = rf"{_MEMBER}(?:\[{_MEMBER}){{0,2}}"
BRACKETS = re.compile(rf"\[({_INSIDE}\\?|\^[^\]]{{1,12}}|\s{{1,6}})\]|(?P<unclosed>\[{_INSIDE})")
POSIX_BRACKETS = re.compile(
    rf"\[[^\[\]\n]{{0,50}}+(?:{POSIX_CLASS.pattern}[^\[\]\n]{{0,50}}+){{1,14}}+\]"
)


class StringFinder:
    """Finds where the strings of a text end. Call `end_of` for the strings from left to right."""

    def __init__(self, text: str, work: Work) -> None:
        self._text, self._work = text, work
        self._line_end = -1
        # For each kind of quote, whether a backslash escapes it on this line, or None if unclear.
        self._line_escapes: dict[str, bool | None] = {}

    def end_of(self, start: int) -> int | None:
        raw = _RAW_STRING.match(self._text, start)
        if not raw or not _ends_in_backslash(raw[0][1:-1]):
            return raw.end() if raw else None
        text, quote = self._text, self._text[start]
        if start > self._line_end:
            self._line_end = end if (end := text.find("\n", start)) >= 0 else len(text)
            self._line_escapes = {}
        if self._line_escapes.get(quote) is False:
            return raw.end()
        if not (escaped := _ESCAPED_STRING.match(text, start)):
            self._line_escapes[quote] = False
            return raw.end()
        self._work.spend(len(escaped[0]) / 8, "finding where strings end")
        if quote not in self._line_escapes:
            fits_raw = bool(_RAW_LINE.fullmatch(text, raw.end(), self._line_end))
            fits_escaped = bool(_ESCAPED_LINE.fullmatch(text, escaped.end(), self._line_end))
            self._line_escapes[quote] = None if fits_raw == fits_escaped else fits_escaped
        escapes = self._line_escapes[quote]
        if escapes is None:
            is_followed_by_text = not re.match(r"[\s,|;)\]}]", text[raw.end()])
            escapes = is_followed_by_text or escaped.end() == raw.end() + 2
        return escaped.end() if escapes else raw.end()


def is_verbatim(strings: list[str], classes: list[str]) -> bool:
    """Whether a grammar with these literals uses a backslash as an ordinary character."""
    strings = [source for source in strings if "\\" in source and source[0] != "`"]
    if any("\\" + source[-1] in source[1:-1] for source in strings):
        return False
    return any(_VERBATIM.search(source[1:-1].replace("\\\\", "")) for source in strings) or any(
        _ends_in_backslash(source[1:-1]) for source in classes
    )


def read_string(source: str, verbatim: bool) -> str:
    """A string's text. Here and in `read_class`, a `Problem`'s offset is relative to `source`."""
    if source[0] not in "\"'`":
        source = source.translate(_STRAIGHT_QUOTES)
    if source in ('""""', "''''"):
        return source[0]
    if "\\" not in source or source[0] == "`":
        return source[1:-1]

    def meaning(escape: re.Match[str]) -> str:
        escapes_itself = not verbatim and escape["char"] in ("\\", '"', "'")
        return escape["char"] if escapes_itself else _unescape(escape, verbatim) or escape[0]

    return _ESCAPES.sub(meaning, source[:-1])[1:]


def read_class(source: str, verbatim: bool, work: Work) -> ir.Chars:
    if is_quoted_ranges(source[1:-1]):
        parts = re.finditer(r"""(["'])(.)\1|-""", source)
        return _checked_class([part[2] for part in parts], False, source)
    negated = source[1] == "^" and len(source) > 3
    members: list[str | ir.Chars | None] = []
    position, end = 1 + negated, len(source) - 1
    while member := _MEMBERS.match(source, position, end):
        start, position = member.span()
        char = member["char"]
        if posix := POSIX_CLASS.match(source, start, end):
            members.append(posix_class(posix))
            position = posix.end()
        elif member["hex"]:
            members.append(code_point(member["hex"], start, position - start))
        elif member["dash"]:
            members.append(None)
        elif member["named"] or (char and char in "dswDSW" and not verbatim):
            members.append(named := read_escape(source, start, ASCII)[0])
            work.spend(len(named.ranges) if isinstance(named, ir.Chars) else 1, "reading classes")
        elif len(member[0]) == 1:
            members.append(member[0])
        elif meaning := _unescape(member, verbatim):
            members.append(meaning)
        elif char in "\\[]" or not (verbatim or char.isalnum() or source.startswith("\\#x", start)):
            members.append(char)
        else:
            members.append("\\")
            position = start + 1
    return _checked_class(members, negated, source)


def _checked_class(members: list[str | ir.Chars | None], negated: bool, source: str) -> ir.Chars:
    ranges = nodes.listed_ranges(members)
    if any(low > high for low, high in ranges):
        raise Problem("a range here runs backwards; put a plain hyphen last", 0, len(source))
    return ir.chars(ranges, negated)


def _unescape(escape: re.Match[str], verbatim: bool) -> str | None:
    if escape["code"]:
        return code_point(escape["code"][1:].strip("{}"), escape.start(), len(escape[0]))
    starts_word = escape.string[escape.end() : escape.end() + 1].isalnum()
    if starts_word and (verbatim or escape["char"] not in "nrt"):
        return None
    return _CONTROLS.get(escape["char"])


def _ends_in_backslash(inside: str) -> bool:
    return (len(inside) - len(inside.rstrip("\\"))) % 2 == 1
