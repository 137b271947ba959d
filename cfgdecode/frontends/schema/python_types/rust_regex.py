"""Patterns in the syntax of Rust's `regex` crate, which Pydantic uses by default.

Pydantic has compiled the pattern, so it is well formed. We read only its structure, and ask
Pydantic's engine which characters each class holds. That way set operations, POSIX classes, case
folding and the version of Unicode are all the validator's own.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import product

from pydantic_core import SchemaError, SchemaValidator, core_schema

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.common import limits, nodes
from cfgdecode.frontends.regex import unicode
from cfgdecode.frontends.regex.anchors import line_anchor, lookbehind
from cfgdecode.frontends.regex.chars import MULTILINE

_TOKEN = re.compile(
    r"""(?P<flags>\(\?(?P<on>[a-zA-Z]*)(?:-(?P<off>[a-zA-Z]*))?(?P<scope>[:)]))
      | (?P<open>\((?:\?P?<[^>]*>)?)
      | (?P<repeat>[*+?]|\{\s*(?P<low>\d+)\s*(?:(?P<comma>,)\s*(?P<high>\d*)\s*)?\})\??
      | \\(?P<boundary>b\{(?:start|end)(?:-half)?\}|[bB<>])
      | (?P<escape>\\(?:[pPxuU]\{[^}]*\}|[pP].|x..|u.{4}|U.{8}|.))
      | .""",
    re.VERBOSE | re.DOTALL,
)
_GAP = re.compile(r"(?:\s|#[^\n]*)*+")
_IN_CLASS = re.compile(r"\[\^?\]?|\\.|.", re.DOTALL)
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]|\\[dDsSwWpPxuU]")
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
# Whether a boundary holds, given whether there is a word character before it and after it.
_BOUNDARIES: dict[str, Callable[[bool, bool], bool]] = {
    "b": lambda before, after: before != after,
    "B": lambda before, after: before == after,
    **dict.fromkeys(("<", "b{start}"), lambda before, after: after and not before),
    **dict.fromkeys((">", "b{end}"), lambda before, after: before and not after),
    "b{start-half}": lambda before, after: not before,
    "b{end-half}": lambda before, after: not after,
}


def read_rust_regex(pattern: str) -> ir.Node:
    limits.check_text(pattern, "regex")
    groups: list[tuple[str, list[ir.Node], list[ir.Node]]] = []
    branches: list[ir.Node] = []
    items: list[ir.Node] = []
    flags, position = "", 0  # The flags that are on, with "a" for the absence of Rust's "u".
    while True:
        if "x" in flags and (gap := _GAP.match(pattern, position)):
            position = gap.end()
        if not (token := _TOKEN.match(pattern, position)):
            return nodes.either([*branches, nodes.joined([*items])])
        source, position = token[0], token.end()
        if token["flags"] or token["open"]:
            if token["scope"] != ")":
                groups.append((flags, branches, items))
                branches, items = [], []
            flags = _changed(flags, token["on"] or "", token["off"] or "")
        elif source in ")|":
            branches.append(nodes.joined([*items]))
            items = []
            if source == ")":
                body = nodes.either(branches)
                flags, branches, items = groups.pop()
                items.append(body)
        elif token["repeat"]:
            high = token["high"] if token["comma"] else token["low"]
            bounds = _REPEATS.get(source[0]) or (int(token["low"]), int(high) if high else None)
            items.append(ir.Repeat(items.pop(), *bounds))
        elif token["boundary"]:
            items.append(_boundary(token["boundary"], flags))
        elif source in ("^", "$", r"\A", r"\z"):
            items.append(_anchor(source, flags))
        elif source == "[":
            position = _class_end(pattern, token.start())
            items.append(rust_class(pattern[token.start() : position], flags))
        elif source == "{":
            raise GrammarError(f"the count at column {position} of the pattern cannot be read")
        elif source == "." or (token["escape"] and source[1].isalnum()):
            items.append(rust_class(source, flags))
        else:
            items.append(_literal(source[-1], flags))


def _changed(flags: str, on: str, off: str) -> str:
    now = set(flags) - set(off) | set(on)
    now = now - {"a"} if "u" in on else now | {"a"} if "u" in off else now
    return "".join(sorted(now - {"u", "U"}))


def _class_end(pattern: str, start: int) -> int:
    """Classes nest, as in `[a-z&&[^aeiou]]` and `[[:alpha:]]`."""
    depth = 0
    for token in _IN_CLASS.finditer(pattern, start):
        depth += -1 if token[0] == "]" else token[0][0] == "["
        if not depth:
            return token.end()
    raise GrammarError(f"the class at column {start + 1} of the pattern cannot be read")


def _anchor(source: str, flags: str) -> ir.Node:
    if "m" not in flags or len(source) > 1:
        return ir.TEXT_START if source in ("^", r"\A") else ir.TEXT_END
    if "R" in flags:
        raise GrammarError("the pattern's flags m and R cannot be enforced together")
    return line_anchor(source, MULTILINE)


def _boundary(name: str, flags: str) -> ir.Node:
    word = rust_class(r"\w", "a" if "a" in flags else "")
    return ir.choice(
        ir.sequence([lookbehind(word, not before), ir.Lookahead(word, not after)])
        for before, after in product((True, False), repeat=2)
        if _BOUNDARIES[name](before, after)
    )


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
