"""Parses a regex in one pass, with a stack of the open groups.

Alternatives and lazy repeats keep `re`'s order of priority, so the result can be used inside
both `ir.FullMatch` and `ir.FirstMatch`.
"""

import re

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.common import limits, nodes
from cfgdecode.frontends.common.problems import Problem, grammar_error
from cfgdecode.frontends.regex import anchors, chars, unicode
from cfgdecode.frontends.regex.chars import ASCII, ECMA, IGNORECASE, LOCALE, UNICODE, VERBOSE
from cfgdecode.ir.lengths import length_bounds

_FLAGS = {letter: re.RegexFlag[letter.upper()].value for letter in "imsxau"}
_CHARSETS = ASCII | UNICODE
_LITERALS = re.compile(r".[^\\\[()|*+?{.^$]*", re.DOTALL)
_VERBOSE_LITERALS = re.compile(r".[^\\\[()|*+?{.^$#\s]*", re.DOTALL)
_VERBOSE_GAP = re.compile(r"(?>(?:[ \t\n\r\v\f]++|#(?>(?:[^\n\\]++|\\.)*))+)", re.DOTALL)
_PYTHON_COUNT = re.compile(r"\{(?!\})([0-9]*+)(?:,([0-9]*+))?\}")
_ECMA_COUNT = re.compile(r"\{([0-9]++)(?:,([0-9]*+))?\}")
_EXTENSION = re.compile(
    r"""\(\?(?:
        (?P<kind>[:=!>]|<[=!])
      | P?<(?P<name>[^>]*+)>
      | (?P<comment>\#(?:[^)\\]++|\\.)*\))
      | (?P<on>[a-zA-Z]*+)(?:-(?P<off>[a-zA-Z]++))?(?P<scope>[:)])
    )""",
    re.VERBOSE | re.DOTALL,
)

# The kinds of the last item read, which decide whether a quantifier may follow it.
_NOTHING, _ATOM, _REPEAT = range(3)


def read_regex(
    pattern: str | re.Pattern[str], flags: int = 0, ecma: bool = False, captures: bool = False
) -> ir.Node:
    """The pattern of a regex. The caller wraps it in `ir.FullMatch` or `ir.FirstMatch`."""
    if not isinstance(flags, int):
        raise GrammarError(f"regex flags must be like re.IGNORECASE | re.DOTALL, not {flags!r}")
    if isinstance(pattern, re.Pattern):  # `re` has given it its meaning already.
        flags, pattern = flags | pattern.flags | chars.NO_POSIX, pattern.pattern
    limits.check_text(pattern, "regex")
    try:
        with limits.counting_classes():
            return parse_regex(pattern, int(flags) & ~ECMA | (ECMA if ecma else 0), captures)
    except Problem as problem:
        problem.message = f"in the regex, {problem.message}"
        raise grammar_error(pattern, [problem]) from None


def parse_regex(pattern: str, flags: int, captures: bool = False) -> ir.Node:
    """Like `read_regex`, but raises `Problem`, so the caller can place it in a larger text."""
    _check_flags(flags, None)
    groups: list[tuple[str, int, int, list[ir.Node], list[ir.Node | str]]] = []
    branches: list[ir.Node] = []
    items: list[ir.Node | str] = []
    names: set[str] = set()
    last = _NOTHING
    position, end = 0, len(pattern)
    while position < end:
        start = position
        char = pattern[start]
        position += 1
        item: ir.Node | str
        if char == "[":
            item, position = chars.read_class(pattern, start, flags)
        elif char == "\\":
            if anchor := anchors.escaped_anchor(pattern[position : position + 1], flags):
                items.append(anchor)
                last, position = _NOTHING, position + 1
                continue
            item, position = chars.read_escape(pattern, start, flags)
        elif char in "*+?{" and (quantifier := _read_quantifier(pattern, start, flags)):
            low, high, mode, position = quantifier
            if last != _ATOM:
                cause = "nothing to repeat" if last == _NOTHING else "a repeat before it already"
                raise Problem(f"this quantifier has {cause}", start, position - start)
            _repeat_last(items, low, high, mode)
            last = _REPEAT
            continue
        elif char == "(":
            kind, inner_flags = ":", flags
            if pattern.startswith("?", position):
                kind, inner_flags, position = _read_extension(pattern, start, flags, names)
            if kind == "flags":
                if not flags & ECMA and (groups or branches or items):
                    message = "flags for the whole pattern must come first; or write (?i:...)"
                    raise Problem(message, start, position - start)
                flags = inner_flags
            elif kind != "comment":
                groups.append((kind, start, flags, branches, items))
                limits.check_nesting(len(groups))
                flags, branches, items, last = inner_flags, [], [], _NOTHING
            continue
        elif char == ")":
            if not groups:
                raise Problem("this ')' closes nothing", start)
            branches.append(nodes.joined(items))
            body = nodes.either(branches)
            kind, start, flags, branches, items = groups.pop()
            if kind[0] == "P":
                item = nodes.marked(body, "group", kind[1:]) if captures else body
            else:
                item = body if kind == ":" else _wrap_group(kind, body, flags, start)
        elif char == "|":
            branches.append(nodes.joined(items))
            items, last = [], _NOTHING
            continue
        elif char == ".":
            item = anchors.dot(flags)
        elif char in "^$":
            items.append(anchors.line_anchor(char, flags))
            last = _NOTHING
            continue
        elif flags & VERBOSE and (gap := _VERBOSE_GAP.match(pattern, start)):
            position = gap.end()
            continue
        else:
            run = (_VERBOSE_LITERALS if flags & VERBOSE else _LITERALS).match(pattern, start)
            assert run
            item, position = run[0], run.end()
        if flags & IGNORECASE and isinstance(item, str):
            items += [unicode.any_case(letter, bool(flags & ASCII)) for letter in item]
        else:
            items.append(item)
        last = _ATOM
    if groups:
        raise Problem("this '(' is never closed", groups[-1][1])
    branches.append(nodes.joined(items))
    return nodes.either(branches)


def _read_quantifier(
    pattern: str, start: int, flags: int
) -> tuple[int, int | None, str, int] | None:
    """The bounds, the mode (`?` lazy, `+` possessive) and the end, or None for a literal `{`."""
    high: int | None
    syntax = _ECMA_COUNT if flags & (ECMA | chars.XGRAMMAR) == ECMA else _PYTHON_COUNT
    if pattern[start] != "{":
        (low, high), end = nodes.QUANTIFIERS[pattern[start]], start + 1
    elif count := syntax.match(pattern, start):
        end = count.end()
        upper = count[1] if count[2] is None else count[2]
        low, high = nodes.counts(count[1], upper, start, end - start)
    else:
        return None
    mode = pattern[end : end + 1]
    return (low, high, mode, end + 1) if mode in ("?", "+") else (low, high, "", end)


def _repeat_last(items: list[ir.Node | str], low: int, high: int | None, mode: str) -> None:
    item = items.pop()
    if isinstance(item, str):
        if len(item) > 1:
            items.append(item[:-1])
        item = nodes.text(item[-1])
    if mode != "+":
        items.append(ir.Repeat(item, low, high, mode == "?"))
        return
    if low > 1 and not isinstance(item, ir.Text | ir.Chars):
        item = ir.FirstMatch(item)  # `re` does not backtrack into an item to reach the minimum.
    items.append(ir.FirstMatch(ir.Repeat(item, low, high)))


def _read_extension(pattern: str, start: int, flags: int, names: set[str]) -> tuple[str, int, int]:
    """What `(?` opens, the flags inside it, and where its head ends."""
    head = _EXTENSION.match(pattern, start)
    if not head:
        if pattern.startswith("(?P=", start):
            raise chars.back_reference(start)
        if pattern.startswith("(?(", start):
            message = "a conditional cannot be enforced; write both cases out as alternatives"
            raise Problem(message, start, 3)
        raise Problem("this '(?' starts no known kind of group, or is not finished", start, 3)
    width = head.end() - start
    if head["kind"]:
        return head["kind"], flags, head.end()
    if head["comment"]:
        return "comment", flags, head.end()
    if head["scope"]:
        scoped = head["scope"] == ":"
        flags = _change_flags(flags, head["on"], head["off"] or "", scoped, start)
        return ":" if scoped else "flags", flags, head.end()
    name = head["name"]
    if not (name.replace("$", "_") if flags & ECMA else name).isidentifier():
        raise Problem("a group's name must be an identifier", start, width)
    if name in names and not flags & ECMA:
        raise Problem(f"two groups are named {name!r}", start, width)
    names.add(name)
    return f"P{name}", flags, head.end()


def _change_flags(flags: int, on: str, off: str, scoped: bool, offset: int) -> int:
    if unknown := set(on + off) - set(_FLAGS):
        raise Problem(f"unknown flag {min(unknown)!r}; there are {', '.join(_FLAGS)}", offset, 2)
    added, removed = (sum(_FLAGS[letter] for letter in set(letters)) for letters in (on, off))
    if not (on or off) or (off and not (scoped or flags & ECMA)):
        raise Problem("flags are written (?i), (?i:...) or (?-i:...)", offset, 2)
    if removed & (added | _CHARSETS):
        raise Problem("a flag cannot be both on and off, and 'a' and 'u' cannot be off", offset, 2)
    if scoped and added & _CHARSETS:
        flags &= ~_CHARSETS
    flags = (flags | added) & ~removed
    _check_flags(flags, offset)
    return flags


def _check_flags(flags: int, offset: int | None) -> None:
    if flags & LOCALE:
        raise Problem("the LOCALE flag is only for bytes", offset)
    if flags & _CHARSETS == _CHARSETS:
        raise Problem("the ASCII and UNICODE flags exclude each other", offset)


def _wrap_group(kind: str, body: ir.Node, flags: int, start: int) -> ir.Node:
    if kind == ">":
        return ir.FirstMatch(body)
    if kind in ("=", "!"):
        return ir.Lookahead(body, negated=kind == "!")
    if not flags & ECMA and len(set(length_bounds(body))) > 1:
        raise Problem("a lookbehind must match texts of one fixed length", start, 4)
    return anchors.lookbehind(body, negated=kind == "<!")
