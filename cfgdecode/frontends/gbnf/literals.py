"""GBNF's strings, character classes and tokens. A `Problem`'s offset is relative to the source."""

import re
from functools import lru_cache

from cfgdecode import ir
from cfgdecode.frontends.common import nodes
from cfgdecode.frontends.common.problems import Problem
from cfgdecode.frontends.composition import text_without
from cfgdecode.frontends.regex.chars import HEX, code_point
from cfgdecode.frontends.regex.unicode import shorthand

STRING = r'"(?:[^"\\]++|\\[\s\S])*"'
CLASS = r"\[(?:[^\]\\]++|\\[\s\S])*\]"
TOKEN_NAME = r"<[^<>\n]++>"

# The key says whether `\x` takes every hex digit after it, as in XGrammar, or only two.
_ESCAPES = {
    long_codes: re.compile(rf"\\(?:x{HEX}{count}|u{HEX}{{4}}|U{HEX}{{8}}|[\s\S])")
    for long_codes, count in [(False, "{2}"), (True, "++")]
}
_MEMBERS = {key: re.compile(rf"{escape.pattern}|[\s\S]") for key, escape in _ESCAPES.items()}
_CONTROLS = dict(zip("nrtabfve0", "\n\r\t\a\b\f\v\x1b\0", strict=True))
_ID_RANGE = re.compile(r" *([0-9]{1,9})(?: *- *([0-9]{1,9}))? *")


def read_string(source: str, long_codes: bool) -> str:
    return (_ESCAPES[long_codes].sub(_unescape, source) if "\\" in source else source)[1:-1]


@lru_cache(maxsize=512)
def read_class(source: str, long_codes: bool) -> tuple[ir.Chars, bool]:
    """The class, and whether one of its ranges runs backwards."""
    negated = source[1] == "^"
    members = _MEMBERS[long_codes].finditer(source, 1 + negated, len(source) - 1)
    ranges = nodes.listed_ranges([_member(each) for each in members])
    forwards = [(low, high) for low, high in ranges if low <= high]
    return ir.chars(forwards, negated), len(forwards) < len(ranges)


def _member(member: re.Match[str]) -> str | ir.Chars | None:
    if member[0][0] == "\\" and member[0][1] in "dswDSW":
        return shorthand(member[0][1], True)
    return None if member[0] == "-" else _unescape(member)


def _unescape(escape: re.Match[str]) -> str:
    source = escape[0]
    if len(source) > 2:
        return code_point(source[2:], escape.start(), len(source))
    char = source[-1]
    if len(source) == 2 and char.isalnum() and char not in _CONTROLS:
        hint = rf"write [{source}] for the class" if char in "dswDSW" else r"a backslash is \\"
        raise Problem(f"unknown escape {source}; {hint}", escape.start(), 2)
    return _CONTROLS.get(char, char) if len(source) == 2 else char


def read_token(source: str) -> ir.Tokens:
    """Read `<name>`, `<[1,5-9]>`, `<[^7]>` or `<[*]>`. A leading `!` negates each of them."""
    negated = source[0] == "!"
    name = source[negated:]
    if not name.startswith("<["):
        return ir.Tokens((name,), negated=negated)
    if name == "<[*]>":
        return ir.Tokens((), negated=not negated)
    ids = []
    for part in name[2:-2].removeprefix("^").split(","):
        bounds = _ID_RANGE.fullmatch(part) if name.endswith("]>") else None
        if not bounds or int(bounds[1]) > int(bounds[2] or bounds[1]):
            raise Problem("token ids are written <[123]> or <[1,5-9]>", 0, len(source))
        ids.append(range(int(bounds[1]), int(bounds[2] or bounds[1]) + 1))
    return ir.Tokens(tuple(ids), negated=negated != (name[2] == "^"))


def text_up_to(name: str, at_least_one: bool) -> ir.Node:
    """`!<name>*` or `!<name>+`. As text, it stays valid UTF-8 and needs no vocabulary."""
    return ir.Intersection((ir.Repeat(ir.ANY_CHAR, int(at_least_one)), text_without(name)))
