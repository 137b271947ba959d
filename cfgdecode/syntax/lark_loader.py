"""Runs Lark's own loader, and turns what it objects to into errors with a place."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lark.exceptions import LarkError, VisitError
from lark.grammar import Rule
from lark.indenter import Indenter
from lark.lexer import PatternRE, TerminalDef
from lark.load_grammar import find_grammar_errors, load_grammar, stdlib_loader

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.syntax.problems import MAX_SHOWN, Problem, did_you_mean, grammar_error, offset_of

MAX_CHARACTERS = 2_000_000  # Lark's loader reads about 150,000 a second.
MAX_NESTING = 150  # Lark's loader recurses.
MAX_EXPANSIONS = 50_000

_UNDEFINED = re.compile(r"'?(\w+)'? (?:used but not defined|were marked to ignore)|defined: (\w+)")
_DEFINITION = re.compile(r"^[ \t]*[?!]*(\w+)(?:\{[^}]*\})?(?:\.-?\d+)?[ \t]*:", re.MULTILINE)
_LEXEME = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*|#.*|/(?:[^/\\]|\\.)+/|\w+|[()\[\]]')


@dataclass
class LarkGrammar:
    text: str
    terminals: dict[str, TerminalDef]
    rules: list[Rule]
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
) -> LarkGrammar:
    text = text.removeprefix("\ufeff")
    _check_size(text)
    defined = set(_DEFINITION.findall(text))
    if clash := sorted(defined.intersection(define)):
        message = f"{clash[0]!r} is in `define`, but the grammar defines it too"
        raise grammar_error(text, [_problem_at(text, clash[0], message)])
    problems: list[Problem] = []
    declared = list(define)
    while True:
        try:
            source = text + "".join(_declaration(text, name) for name in declared)
            terminals, rules, ignored = _compile(source, start, source_path, indenter)
            break
        except LarkError as error:
            # Lark stops at the first undefined name. Declare it, to hear of the others too.
            found = _UNDEFINED.search(str(error))
            name = found and (found[1] or found[2])
            if not name or name in declared or len(problems) == MAX_SHOWN:
                raise grammar_error(text, problems or _other_problems(text, error)) from None
            hint = did_you_mean(name, defined)
            problems.append(_problem_at(text, name, f"{name!r} is not defined{hint}"))
            declared.append(name)
    grammar = LarkGrammar(text, {str(t.name): t for t in terminals}, rules, list(ignored), {})
    for name, value in define.items():
        if isinstance(value, str):
            grammar.terminals[_stand_in(name)] = TerminalDef(_stand_in(name), PatternRE(value))
        else:
            grammar.inserted[_stand_in(name)] = value
    if not any(rule.origin.name == start for rule in rules):
        hint = did_you_mean(start, defined) or "; name the first rule with start="
        problems.append(Problem(f"there is no start rule {start!r}{hint}"))
    if problems := problems or _endless_rules(grammar, start, indenter):
        raise grammar_error(text, problems)
    return grammar


def _stand_in(name: str) -> str:
    return name if name.isupper() else f"DEFINED_{name.upper()}"


def _declaration(text: str, name: str) -> str:
    if not name.isupper():
        return f"\n{name}: {_stand_in(name)}\n%declare {_stand_in(name)}"
    is_declared = re.search(rf"%declare\b.*\b{re.escape(name)}\b", text)
    return "" if is_declared else f"\n%declare {name}"


def _check_size(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise LimitExceeded(f"a Lark grammar may have at most {MAX_CHARACTERS:,} characters")
    depth = 0
    for lexeme in _LEXEME.findall(text):
        depth += (lexeme in "([") - (lexeme in ")]")
        if depth > MAX_NESTING:
            raise LimitExceeded(f"brackets nest more than {MAX_NESTING} deep; split the rule")


def _bundled_only(base_path: Any, name: str) -> Any:
    try:
        return stdlib_loader(base_path, name)
    except OSError:
        raise GrammarError(
            f"%import cannot find {name!r}: a grammar given as text imports only those that "
            "come with Lark; load it with Grammar.from_file, or pass source_path="
        ) from None


def _compile(
    text: str, start: str, source_path: str | os.PathLike[str] | None, indenter: Indenter | None
) -> tuple[list[TerminalDef], list[Rule], list[str]]:
    importers = [_bundled_only] if source_path is None else []
    try:
        grammar, _ = load_grammar(text, os.fspath(source_path or "<string>"), importers, False)
        _check_expansions(grammar.rule_defs)
        return grammar.compile([start], set(indenter.always_accept if indenter else ()))  # type: ignore[no-any-return]
    except OSError as error:
        raise GrammarError(f"%import cannot read {error.filename!r}: {error.strerror}") from None
    except VisitError as error:
        raise LarkError(str(error.orig_exc)) from None
    except RecursionError:
        raise LimitExceeded("the grammar nests or imports too deeply for Lark's loader") from None
    except (AssertionError, AttributeError, TypeError, ValueError, re.error) as error:
        if isinstance(error, GrammarError):
            raise
        raise LarkError(f"Lark cannot load this grammar ({error!r})") from None


def _check_expansions(rule_definitions: list[Any]) -> None:
    """Lark writes out every combination of a rule's options, which can take for ever."""
    for name, _, tree, _ in rule_definitions:
        counts: dict[int, int] = {}
        for node in tree.iter_subtrees():
            inner = [counts.get(id(child), 1) for child in node.children]
            count = sum(inner) if node.data == "expansions" else 1
            if node.data in ("expansion", "alias", "value"):
                for factor in inner:
                    count *= factor
            elif node.data == "maybe" or (node.data == "expr" and node.children[1] == "?"):
                count = inner[0] + 1
            elif node.data == "expr" and node.children[1] == "*":
                count = 2
            counts[id(node)] = count
            if count > MAX_EXPANSIONS:
                raise LimitExceeded(
                    f"Lark would expand rule {str(name)!r} into more than {MAX_EXPANSIONS:,} "
                    "alternatives; move some of its optional parts into rules of their own"
                )


def _problem_at(text: str, name: str, message: str, raw: str | None = None) -> Problem:
    for definition in _DEFINITION.finditer(text):
        if definition[1] == name:
            return Problem(message, definition.start(1), len(name))
    for lexeme in _LEXEME.finditer(text):
        if lexeme[0] == name or (raw and raw.rstrip("imslux") == lexeme[0]):
            return Problem(message, lexeme.start(), len(lexeme[0]))
    return Problem(message)


def _other_problems(text: str, error: LarkError) -> list[Problem]:
    message = str(error).strip().partition("\n\n")[0]
    if not re.search(r"at line \d+ column \d+", message):
        named = re.search(r"'(\w+)'|\((\w+)\)", message)
        return [_problem_at(text, named[1] or named[2], message) if named else Problem(message)]
    return [
        Problem(
            re.sub(r",? at line \d+.*", "", explanation or "unexpected input", flags=re.DOTALL),
            offset_of(text, fault.line, fault.column),
        )
        for fault, explanation in find_grammar_errors(text)
    ] or [Problem(message)]


def _endless_rules(grammar: LarkGrammar, start: str, indenter: Indenter | None) -> list[Problem]:
    """Nothing if the start rule can finish; else the reasons why it cannot."""
    finished = {*grammar.terminals, *grammar.inserted}
    if indenter:
        finished |= {indenter.INDENT_type, indenter.DEDENT_type}
    used = {str(symbol.name) for rule in grammar.rules for symbol in rule.expansion}
    origins = {str(rule.origin.name) for rule in grammar.rules}
    if missing := sorted(used - origins - finished):
        hint = "is declared, but nothing makes it; pass define=, or postlex= for indentation"
        return [grammar.problem(name, f"{name} {hint}") for name in missing]
    lengths = shortest_lengths(grammar.rules, dict.fromkeys(finished, 1))
    endless = [] if start in lengths else sorted(origins - set(lengths))
    return [
        grammar.problem(name, f"rule {name!r} can never finish: every alternative recurs for ever")
        for name in endless
        if not name.startswith("__")
    ]


def shortest_lengths(rules: list[Rule], terminal_lengths: Mapping[str, int]) -> dict[str, int]:
    """The least length of each symbol that can finish."""
    lengths = dict(terminal_lengths)
    users: dict[str, list[Rule]] = {}
    for rule in rules:
        for symbol in rule.expansion:
            users.setdefault(symbol.name, []).append(rule)
    pending = list(rules)
    while pending:
        rule = pending.pop()
        if all(symbol.name in lengths for symbol in rule.expansion):
            length = sum(lengths[symbol.name] for symbol in rule.expansion)
            if length < lengths.get(rule.origin.name, length + 1):
                lengths[str(rule.origin.name)] = length
                pending += users.get(rule.origin.name, [])
    return lengths
