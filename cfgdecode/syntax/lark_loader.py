"""Runs Lark's own loader, and turns what it objects to into errors with a place."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from lark import Tree
from lark.exceptions import LarkError, VisitError
from lark.grammar import Rule
from lark.indenter import Indenter
from lark.lexer import PatternRE, TerminalDef
from lark.load_grammar import load_grammar, stdlib_loader

from cfgdecode import ir
from cfgdecode._core import limits
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.syntax.lark_rules import check_expansions, symbols_in, written_rules
from cfgdecode.syntax.limits import check_text
from cfgdecode.syntax.problems import MAX_SHOWN, Problem, did_you_mean, grammar_error, offset_of

_MAX_NESTING = 100  # Lark's loader recurses.

_UNDEFINED = re.compile(r"'?(\w+)'?}? (?:used but not defined|were marked to ignore)")
_PLACE = re.compile(r",? at line (\d+),? column (\d+)")
_DEFINITION = re.compile(r"^[ \t]*[?!]*(\w+)(?:\{[^}]*\})?(?:\.-?\d+)?[ \t]*:", re.MULTILINE)
_LEXEME = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*|#.*|/(?:[^/\\]|\\.)+/|\w+|[()\[\]]')


@dataclass
class LarkGrammar:
    text: str
    terminals: dict[str, TerminalDef]
    used: set[str]  # The terminals that the rules name, made by the lexer or not.
    trees: dict[str, Tree[Any]]
    rules: list[Rule]  # As Lark expands them, if that was asked for.
    ignored: list[str]
    inserted: dict[str, ir.Node]  # Other grammars, by the terminal that stands for each.

    def problem(self, name: str, message: str) -> Problem:
        """A problem at the definition of `name`, or else where it is written."""
        raw = self.terminals[name].pattern.raw if name in self.terminals else None
        return _problem_at(self.text, name, message, raw)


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
    _check_size(text)
    defined = set(_DEFINITION.findall(text))
    if clash := sorted(defined.intersection(define)):
        message = f"{clash[0]!r} is in `define`, but the grammar defines it too; use %override"
        raise grammar_error(text, [_problem_at(text, clash[0], message)])
    problems: list[Problem] = []
    declared, lines = list(define), text.split("\n")
    always_lexed = indenter.always_accept if indenter else ()
    while True:  # Lark stops at the first fault. Patch over each, to hear of the others too.
        try:
            source = "\n".join([*lines, *(_declaration(text, name) for name in declared)])
            grammar = _load(source, start, source_path, always_lexed, expand)
            break
        except LarkError as error:
            message = str(error).strip().partition("\n")[0]
            undefined, place = _UNDEFINED.search(message), _PLACE.search(message)
            if len(problems) < MAX_SHOWN and undefined and undefined[1] not in declared:
                declared.append(undefined[1])
                fault = f"{undefined[1]!r} is not defined{did_you_mean(undefined[1], defined)}"
                problems.append(_problem_at(text, undefined[1], fault))
            elif len(problems) < MAX_SHOWN and place and _blank_line(lines, int(place[1]) - 1):
                offset = offset_of(text, int(place[1]), int(place[2]))
                problems.append(Problem(_PLACE.split(message)[0], offset))
            else:
                # A syntax error that no patch removes is in an imported file.
                if not problems or (place and len(problems) < MAX_SHOWN):
                    named = re.search(r"'(\w+)'|\((\w+)\)", message)
                    problems = [_problem_at(text, named[1] or named[2] if named else "", message)]
                raise grammar_error(text, problems) from None
    grammar.text = text
    for name, value in define.items():
        if isinstance(value, str):
            grammar.terminals[_stand_in(name)] = TerminalDef(_stand_in(name), PatternRE(value))
        else:
            grammar.inserted[_stand_in(name)] = value
    if start not in grammar.trees:
        hint = did_you_mean(start, defined) or "; name the first rule with start="
        problems.append(Problem(f"there is no start rule {start!r}{hint}"))
    if problems:
        raise grammar_error(text, problems)
    return grammar


def _blank_line(lines: list[str], index: int) -> bool:
    """Put something harmless in place of a line, and say whether that changed it."""
    if index >= len(lines):
        return False
    definition = _DEFINITION.match(lines[index])
    before, lines[index] = lines[index], f'{definition[0]} "{index}"' if definition else ""
    return lines[index] != before


def _stand_in(name: str) -> str:
    return name if name.isupper() else f"DEFINED_{name.upper()}"


def _declaration(text: str, name: str) -> str:
    if not name.isupper():
        return f"{name}: {_stand_in(name)}\n%declare {_stand_in(name)}"
    is_declared = re.search(rf"%declare\b.*\b{re.escape(name)}\b", text)
    return "" if is_declared else f"%declare {name}"


def _check_size(text: str) -> None:
    limits.check("lark_text_length", len(text), "the length of a Lark grammar")
    depth = 0
    for lexeme in _LEXEME.findall(text):
        depth += (lexeme in "([") - (lexeme in ")]")
        if depth > _MAX_NESTING:
            raise LimitExceeded(f"brackets nest more than {_MAX_NESTING} deep; split the rule")


def _bundled_only(base_path: Any, name: str) -> Any:
    try:
        return stdlib_loader(base_path, name)
    except OSError:
        raise GrammarError(
            f"%import cannot find {name!r}: a grammar given as text imports only those that "
            "come with Lark; load it with Grammar.from_file, or pass source_path="
        ) from None


def _load(
    text: str,
    start: str,
    source_path: str | os.PathLike[str] | None,
    always_lexed: Collection[str],
    expand: bool,
) -> LarkGrammar:
    importers = [_bundled_only] if source_path is None else []
    try:
        loaded, _ = load_grammar(text, os.fspath(source_path or "<string>"), importers, False)
        if expand:
            check_expansions(loaded)
            lexed, rules, _ = loaded.compile([start], set(always_lexed))
        terminals, trees = written_rules(loaded, start)
    except OSError as error:
        raise GrammarError(f"%import cannot read {error.filename!r}: {error.strerror}") from None
    except VisitError as error:
        raise LarkError(str(error.orig_exc)) from None
    except RecursionError:
        raise LimitExceeded("the grammar nests or imports too deeply for Lark's loader") from None
    except GrammarError:
        raise
    except (AssertionError, AttributeError, TypeError, ValueError, re.error) as error:
        raise LarkError(f"Lark cannot load this grammar ({error!r})") from None
    used = {s.name for tree in trees.values() for s in symbols_in(tree) if s.is_term}
    if not expand:
        lexed, rules = [t for t in terminals if t.name in used or t.name in loaded.ignore], []
    by_name = {str(terminal.name): terminal for terminal in lexed}
    return LarkGrammar(text, by_name, used, trees, rules, list(loaded.ignore), {})


def _problem_at(text: str, name: str, message: str, raw: str | None = None) -> Problem:
    for definition in _DEFINITION.finditer(text):
        if definition[1] == name:
            return Problem(message, definition.start(1), len(name))
    for lexeme in _LEXEME.finditer(text):
        if lexeme[0] == name or (raw and raw.rstrip("imslux") == lexeme[0]):
            return Problem(message, lexeme.start(), len(lexeme[0]))
    return Problem(message)
