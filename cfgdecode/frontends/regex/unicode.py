"""Character classes that come from Unicode's tables, each computed once and then shared.

They are derived from `re`, `regex` and `str` rather than stored, so they follow the running Python.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from cfgdecode import ir

Ranges = list[tuple[int, int]]

_PLANE = 0x10000
# Each class has no member from this code point on. Scanning fewer makes the first mask quicker.
_SHORTHAND_ENDS = {"d": 2 * _PLANE, "s": 0x3001, "w": 4 * _PLANE}
_CASED_END = 2 * _PLANE
# The only characters outside ASCII that are another case of one inside it.
_ASCII_LOOKALIKES = {"i": "\u0130\u0131", "k": "\u212a", "s": "\u017f"}


@cache
def shorthand(letter: str, ascii_only: bool) -> ir.Chars:
    r"""The class `\d`, `\s`, `\w`, `\D`, `\S` or `\W`, as `re` reads it."""
    if letter.isupper():
        return ir.chars(shorthand(letter.lower(), ascii_only).ranges, negated=True)
    text = code_points(0x80 if ascii_only else _SHORTHAND_ENDS[letter])
    runs = re.finditer(rf"\{letter}\{letter}*", text, re.ASCII if ascii_only else 0)
    return ir.Chars(tuple([(run.start(), run.end() - 1) for run in runs]))


@lru_cache(maxsize=256)
def property_class(name: str, negated: bool, ignore_case: bool) -> ir.Chars | None:
    r"""`\p{name}` as the `regex` package reads it, or None if there is no such property."""
    import regex

    if not re.fullmatch(r"\^?[\w =:&./-]+", name, re.ASCII):
        return None
    try:
        pattern = regex.compile(rf"\p{{{name}}}+", regex.IGNORECASE if ignore_case else 0)
    except (regex.error, ArithmeticError, ValueError):  # A numeric value, such as nv=inf.
        return None
    # Planes 4 to 16 are uniform except for the start of 14, so test one code point per stretch.
    stretches = np.arange(4, 17)[:, None] * _PLANE + [0, 0x1000, 0xFFFE]
    sparse = np.union1d(stretches, np.arange(14 * _PLANE, 14 * _PLANE + 0x1000))
    starts = np.concatenate([np.arange(4 * _PLANE), sparse, [ir.MAX_CODE_POINT + 1]])
    runs = pattern.finditer(_as_text(starts[:-1]))
    return ir.chars(
        [(int(starts[run.start()]), int(starts[run.end()]) - 1) for run in runs], negated
    )


@lru_cache(maxsize=4096)
def any_case(char: str, ascii_only: bool) -> ir.Chars | str:
    """What `char` matches when case is ignored: a class, or just itself."""
    cases = ir.chars(with_other_cases([(ord(char), ord(char))], ascii_only))
    return char if cases.ranges == ((ord(char), ord(char)),) else cases


def with_other_cases(ranges: Ranges, ascii_only: bool) -> Ranges:
    """`ranges` and every character that `re.IGNORECASE` equates with one in them."""
    if ascii_only or all(high < 0x80 for _, high in ranges):
        codes, groups = _ascii_cases(with_lookalikes=not ascii_only)
    else:
        codes, groups = _unicode_cases()
    others = {
        other
        for low, high in ir.chars(ranges).ranges
        for group in groups[bisect_left(codes, low) : bisect_right(codes, high)]
        for other in group
    }
    return ranges + [(ord(other), ord(other)) for other in others]


@cache
def _ascii_cases(with_lookalikes: bool) -> tuple[list[int], list[str]]:
    extra = _ASCII_LOOKALIKES if with_lookalikes else {}
    return _case_table(c + c.upper() + extra.get(c, "") for c in "abcdefghijklmnopqrstuvwxyz")


@cache
def _unicode_cases() -> tuple[list[int], list[str]]:
    text = code_points(_CASED_END)
    groups: dict[str, str] = {}
    for start in range(0, _CASED_END, 128):
        block = text[start : start + 128]
        if (block + "0").islower() or not (block + "a").islower():  # It has a cased letter.
            for char in block:
                # `re` compares simple lowercase, and joins those that share an uppercase.
                key = char.lower()[0].upper()
                groups[key] = groups.get(key, "") + char
    return _case_table(group for group in groups.values() if len(group) > 1)


def _case_table(groups: Iterable[str]) -> tuple[list[int], list[str]]:
    """Sorted code points, and for each the characters that equal it."""
    rows = sorted((ord(char), group) for group in groups for char in group)
    return [code for code, _ in rows], [group for _, group in rows]


def code_points(count: int) -> str:
    """A string of the first `count` code points, in order."""
    return _as_text(np.arange(count))


def _as_text(codes: np.ndarray[Any, Any]) -> str:
    # Viewing the array as one string avoids a codec, which would be slow on the surrogates.
    return str(codes.astype(np.uint32).view(f"U{len(codes)}")[0])
