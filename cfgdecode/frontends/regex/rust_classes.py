"""The characters that a class, an escape or a letter stands for in Rust's `regex` crate."""

from functools import lru_cache

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.common import limits
from cfgdecode.frontends.common.problems import Problem
from cfgdecode.frontends.regex import anchors, chars, unicode
from cfgdecode.frontends.regex.unicode import Ranges

_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
_TURKISH_I = [(0x130, 0x131)]  # To `re`, but not to Rust, these are cases of `i`.


def read_letter(char: str, flags: str) -> ir.Node:
    if "i" in flags and char.lower() != char.upper():
        return read_class(f"[{char}]", flags)
    return ir.Text(char)


@lru_cache(maxsize=512)
def read_class(source: str, flags: str) -> ir.Chars:
    if source == ".":
        return anchors.dot(chars.DOTALL if "s" in flags else 0)
    try:
        member, end = _member(source, 0, flags)
        if end == len(source):
            return ir.chars(_with_cases(_ranges(member), flags)) if type(member) is str else member  # type: ignore[return-value]
        cause = "it ends early"
    except Problem as problem:
        cause = problem.message
    except IndexError:
        cause = "it is never closed"
    raise GrammarError(f"{source[:80]} in the pattern cannot be read: {cause}")


def _member(source: str, at: int, flags: str) -> tuple[str | ir.Chars, int]:
    if at and (posix := chars.POSIX_CLASS.match(source, at)):
        return chars.posix_class(posix), posix.end()
    if source[at] == "[":
        return _bracketed(source, at + 1, flags)
    if source[at] != "\\":
        return source[at], at + 1
    letter = source[at + 1 : at + 2]
    if letter in ("s", "S") and "a" not in flags:
        spaces = [(0x2000, 0x200A), *((ord(char), ord(char)) for char in _SPACES)]
        return ir.chars(spaces, negated=letter == "S"), at + 2
    if letter in ("w", "W") and "a" not in flags:
        return unicode.property_class("Word", letter == "W", False) or "", at + 2
    return chars.read_escape(source, at, chars.ASCII if "a" in flags else 0)


def _bracketed(source: str, at: int, flags: str) -> tuple[ir.Chars, int]:
    """Unions of members, joined from the left by `&&`, `--` or `~~`."""
    negated = source[at] == "^"
    at = first = at + negated
    found: Ranges = []
    listed: Ranges = []
    operator = ""
    while True:
        if at > first and (source[at] == "]" or source[at : at + 2] in ("&&", "--", "~~")):
            limits.count_ranges(len(found) + len(listed))
            listed = _with_cases(listed, flags)
            if operator == "&&":
                listed = _without(found, _without(found, listed))
            elif operator:
                listed = _without(found, listed) + _without(listed, found) * (operator == "~~")
            if source[at] == "]":
                return ir.chars(listed, negated), at + 1
            found, listed, operator, at = listed, [], source[at : at + 2], at + 2
        elif "x" in flags and source[at].isspace():
            at += 1
        else:
            low, at = _member(source, at, flags)
            if isinstance(low, str) and source[at] == "-" and source[at + 1] not in "]-":
                is_plain = source[at + 1] != "\\"
                high, at = (source[at + 1], at + 2) if is_plain else _member(source, at + 1, flags)
                if not isinstance(high, str) or high < low:
                    raise Problem("a range must go up from one character to another")
                listed.append((ord(low), ord(high)))
            else:
                limits.count_ranges(len(ranges := _ranges(low)))
                listed += ranges


def _ranges(member: str | ir.Chars) -> Ranges:
    return [(ord(member), ord(member))] if isinstance(member, str) else list(member.ranges)


def _without(kept: Ranges, dropped: Ranges) -> Ranges:
    return list(ir.chars([*ir.chars(kept, negated=True).ranges, *dropped], negated=True).ranges)


def _with_cases(ranges: Ranges, flags: str) -> Ranges:
    if "i" not in flags:
        return ranges
    cased = unicode.with_other_cases(_without(ranges, _TURKISH_I), "a" in flags)
    return ranges + _without(cased, _TURKISH_I)
