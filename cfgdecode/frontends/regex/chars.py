"""The parts of a regex that stand for one character: escapes and bracketed classes."""

import re
import unicodedata
from functools import cache, lru_cache

from cfgdecode import ir
from cfgdecode.frontends.common import limits
from cfgdecode.frontends.common.problems import Problem
from cfgdecode.frontends.regex import unicode

# The flags are plain ints, because arithmetic on `re.RegexFlag` takes a microsecond.
IGNORECASE, LOCALE, MULTILINE, DOTALL, UNICODE, VERBOSE, ASCII = 2, 4, 8, 16, 32, 64, 256
ECMA, NO_POSIX, XGRAMMAR = 1 << 30, 1 << 29, 1 << 28

_CONTROLS = {"f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "b": "\b"}
_ECMA_SPACES = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"
HEX = "[0-9a-fA-F]"
_ECMA_CODE = re.compile(rf"x({HEX}{{2}})|u({HEX}{{4}})|[xu]\{{({HEX}+)\}}")
_PYTHON_CODE = re.compile(rf"{_ECMA_CODE.pattern}|U({HEX}{{8}})")
_SURROGATE_PAIR = re.compile(rf"u([dD][89abAB]{HEX}{{2}})\\u([dD][c-fC-F]{HEX}{{2}})")
_OCTAL = re.compile(r"0[0-7]{0,2}|[0-7]{3}")
_OCTAL_IN_CLASS = re.compile(r"[0-7]{1,3}")
_ARGUMENT = re.compile(r"\{([^}]*)\}|([A-Z])")
POSIX_CLASS = re.compile(r"\[:(\^?)([a-z]{4,6}):\]")
_MEMBERS = rf"(?>(?:[^\[\]\\]++|\\.|{POSIX_CLASS.pattern}|\[)*)\]"
_PYTHON_CLASS = re.compile(rf"\[\^?+\]?+{_MEMBERS}", re.DOTALL)
_PLAIN_CLASS = re.compile(r"\[\^?+\]?+(?:[^\]\\]++|\\.)*\]", re.DOTALL)
_ECMA_CLASS = re.compile(rf"\[{_MEMBERS}", re.DOTALL)
# As in RE2, PCRE and Rust, these hold only ASCII. Each pair of characters is a range.
_POSIX_RANGES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}


def read_escape(
    pattern: str, start: int, flags: int, in_class: bool = False
) -> tuple[str | ir.Chars, int]:
    """The character or class that the backslash at `start` stands for, and where it ends."""
    letter, end = pattern[start + 1 : start + 2], start + 2
    if not letter:
        raise Problem("the pattern ends in a lone backslash", start)
    if not (letter.isascii() and letter.isalnum()):
        return letter, end
    if letter in "dswDSW":
        if flags & ECMA and letter in "sS":
            return _ecma_space(negated=letter == "S"), end
        return unicode.shorthand(letter, bool(flags & (ASCII | ECMA))), end
    if letter in _CONTROLS:
        return _CONTROLS[letter], end
    if letter.isdigit():
        return _read_octal(pattern, start, in_class)
    if letter in "pP" and (argument := _ARGUMENT.match(pattern, end)):
        name = argument[1] or argument[2] or ""
        if members := unicode.property_class(name, letter == "P", bool(flags & IGNORECASE)):
            return members, argument.end()
        raise Problem(f"unknown Unicode property {name[:80]!r}", start, argument.end() - start)
    if letter == "k" and pattern.startswith("<", end):
        raise back_reference(start)
    if flags & ECMA and (pair := _SURROGATE_PAIR.match(pattern, start + 1)):
        return bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be"), pair.end()
    if flags & XGRAMMAR and letter in "aeNU":
        if letter == "e":
            return "\x1b", end
        flags = 0  # To ECMA-262 these are plain letters, which nobody means.
    if code := (_ECMA_CODE if flags & ECMA else _PYTHON_CODE).match(pattern, start + 1):
        return code_point(code[code.lastindex or 0], start, code.end() - start), code.end()
    return (_read_ecma_letter if flags & ECMA else _read_python_letter)(pattern, start)


def code_point(hex_digits: str, offset: int, width: int) -> str:
    code = int(hex_digits, 16)
    if code > ir.MAX_CODE_POINT:
        raise Problem("this is past the last code point, U+10FFFF", offset, width)
    return chr(code)


def read_class(pattern: str, start: int, flags: int) -> tuple[ir.Chars, int]:
    """The class whose `[` is at `start`, and where it ends."""
    syntax = _ECMA_CLASS if flags & ECMA else _PLAIN_CLASS if flags & NO_POSIX else _PYTHON_CLASS
    source = syntax.match(pattern, start)
    if not source:
        raise Problem("this character class has no closing ']'", start)
    try:
        return _class_of(source[0], flags), source.end()
    except Problem as problem:
        raise problem.shifted(start) from None


@lru_cache(maxsize=512)
def _class_of(source: str, flags: int) -> ir.Chars:
    negated = source[1] == "^"
    position, end = 1 + negated, len(source) - 1
    listed: unicode.Ranges = []
    named: dict[int, ir.Chars] = {}

    def member(at: int) -> tuple[str | ir.Chars, int]:
        if source[at] == "\\":
            return read_escape(source, at, flags, in_class=True)
        if not flags & NO_POSIX and (posix := POSIX_CLASS.match(source, at)):
            return posix_class(posix, flags), posix.end()
        return source[at], at + 1

    while position < end:
        start = position
        low, position = member(position)
        parts = [low]
        if source[position] == "-" and position + 1 < end:
            high, position = member(position + 1)
            if isinstance(low, str) and isinstance(high, str):
                if low > high:
                    raise Problem("this range runs backwards", start, position - start)
                listed.append((ord(low), ord(high)))
                continue
            if not flags & ECMA:
                message = r"a range cannot start or end with a class; write \- for a hyphen"
                raise Problem(message, start, position - start)
            parts += ["-", high]
        for part in parts:
            if isinstance(part, str):
                listed.append((ord(part), ord(part)))
            else:
                named[id(part)] = part
    if flags & IGNORECASE:
        listed = unicode.with_other_cases(listed, bool(flags & ASCII))
    for members in named.values():
        listed += members.ranges
    limits.count_ranges(len(listed))
    return ir.chars(listed, negated)


def posix_class(source: re.Match[str], flags: int = 0) -> ir.Chars:
    """The class for a match of `POSIX_CLASS`, such as `[:alpha:]` or `[:^digit:]`."""
    if source[2] not in _POSIX_RANGES:
        message = f"unknown POSIX class; there are {', '.join(_POSIX_RANGES)}"
        raise Problem(message, source.start(), len(source[0]))
    codes = _POSIX_RANGES[source[2]].encode()
    ranges = list(zip(codes[::2], codes[1::2], strict=True))
    if flags & IGNORECASE:
        ranges = unicode.with_other_cases(ranges, bool(flags & ASCII))
    return ir.chars(ranges, negated=bool(source[1]))


def _read_octal(pattern: str, start: int, in_class: bool) -> tuple[str, int]:
    digits = (_OCTAL_IN_CLASS if in_class else _OCTAL).match(pattern, start + 1)
    if not digits:
        not_octal = Problem("this is not an octal escape", start, 2)
        raise not_octal if in_class else back_reference(start)
    if int(digits[0], 8) > 0o377:
        raise Problem(r"an octal escape goes up to \377", start, 4)
    return chr(int(digits[0], 8)), digits.end()


def back_reference(offset: int) -> Problem:
    message = "a back-reference cannot be enforced: no grammar can repeat what a group matched"
    return Problem(message, offset, 2)


def _read_python_letter(pattern: str, start: int) -> tuple[str, int]:
    letter = pattern[start + 1]
    if letter == "a":
        return "\a", start + 2
    if letter == "N" and (name := _ARGUMENT.match(pattern, start + 2)) and name[1]:
        try:
            return chr(ord(unicodedata.lookup(name[1]))), name.end()
        except (KeyError, TypeError, ValueError):  # Some names stand for several characters.
            message = f"no character is named {name[1][:80]!r}"
            raise Problem(message, start, name.end() - start) from None
    form = {"x": "HH", "u": "HHHH", "U": "HHHHHHHH", "N": "{name}", "p": "{name}", "P": "{name}"}
    hint = f"; its form is \\{letter}{form[letter]}" if letter in form else ""
    raise Problem(f"bad escape \\{letter}{hint}", start, 2)


def _read_ecma_letter(pattern: str, start: int) -> tuple[str, int]:
    letter, following = pattern[start + 1], pattern[start + 2 : start + 3]
    if letter == "c" and following.isascii() and following.isalpha():
        return chr(ord(following) % 32), start + 3
    if letter == "c":
        return "\\", start + 1
    return letter, start + 2


@cache
def _ecma_space(negated: bool) -> ir.Chars:
    return ir.chars([(0x2000, 0x200A), *((ord(c), ord(c)) for c in _ECMA_SPACES)], negated)
