"""Runs Lark's own loader, and turns its errors into ours, with a line and a column."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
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

_STEPS_PER_ALTERNATIVE = 150  # Scales `limits.lark_alternatives` to the steps of work allowed.

_UNDEFINED = re.compile(r"\b(\w++)'?}? (?:used but not defined|were marked to ignore)")
_PLACE = re.compile(r",? at line (\d{1,9}),? column (\d{1,9})")
_DEFINITION = re.compile(r"^[ \t]*[?!]*(\w+)(?:\{[^{}]*\})?(?:\.-?\d+)?[ \t]*:", re.MULTILINE)


def _offsets_of_names(text: str) -> dict[str, int]:
    """Where each name of a text is defined, or else where it is first written."""
    places = [(definition[1], definition.start(1)) for definition in _DEFINITION.finditer(text)]
    places += [(lexeme[0], lexeme.start()) for lexeme in LEXEME.finditer(text)]
    return dict(reversed(places))


@dataclass
class LarkGrammar:
    text: str
    offsets: Callable[[], dict[str, int]]  # Only errors need these, so they are found on demand.
    work: Work  # The loader, the lexer and the parser's table share this.
    terminals: dict[str, TerminalDef] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)  # Every terminal that a rule names.
    trees: dict[str, Tree[Any]] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)  # As Lark expands them, if `expand` is set.
    ignored: list[str] = field(default_factory=list)
    inserted: dict[str, ir.Node] = field(default_factory=dict)  # Grammars from `define`.

    def problem(self, name: str, message: str) -> Problem:
        """A problem at the definition of `name`, or else where it is written."""
        if name in self.terminals and name not in self.offsets():
            name = (self.terminals[name].pattern.raw or "").rstrip("imslux")
        return Problem(message, self.offsets().get(name), len(name))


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
    work = Work("lark_alternatives", _STEPS_PER_ALTERNATIVE)
    grammar = LarkGrammar(text, cache(lambda: _offsets_of_names(text)), work)
    defined = set(_DEFINITION.findall(text))
    if clash := sorted(defined.intersection(define)):
        message = f"{clash[0]!r} is in `define`, but the grammar defines it too; use %override"
        raise grammar_error(text, [grammar.problem(clash[0], message)])
    problems: list[Problem] = []
    declared, lines = list(define), text.split("\n")
    own = set(re.findall(r"\w+", " ".join(re.findall(r"%declare\b(.*)", text))))
    while True:  # Lark stops at the first error, so patch each one and load again to find the rest.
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
                problems.append(grammar.problem(undefined[1], fault))
            elif len(problems) < MAX_SHOWN and place and _blank_line(lines, int(place[1]) - 1):
                offset = offset_of(text, int(place[1]), int(place[2]))
                problems.append(Problem(_PLACE.split(message)[0], offset))
            else:
                # A syntax error that no patch removes is in an imported file.
                if not problems or (place and len(problems) < MAX_SHOWN):
                    named = re.search(r"'(\w+)'|\((\w+)\)", message)
                    problems = [grammar.problem(named[1] or named[2] if named else "", message)]
                raise grammar_error(text, problems) from None
    grammar.trees, grammar.rules, grammar.ignored = trees, rules, list(dict.fromkeys(loaded.ignore))
    grammar.used = {s.name for tree in trees.values() for s in symbols_in(tree) if s.is_term}
    lexed = {s.name for rule in rules for s in rule.expansion} if expand else set(grammar.used)
    lexed.update(loaded.ignore, indenter.always_accept if indenter else ())
    grammar.terminals = {str(each.name): each for each in terminals if each.name in lexed}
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
        missing = [name for name in grammar.ignored if name not in grammar.terminals]
        problems = [grammar.problem(name, f"{name} {fault}") for name in missing]
    if problems:
        raise grammar_error(text, problems)
    return grammar


def _blank_line(lines: list[str], index: int) -> bool:
    """Replace a line with something harmless, and return whether that changed it."""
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
    """Turn Lark's failed assertions and stray exceptions into `LarkError`, and unwrap ours."""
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
        if isinstance(earlier, UnexpectedToken):  # This is the example's error. Find the user's.
            while earlier := earlier.__context__:
                if isinstance(earlier, UnexpectedToken):
                    raise earlier from None
        cause = f"{type(error).__name__}: {error}"
        raise LarkError(f"Lark cannot load this grammar ({cause})") from None
