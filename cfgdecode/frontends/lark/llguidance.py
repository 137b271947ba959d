"""Lowers a grammar in llguidance's dialect: first to rules over lexemes, and then to IR."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from lark import Tree
from lark.grammar import Symbol

from cfgdecode import ir
from cfgdecode._core import limits
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.common import nodes
from cfgdecode.frontends.common.problems import MAX_SHOWN, Problem, warn
from cfgdecode.frontends.composition import any_run
from cfgdecode.frontends.lark.contexts import with_lexer
from cfgdecode.frontends.lark.definitions import Definitions, Loading
from cfgdecode.frontends.lark.lexemes import (
    IGNORED_TEXT,
    TASK,
    Lexeme,
    as_bits,
    overlap,
    prefixes_of,
)
from cfgdecode.frontends.lark.places import Automaton, Embedded, first_of
from cfgdecode.frontends.lark.steps import Steps
from cfgdecode.frontends.lark.syntax import Atom, Definition, Statements, bounds
from cfgdecode.frontends.regex import rust, rust_classes
from cfgdecode.frontends.regex.reader import read_regex
from cfgdecode.frontends.schema import read_schema
from cfgdecode.frontends.schema.terminals.spelling import punctuation
from cfgdecode.ir.graph import reachable, same_shape, unfinishable

_LEXEME_ATTRIBUTES = {"lazy", "stop", "suffix", "max_tokens"}
_ATTRIBUTES = {"capture", "stop_capture", "temperature", *_LEXEME_ATTRIBUTES}
_CHUNKS = {"substring_words": r"\s+|\w+|[^\w\s]+", "substring_chars": r"[\s\S]"}
_JSON_STARTS = {"object": "{", "array": "[", "string": '"', "boolean": "tf", "null": "n"}
_JSON_STARTS |= dict.fromkeys(["integer", "number"], "-0123456789")
_HEX_ESCAPE = re.compile(r"(\\\\)|\\x(?=[0-9a-fA-F]{2})")
# Escapes and classes are matched only to skip them.
_LAZY_REPEAT = re.compile(
    r"\\[pPxuU]\{[^{}]*+\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]?|([*+?}]\?)", re.DOTALL
)
_TOKEN_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


def lower_llguidance(
    statements: Statements,
    loading: Loading,
    start: str,
    define: Mapping[str, str | ir.Node],
    doubts: list[Problem] | None = None,
) -> tuple[ir.Node, str]:
    """The grammar, and the name of its start rule.

    Pass `doubts` if the text may be meant for Lark. It gets what would then be misread.
    """
    with limits.shared("compile_work", "the work of setting up the lexer"):
        lowering = _Lowering(statements, loading, define, {}, doubts)
        first = lowering.rules(start)
        root = lowering.finished(first).root
    for problem in [] if doubts else lowering.cautions[:MAX_SHOWN]:
        warn(loading.text, problem)
    return root, first.name


class _Lowering:
    def __init__(
        self,
        statements: Statements,
        loading: Loading,
        define: Mapping[str, str | ir.Node],
        lexemes: dict[Any, Lexeme],
        doubts: list[Problem] | None = None,
    ) -> None:
        self._doubts = doubts
        self.cautions: list[Problem] = []
        self._definitions = Definitions(statements, loading)
        self._loading, self._define, self._lexemes = loading, define, lexemes
        self._options = [name for name, value in statements.options.items() if value is True]
        self._rules: dict[str, ir.Rule] = {}
        self._patterns: dict[int, ir.Node | None] = {}  # None while a tree is being lowered.
        self._literals: dict[str, ir.Node] = {}
        self._prefixes: dict[ir.Node, ir.Node] = {}
        self._inner_skips: list[Lexeme] = []
        self._current = ""

    def rules(self, start: str) -> ir.Rule:
        """The start rule, with lexemes as leaves. As in llguidance, unused rules are not read."""
        definitions = self._definitions
        start = definitions.start_rule(start)
        used = definitions.reached(
            [start, *definitions.ignored] if start in definitions.named else []
        )
        definitions.check_defined(used, self._define)
        if "allow_invalid_utf8" in self._options:
            definitions.report("", "allow_invalid_utf8 is not supported: output is always UTF-8")
        definitions.raise_problems()
        named = [definitions.named[name] for name in used if name not in self._define]
        self._rules = {each.name: ir.Rule(each.name) for each in named if not each.is_terminal}
        for definition in named:
            self._current = definition.name
            try:
                if definition.priority is not None or definition.parameters or not definition.tree:
                    raise self._problem("llguidance has no priorities, templates or %declare")
                if not definition.is_terminal:
                    self._rules[definition.name].body = self._rule_body(definition)
                elif definition.tree:
                    self._pattern(definition.tree)
            except Problem as problem:
                definitions.problems.append(problem)
        if not definitions.problems and self._rules[start] in unfinishable(self._rules.values()):
            fault = "can never finish: each of its alternatives needs a rule that cannot"
            definitions.report(start, f"rule {start!r} {fault}")
        definitions.raise_problems()
        return self._rules[start]

    def ignored(self) -> ir.Node:
        return ir.choice([self._named_pattern(name) for name in self._definitions.ignored])

    def finished(self, start: ir.Rule, is_inner: bool = False) -> Embedded:
        ignored = None
        if self._definitions.ignored:
            ignored = self._new_lexeme("%ignore", self.ignored(), IGNORED_TEXT)
            if self._doubts is not None:
                message = (
                    "Lark refuses a terminal of this grammar, so it is read in llguidance's "
                    "dialect, which allows no ignored text at the start or the end; "
                    'pass dialect="llguidance" to confirm that, or dialect="lark" to see the fault'
                )
                self.cautions.append(Problem(message))
        lexemes = list(self._lexemes.values())
        on_swallow = None if self._doubts is None else self._doubt_swallowing
        automaton = Automaton(start, ignored, self._loading.work)
        root, contest = with_lexer(Steps(automaton, self._options, is_inner), lexemes, on_swallow)
        if contest:
            one, other = (each.name for each in contest)
            message = (
                f"{one} may compete with {other} for the longest match, and this grammar does not "
                "let that be followed exactly: output fits the rules, but llguidance may reject "
                "it. To rule that out, change them so that neither can match the start of the other"
            )
            self.cautions.append(self._definitions.problem(one, message))
        embedded = Embedded(ir.noted(root, ir.Note("reread", inner=start)), "%lark")
        if is_inner:
            embedded.first = first_of(automaton.leaves(automaton.entries[start]) - {ignored})
            embedded.more = first_of(automaton.trailing(start))
        return embedded

    def _doubt_swallowing(self, lexeme: Lexeme, following: Lexeme) -> None:
        assert self._doubts is not None
        message = (
            f"{lexeme.name} takes as much text as it can, so unless it is empty it swallows the "
            f"{following.name} that must follow it. Change {lexeme.name} so that it cannot match "
            f"the start of {following.name}"
        )
        self._doubts.append(self._definitions.problem(lexeme.name, message))

    def _problem(self, message: str) -> Problem:
        return self._definitions.problem(self._current, message)

    def _rule_body(self, rule: Definition) -> ir.Node:
        attributes = rule.attributes
        if unknown := attributes.keys() - _ATTRIBUTES:
            known = ", ".join(sorted(_ATTRIBUTES))
            raise self._problem(f"unknown attribute {min(unknown)!r}; there are {known}")
        if "temperature" in attributes:
            self.cautions.append(self._problem("temperature is ignored; set it for the whole text"))
        capture, stop_capture = (self._capture(rule, key) for key in ("capture", "stop_capture"))
        if _LEXEME_ATTRIBUTES.isdisjoint(attributes):
            return nodes.captured(self._lower(rule.tree), capture)
        body, ending = self._pattern(rule.tree), ir.EMPTY
        tokens: Any = attributes.get("max_tokens", 1.0)
        if not isinstance(tokens, float) or not tokens.is_integer() or not 0 < tokens < 1 << 27:
            raise self._problem("max_tokens takes a positive integer")
        max_tokens = int(tokens) if "max_tokens" in attributes else None
        if "stop" in attributes and "suffix" in attributes:
            raise self._problem("a rule cannot have both stop and suffix")
        for name in attributes.keys() & {"stop", "suffix"}:
            if not isinstance(attributes[name], Atom | Symbol):
                raise self._problem(f"{name} takes a string, a regex or the name of a terminal")
            ending = self._pattern(attributes[name])  # type: ignore[assignment]
        is_lazy = "lazy" in attributes or ending is not ir.EMPTY
        text = ending.text if "stop" in attributes and type(ending) is ir.Text else ""
        stop = (body, text) if text else None
        lexeme = self._lexeme(ir.sequence([body, ending]), rule.name, is_lazy, stop, max_tokens)
        return nodes.captured(lexeme, capture, (body, ending) if is_lazy else None, stop_capture)

    def _capture(self, rule: Definition, attribute: str) -> str:
        """The name that `attribute` gives, which is empty if the rule does not have it."""
        if (value := rule.attributes.get(attribute)) is None:
            return rule.name if attribute in rule.attributes else ""
        if type(value) is not Atom or value.kind != "string":
            raise self._problem(f"{attribute} takes a name in double quotes")
        return _string(value.source, value)

    def _lower(self, node: Any) -> ir.Node:
        """A part of a rule."""
        if isinstance(node, Symbol):
            if isinstance(given := self._define.get(node.name), ir.Node):
                return Embedded(given)
            return self._rules.get(node.name) or self._lexeme(self._pattern(node), node.name)
        if type(node) is Atom:
            if node.kind == "tokens":
                name = node.source[1:-1]
                rule = self._definitions.named.get(name)
                if rule and not rule.is_terminal and name not in self._rules:
                    raise node.problem(
                        f"{node.source} is a special token, and rule {name!r} is never used; "
                        f"write {name} without brackets to use the rule, or else remove the rule"
                    )
                return _tokens(node)
            if node.kind == "%json":
                return self._schema(node)
            if node.kind == "%lark":
                return self._nested(node)
        elif node.data == "and":
            raise node.children[0].problem("'&' works only in a terminal, named in upper case")
        elif node.data != "not":
            return self._combined(node, self._lower)
        return self._lexeme(self._pattern(node), getattr(node, "source", "~"))

    def _combined(self, node: Tree[Any], lower: Callable[[Any], ir.Node]) -> ir.Node:
        if node.data == "template_usage":
            raise self._problem("llguidance has no templates")
        if node.data in ("expansions", "expansion"):
            join = ir.choice if node.data == "expansions" else ir.sequence
            return join([lower(child) for child in node.children])
        item = lower(node.children[0])
        return item if node.data == "alias" else ir.Repeat(item, *bounds(node))

    def _nested(self, atom: Atom) -> ir.Node:
        """Grammars that ignore the same text share one lexer."""
        inner = _Lowering(atom.value, self._loading, {}, {})
        inner.cautions, ignored = self.cautions, inner.ignored()
        if same_shape(ignored, self.ignored()):
            inner._lexemes, inner._inner_skips = self._lexemes, self._inner_skips
            return inner.rules("start")
        embedded = inner.finished(inner.rules("start"), is_inner=True)
        embedded.ignored = self._inner_ignored(ir.Repeat(ignored))
        return embedded

    def _schema(self, atom: Atom) -> Embedded:
        schema = atom.value
        if not isinstance(schema, dict | bool):
            raise atom.problem("%json takes a JSON Schema, which is an object")
        layout = schema.get("x-guidance") if isinstance(schema, dict) else None
        layout = layout if isinstance(layout, dict) else {}
        separators = layout.get("item_separator", ","), layout.get("key_separator", ":")
        whitespace = "compact" if layout.get("whitespace_flexible") is False else "flexible"
        if isinstance(pattern := layout.get("whitespace_pattern"), str):
            whitespace = f"/(?:{pattern})?/"
        if separators == (", ", ": ") and whitespace == "compact":
            whitespace = "spaced"
        elif separators != (",", ":"):
            whitespace = "flexible"
            message = "x-guidance's separators are ignored; whitespace is flexible instead"
            self.cautions.append(atom.problem(message))
        try:
            root = read_schema(schema, whitespace, as_xgrammar=self._loading.as_xgrammar)[0]
        except GrammarError as error:
            raise atom.problem(f"in this schema, {error}") from None
        kinds = _json_types(schema)
        first = "".join([_JSON_STARTS[kind] for kind in kinds])
        more = "0123456789" * ("integer" in kinds) + "0123456789.eE" * ("number" in kinds)
        ignored = self._inner_ignored(punctuation(whitespace).space)
        return Embedded(root, "%json", ignored, as_bits(first), as_bits(more))

    def _inner_ignored(self, pattern: ir.Node) -> Lexeme:
        """llguidance tells embedded grammars apart by what they ignore."""
        pattern = ir.Terminal(pattern, IGNORED_TEXT)
        for lexeme in self._inner_skips:
            self._loading.work.spend(10, TASK)
            if same_shape(lexeme.pattern, pattern):
                return lexeme
        self._inner_skips.append(lexeme := Lexeme(IGNORED_TEXT, pattern, ir.NOTHING, False))
        return lexeme

    def _lexeme(
        self,
        pattern: ir.Node,
        name: str,
        is_lazy: bool = False,
        stop: Any = None,
        max_tokens: int | None = None,
    ) -> ir.Node:
        """The parser, and not the lexer, reads the empty text."""
        if pattern is ir.EMPTY:
            return pattern
        key = (
            (pattern.text if type(pattern) is ir.Text else pattern),
            is_lazy,
            bool(stop),
            max_tokens,
        )
        lexeme = self._lexemes.get(key) or self._new_lexeme(key, pattern, name)
        lexeme.is_lazy, lexeme.stop, lexeme.max_tokens = is_lazy, stop, max_tokens
        return ir.optional(lexeme) if lexeme.can_be_empty else lexeme

    def _new_lexeme(self, key: Any, pattern: ir.Node, name: str) -> Lexeme:
        prefixes = ir.Terminal(prefixes_of(pattern, self._prefixes))  # A terminal is loaded once.
        can_be_empty = type(pattern) is not ir.Text and overlap(pattern, ir.EMPTY)
        if type(pattern) is not ir.Text:
            pattern = ir.Terminal(ir.Difference(pattern, ir.EMPTY) if can_be_empty else pattern)
        lexeme = Lexeme(name, pattern, prefixes, can_be_empty, number=len(self._lexemes))
        self._lexemes[key] = lexeme
        return lexeme

    def _named_pattern(self, name: str) -> ir.Node:
        if isinstance(given := self._define.get(name), str):
            return self._literals.setdefault(name, ir.FullMatch(read_regex(given)))
        definition = self._definitions.named.get(name)
        if not definition or not definition.is_terminal or not definition.tree:
            raise self._problem(f"only terminals can be used here, and {name!r} is not one")
        return self._pattern(definition.tree)

    def _pattern(self, node: Any) -> ir.Node:
        """A part of a terminal."""
        if isinstance(node, Symbol):
            return self._named_pattern(node.name)
        if type(node) is Atom:
            if node.kind == "%regex":
                return _substrings(node)
            if node.source not in self._literals:
                self._literals[node.source] = _literal(node, self._loading.as_xgrammar)
                if self._doubts is not None and _has_lazy_repeat(node):
                    message = (
                        "this lazy repeat would be greedy in llguidance's dialect; mend the "
                        'grammar for Lark, or pass dialect="llguidance" if that is meant'
                    )
                    self._doubts.append(node.problem(message))
            return self._literals[node.source]
        if id(node) in self._patterns:
            if found := self._patterns[id(node)]:
                return found
            raise self._problem(f"{self._current!r} leads to a terminal that is recursive")
        self._patterns[id(node)], found = None, ir.NOTHING
        try:
            if node.data == "and":
                found = ir.Intersection(tuple(map(self._pattern, node.children[1:])))
            elif node.data == "not":
                found = ir.Difference(ir.ANY_TEXT, self._pattern(node.children[1]))
            else:
                found = self._combined(node, self._pattern)
        finally:  # A fault is reported only once.
            self._patterns[id(node)] = found
        return found


def _json_types(schema: Any) -> set[str]:
    """At least the types that a schema allows."""
    if isinstance(schema, dict) and "$ref" not in schema:
        if isinstance(named := schema.get("type"), str | list):
            return {kind for kind in _JSON_STARTS if kind in named}
        if isinstance(branches := schema.get("anyOf") or schema.get("oneOf"), list):
            return set().union(*map(_json_types, branches))
    return set(_JSON_STARTS)


def _literal(atom: Atom, is_ascii: bool) -> ir.Node:
    if atom.kind == "range":
        first, last = (_string(source, atom) for source in atom.value)
        if len(first) != 1 or len(last) != 1 or first > last:
            raise atom.problem("a range must go up from one character to another")
        return ir.chars([(ord(first), ord(last))])
    if atom.kind == "string":
        text = _string(atom.source.removesuffix("i"), atom)
        if atom.source[-1] != "i":
            return nodes.text(text)
        return nodes.joined([rust_classes.read_letter(char, "i") for char in text])
    if atom.kind != "regex":
        raise atom.problem(f"{atom.source} cannot be part of a terminal, or of a rule that is one")
    body, _, flags = atom.source[1:].rpartition("/")
    flags += "-u" * (is_ascii and "u" not in flags)
    try:
        source = f"(?{flags}){body}" if flags else body
        pattern = rust.read_rust_regex(source, rust_classes.read_class, rust_classes.read_letter)
    except GrammarError as error:
        raise atom.problem(str(error)) from None
    looks = {node for node in reachable(pattern) if type(node) in (ir.Lookahead, ir.Lookbehind)}
    if looks - {ir.TEXT_START, ir.TEXT_END}:
        raise atom.problem("llguidance has no word boundaries, and no anchors within a text")
    return ir.FullMatch(pattern) if looks else pattern


def _has_lazy_repeat(atom: Atom) -> bool:
    return atom.kind == "regex" and any(found[1] for found in _LAZY_REPEAT.finditer(atom.source))


def _string(source: str, atom: Atom) -> str:
    try:
        return str(
            json.loads(_HEX_ESCAPE.sub(lambda found: found[1] or r"\u00", source), strict=False)
        )
    except ValueError:
        raise atom.problem(r"a string has only the escapes of JSON, and \xHH") from None


def _substrings(atom: Atom) -> ir.Node:
    form = atom.value if isinstance(atom.value, dict) and len(atom.value) == 1 else {"": None}
    [(key, chunks)] = form.items()
    if key in _CHUNKS and isinstance(chunks, str):
        chunks = re.findall(_CHUNKS[key], chunks)
    elif key != "substring_chunks" or type(chunks) is not list or {*map(type, chunks)} - {str}:
        raise atom.problem(
            "%regex takes one of substring_words or substring_chars, with a string, "
            "or substring_chunks, with a list of strings"
        )
    try:
        return any_run(chunks)
    except GrammarError as error:
        raise atom.problem(str(error)) from None


def _tokens(atom: Atom) -> ir.Tokens:
    if not (atom.source.startswith("<[") and atom.source.endswith("]>")):
        return ir.Tokens((atom.source,))
    listed = atom.source[2:-2].replace(" ", "")
    if listed == "*":
        return ir.Tokens((), negated=True)
    parts = [_TOKEN_RANGE.fullmatch(part) for part in listed.removeprefix("^").split(",")]
    ranges = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
    if len(ranges) < len(parts) or not all(ranges):
        raise atom.problem("token ids are written <[7]>, <[1,5-9]>, <[^7]> or <[*]>")
    return ir.Tokens(
        tuple(ids if len(ids) > 1 else ids[0] for ids in ranges), False, listed[0] == "^"
    )
