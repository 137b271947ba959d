"""The structure of a pattern in the syntax of Rust's `regex` crate.

The caller says which characters a class or a letter stands for; `rust_classes` has one answer.
"""

import re
from collections.abc import Callable
from itertools import product

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.common import limits, nodes
from cfgdecode.frontends.common.problems import Problem
from cfgdecode.frontends.regex.anchors import line_anchor, lookbehind
from cfgdecode.frontends.regex.chars import MULTILINE

Reader = Callable[[str, str], ir.Node]  # Takes a piece of a pattern, and the flags that are on.

_TOKEN = re.compile(
    r"""(?P<flags>\(\?(?P<on>[a-zA-Z]*)(?:-(?P<off>[a-zA-Z]*))?(?P<scope>[:)]))
      | (?P<open>\((?:\?P?<\w[^>()]*>|(?P<unknown>\?))?)
      | (?P<repeat>[*+?]|\{\s*(?P<low>\d+)\s*(?:(?P<comma>,)\s*(?P<high>\d*)\s*)?\})\??
      | \\(?P<boundary>b\{(?:start|end)(?:-half)?\}|[bB<>])
      | (?P<escape>\\(?:[pPxuU]\{[^{}]*\}|[pP].|x..|u.{4}|U.{8}|.))
      | .""",
    re.VERBOSE | re.DOTALL,
)
_GAP = re.compile(r"(?:\s|#[^\n]*)*+")
_IN_CLASS = re.compile(r"\[\^?\]?|\\.|.", re.DOTALL)
# Whether a boundary holds, given whether there is a word character before it and after it.
_BOUNDARIES: dict[str, Callable[[bool, bool], bool]] = {
    "b": lambda before, after: before != after,
    "B": lambda before, after: before == after,
    **dict.fromkeys(("<", "b{start}"), lambda before, after: after and not before),
    **dict.fromkeys((">", "b{end}"), lambda before, after: before and not after),
    "b{start-half}": lambda before, after: not before,
    "b{end-half}": lambda before, after: not after,
}


def read_rust_regex(pattern: str, read_class: Reader, read_letter: Reader) -> ir.Node:
    limits.check_text(pattern, "regex")
    groups: list[tuple[str, list[ir.Node], list[ir.Node]]] = []
    branches: list[ir.Node] = []
    items: list[ir.Node] = []
    flags, position = "", 0  # The flags that are on, with "a" for the absence of Rust's "u".
    while True:
        if "x" in flags and (gap := _GAP.match(pattern, position)):
            position = gap.end()
        if not (token := _TOKEN.match(pattern, position)):
            if groups:
                raise GrammarError("a '(' in the pattern is never closed")
            return nodes.either([*branches, nodes.joined([*items])])
        source, position = token[0], token.end()
        if (
            token["unknown"]
            or (token["flags"] and set(source[2:-1]) - set("imsxuUR-"))
            or (source == ")" and not groups)
            or (token["repeat"] and not items)
            or source == "{"
        ):
            hint = "; Rust's regexes have no lookaround" if token["unknown"] else ""
            raise GrammarError(
                f"{source!r} at column {position} of the pattern cannot be read{hint}"
            )
        if token["flags"] or token["open"]:
            if token["scope"] != ")":
                groups.append((flags, branches, items))
                limits.check_nesting(len(groups))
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
            items.append(ir.Repeat(items.pop(), *_bounds(token)))
        elif token["boundary"]:
            items.append(_boundary(token["boundary"], read_class(r"\w", "a" * ("a" in flags))))
        elif source in ("^", "$", r"\A", r"\z"):
            items.append(_anchor(source, flags))
        elif source == "[":
            position = _class_end(pattern, token.start())
            items.append(read_class(pattern[token.start() : position], flags))
        elif source in (".", "\\") or (token["escape"] and source[1].isalnum()):
            items.append(read_class(source, flags))
        else:
            items.append(read_letter(source[-1], flags))


def _bounds(token: re.Match[str]) -> tuple[int, int | None]:
    if not token["low"]:
        return nodes.QUANTIFIERS[token[0][0]]
    try:
        return nodes.counts(token["low"], token["high" if token["comma"] else "low"], 0, 0)
    except Problem as problem:
        raise GrammarError(problem.message) from None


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


def _boundary(name: str, word: ir.Node) -> ir.Node:
    return ir.choice(
        ir.sequence([lookbehind(word, not before), ir.Lookahead(word, not after)])
        for before, after in product((True, False), repeat=2)
        if _BOUNDARIES[name](before, after)
    )
