"""Patterns as Pydantic reads them by default, with Rust's `regex` crate.

We read only the structure, and ask Pydantic's engine which characters each class holds. That way
set operations, POSIX classes, case folding and the version of Unicode are all the validator's own.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.regex import rust, unicode

_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]|\\[dDsSwWpPxuU]")


def read_rust_regex(pattern: str) -> ir.Node:
    return rust.read_rust_regex(pattern, rust_class, _literal)


def _literal(char: str, flags: str) -> ir.Node:
    cases = unicode.any_case(char, False) if "i" in flags else char
    if isinstance(cases, str):
        return ir.Text(char)
    is_same = _finder(rf"\x{{{ord(char):x}}}" if char.isascii() else char, flags)
    codes = (code for low, high in cases.ranges for code in range(low, high + 1))
    return ir.chars((code, code) for code in codes if is_same(chr(code)))


def _finder(source: str, flags: str) -> Callable[[str], bool]:
    head = flags.replace("a", "") + ("-u" if "a" in flags else "")
    try:
        schema = core_schema.str_schema(pattern=f"(?{head}:{source})")
        return SchemaValidator(schema).isinstance_python
    except SchemaError:
        raise GrammarError(f"{source!r} in the pattern cannot be read") from None


@lru_cache(maxsize=512)
def rust_class(source: str, flags: str) -> ir.Chars:
    """Halves each stretch of code points until all of it is in the class, or none is."""
    has_some, has_only = _finder(source, flags), _finder(rf"\A{source}*\z", flags)
    is_ascii = "i" not in flags and not _BEYOND_ASCII.search(source)
    # Outside ASCII, such a class has everything or nothing, so one character stands for the rest.
    end = 0x80 if is_ascii else ir.MAX_CODE_POINT
    text = unicode.code_points(end + 1)
    pending = [(0, end)] if is_ascii else [(0, 0xD7FF), (0xE000, 0x1FFFF), (0x20000, end)]
    ranges = []
    while pending:
        low, high = pending.pop()
        stretch = text[low : high + 1]
        if has_only(stretch):
            ranges.append((low, ir.MAX_CODE_POINT if high == end else high))
        elif has_some(stretch):
            middle = (low + high) // 2
            pending += [(low, middle), (middle + 1, high)]
    return ir.chars(ranges)
