"""Runs Lark's own loader, and turns what it objects to into errors with a place."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lark import Tree
from lark.exceptions import LarkError, UnexpectedToken, VisitError
from lark.grammar import Rule
from lark.indenter import Indenter
from lark.lexer import PatternRE, TerminalDef

from cfgdecode import ir
from cfgdecode._core import limits
from cfgdecode.errors import Error, LimitExceeded
from cfgdecode.frontends.common.limits import Work, check_text
from cfgdecode.frontends.common.problems import (
    MAX_SHOWN,
    Problem,
    did_you_mean,
    grammar_error,
    offset_of,
)
from cfgdecode.frontends.lark.builder import LEXEME, read_definitions
from cfgdecode.frontends.lark.expansion import expanded_rules
from cfgdecode.frontends.lark.rules import reached_trees, symbols_in, written_rules

_STEPS_PER_ALTERNATIVE = 150  # A programming language takes about a sixth of the default.

_UNDEFINED = re.compile(r"\b(\w++)'?}? (?:used but not defined|were marked to ignore)")
_PLACE = re.compile(r",? at line (\d{1,9}),? column (\d{1,9})")
_DEFINITION = re.compile(r"^[ \t]*[?!]*(\w+)(?:\{[^{}]*\})?(?:\.-?\d+)?[ \t]*:", re.MULTILINE)


class _Places:
    """Where each name of a text is defined, or else where it is first written."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._offsets: dict[str, int] = {}

    def problem(self, name: str, message: str, raw: str | None = None) -> Problem:
        if not self._offsets:
            for definition in _DEFINITION.finditer(self._text):
                self._offsets.setdefault(definition[1], definition.start(1))
            for lexeme in LEXEME.finditer(self._text):
                self._offsets.setdefault(lexeme[0], lexeme.start())
        written = name if name in self._offsets else (raw or "").rstrip("imslux")
        return Problem(message, self._offsets.get(written), len(written))


@dataclass
class LarkGrammar:
    text: str
    terminals: dict[str, TerminalDef]
    used: set[str]  # The terminals that the rules name, made by the lexer or not.
    trees: dict[str, Tree[Any]]
    rules: list[Rule]  # As Lark expands them, if that was asked for.
    ignored: list[str]
    inserted: dict[str, ir.Node]  # Other grammars, by the terminal that stands for each.
    places: _Places
    work: Work  # What is left for the lexer and the parser's table.

    def problem(self, name: str, message: str) -> Problem:
        """A problem at the definition of `name`, or else where it is written."""
        raw = self.terminals[name].pattern.raw if name in self.terminals else None
        return self.places.problem(name, message, raw)


def load_lark(
    text: str,
    start: str,
    define: Mapping[str, str | ir.Node],
    source_path: str | os.PathLike[str] | None,
    indenter: Indenter | None,
    expand: bool,
) -> LarkGrammar:
    check_text(text)
    text = text.removeprefix("\ufeff")
    limits.check("lark_text_length", len(text), "the length of a Lark grammar")
    places, work = _Places(text), Work("lark_alternatives", _STEPS_PER_ALTERNATIVE)
    defined = set(_DEFINITION.findall(text))
    if clash := sorted(defined.intersection(define)):
        message = f"{clash[0]!r} is in `define`, but the grammar defines it too; use %override"
        raise grammar_error(text, [places.problem(clash[0], message)])
    problems: list[Problem] = []
    declared, lines = list(define), text.split("\n")
    own = set(re.findall(r"\w+", " ".join(re.findall(r"%declare\b(.*)", text))))
    while True:  # Lark stops at the first fault. Patch over each, to hear of the others too.
        try:
            source = "\n".join([*lines, *(_declaration(name, own) for name in declared)])
            work.spend(30 * len(source) if problems else 0, "looking for more faults")
            with _as_lark_errors():
                loaded = read_definitions(source, source_path, work)
                terminals, written = written_rules(loaded, work)
                trees = reached_trees(written, start)
                rules = expanded_rules(written, start, work) if expand else []
            break
        except LimitExceeded:
            if problems:
                raise grammar_error(text, problems) from None
            raise
        except LarkError as error:
            message = str(error).strip().partition("\n")[0]
            undefined, place = _UNDEFINED.search(message), _PLACE.search(message)
            if len(problems) < MAX_SHOWN and undefined and undefined[1] not in declared:
                declared.append(undefined[1])
                fault = f"{undefined[1]!r} is not defined{did_you_mean(undefined[1], defined)}"
                problems.append(places.problem(undefined[1], fault))
            elif len(problems) < MAX_SHOWN and place and _blank_line(lines, int(place[1]) - 1):
                offset = offset_of(text, int(place[1]), int(place[2]))
                problems.append(Problem(_PLACE.split(message)[0], offset))
            else:
                # A syntax error that no patch removes is in an imported file.
                if not problems or (place and len(problems) < MAX_SHOWN):
                    named = re.search(r"'(\w+)'|\((\w+)\)", message)
                    problems = [places.problem(named[1] or named[2] if named else "", message)]
                raise grammar_error(text, problems) from None
    used = {s.name for tree in trees.values() for s in symbols_in(tree) if s.is_term}
    lexed = {s.name for rule in rules for s in rule.expansion} if expand else set(used)
    lexed.update(loaded.ignore, indenter.always_accept if indenter else ())
    by_name = {str(terminal.name): terminal for terminal in terminals if terminal.name in lexed}
    ignored = list(dict.fromkeys(loaded.ignore))
    grammar = LarkGrammar(text, by_name, used, trees, rules, ignored, {}, places, work)
    for name, value in define.items():
        if isinstance(value, str):
            grammar.terminals[_stand_in(name)] = TerminalDef(_stand_in(name), PatternRE(value))
        else:
            grammar.inserted[_stand_in(name)] = value
    if start not in grammar.trees:
        hint = did_you_mean(start, defined) or "; name the first rule with start="
        problems.append(Problem(f"there is no start rule {start!r}{hint}"))
    if not problems:
        fault = "is in %ignore, so it needs a pattern, in the grammar or as a regex in `define`"
        problems = [places.problem(n, f"{n} {fault}") for n in ignored if n not in by_name]
    if problems:
        raise grammar_error(text, problems)
    return grammar


def _blank_line(lines: list[str], index: int) -> bool:
    """Put something harmless in place of a line, and say whether that changed it."""
    if not 0 <= index < len(lines):
        return False
    definition = _DEFINITION.match(lines[index])
    before, lines[index] = lines[index], f'{definition[0]} "{index}"' if definition else ""
    return lines[index] != before


def _stand_in(name: str) -> str:
    return name if name.isupper() else f"DEFINED_{name.upper()}"


def _declaration(name: str, declared: Collection[str]) -> str:
    if not name.isupper():
        return f"{name}: {_stand_in(name)}\n%declare {_stand_in(name)}"
    return "" if name in declared else f"%declare {name}"


@contextmanager
def _as_lark_errors() -> Iterator[None]:
    """Lark meets some faults with an assertion or a stray exception, and wraps ours in its own."""
    try:
        try:
            yield
        except VisitError as error:
            raise error.orig_exc from None
    except (Error, LarkError, RecursionError, MemoryError):
        raise
    except Exception as error:
        # Lark can fail while it compares a syntax error with the error of one of its examples.
        earlier = error.__context__
        if isinstance(earlier, UnexpectedToken):  # This is the example's; the text's came before.
            while earlier := earlier.__context__:
                if isinstance(earlier, UnexpectedToken):
                    raise earlier from None
        cause = f"{type(error).__name__}: {error}"
        raise LarkError(f"Lark cannot load this grammar ({cause})") from None
