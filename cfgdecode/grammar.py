"""`Grammar`, with one constructor per syntax. Each lowers its input to the IR."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any, Generic, Self, cast, overload

from lark import Token, Tree
from lark.indenter import Indenter, PythonIndenter
from typing_extensions import TypeVar

from cfgdecode import ir
from cfgdecode._core import Constraint, NothingMatches, TokenTable, byte_vocabulary
from cfgdecode.engine import texts
from cfgdecode.engine.diagnosis import why_nothing_matches
from cfgdecode.engine.trees.reader import Capture, Reader, Reading
from cfgdecode.engine.trees.scope import Generated
from cfgdecode.errors import GrammarError, LimitExceeded, ParseError
from cfgdecode.frontends import composition
from cfgdecode.frontends.detect import detect_syntax
from cfgdecode.frontends.quotes import read_quote
from cfgdecode.frontends.schema import read_schema
from cfgdecode.frontends.schema_files import YAML_SUFFIXES, read_schema_file, read_utf8
from cfgdecode.frontends.structural_tags import VALUES, StructuralTag
from cfgdecode.frontends.syntaxes import lower_abnf, lower_ebnf, lower_gbnf, lower_lark, lower_regex
from cfgdecode.frontends.tools.definitions import tools_by_name
from cfgdecode.frontends.tools.derivation import read_format
from cfgdecode.frontends.tools.formats import TOOL_FORMATS
from cfgdecode.frontends.tools.replies import Reply, ReplyReader, read_reply
from cfgdecode.frontends.tools.turns import Turn, read_turn
from cfgdecode.ir.printer import show

Value = TypeVar("Value", covariant=True, default=Any)  # What `value_of` gives.
_Type = TypeVar("_Type")
Definitions = Mapping[str, Any]  # Each value is a regex, a Grammar, a schema dict or a type.
Join = Callable[[list[ir.Node]], ir.Node]
_SYNTAX_OF_SUFFIX = {".abnf": "abnf", ".gbnf": "gbnf", ".lark": "lark", ".json": "json_schema"}
_SYNTAX_OF_SUFFIX |= dict.fromkeys(YAML_SUFFIXES, "json_schema")


class Grammar(Generic[Value]):
    """A language of texts. `Grammar(text)` reads EBNF, ABNF, GBNF or Lark, whichever `text` is."""

    _root: ir.Node
    _to_value: Callable[[str], Value]
    _settled: Mapping[str, str] = {}  # How the text was read, for `cfgdecode check`.
    _compiled_on_bytes: Constraint | None = None
    # Set if only a vocabulary can tell which parts of the grammar's strings are special tokens.
    _root_for: Callable[[TokenTable], ir.Node | None] | None = None
    _turn: Turn | None = None  # What `from_tools` was given, with `_answer`.
    _answer: "Grammar | None" = None
    _reader: Reader | None = None
    _ir_bytes = 0  # Not estimated yet.

    def __init__(self, text: str, **options: Any) -> None:
        syntax = detect_syntax(text, options.get("define") or ())
        vars(self).update(vars(Grammar._from_syntax(syntax, text, options)))

    @classmethod
    def _from_syntax(cls, syntax: str, text: Any, options: Mapping[str, Any]) -> Self:
        read = getattr(cls, f"from_{syntax}")
        for name in options:
            if name not in inspect.signature(read).parameters:
                raise GrammarError(f"{name} is not an option of a grammar read by from_{syntax}")
        grammar = cast(Self, read(text, **options))
        grammar._settled = grammar._settled or {"syntax": syntax.replace("_", "-")}
        return grammar

    @classmethod
    def _from_ir(cls, root: ir.Node, to_value: Callable[[str], Any] = str) -> Self:
        grammar = cls.__new__(cls)
        grammar._root, grammar._to_value = root, to_value
        return grammar

    @classmethod
    def _from_parts(cls, join: Join, parts: Sequence["Grammar"], to_value: Any = str) -> Self:
        grammar = cls._from_ir(join([part._root for part in parts]), to_value)
        if any(part._root_for for part in parts):
            grammar._root_for = partial(_joined_for, join, parts)
        return grammar

    def _bound(self, vocabulary: TokenTable) -> ir.Node:
        return (self._root_for and self._root_for(vocabulary)) or self._root

    @classmethod
    def _from_rules(cls, lower: Callable[..., ir.Node], *arguments: Any) -> Self:
        settled: dict[str, str] = {}
        grammar = cls._from_ir(lower(*arguments, settled=settled))
        grammar._settled = settled
        return grammar

    @classmethod
    def from_ebnf(
        cls,
        text: str,
        start: str | None = None,
        define: Definitions | None = None,
        skip: str | None = None,
    ) -> Self:
        """ISO, W3C or Wirth EBNF, or classic BNF. `skip` is a regex allowed between tokens."""
        return cls._from_rules(lower_ebnf, text, start, _lower(define), skip)

    @classmethod
    def from_gbnf(
        cls, text: str, start: str | None = None, define: Definitions | None = None
    ) -> Self:
        """GBNF, as llama.cpp reads it, with what XGrammar adds."""
        return cls._from_rules(lower_gbnf, text, start, _lower(define))

    @classmethod
    def from_abnf(
        cls, text: str, start: str | None = None, define: Definitions | None = None
    ) -> Self:
        """ABNF, as in RFC 5234 and RFC 7405, with the core rules. Strings ignore case."""
        return cls._from_rules(lower_abnf, text, start, _lower(define))

    @classmethod
    def from_lark(
        cls,
        text: str,
        start: str = "start",
        parser: str = "earley",
        lexer: str = "auto",
        postlex: Indenter | None = None,
        define: Definitions | None = None,
        source_path: str | os.PathLike[str] | None = None,
        dialect: str | None = None,
    ) -> Self:
        """What `lark.Lark(text, ...)` parses, or what llguidance accepts if the text needs that.

        `dialect` is "lark" or "llguidance". Without `source_path`, `%import` reads no file.
        """
        defined = _lower(define, keeps_regexes=True)  # Lark reads the regexes itself.
        options = start, parser, lexer, postlex, defined, source_path, dialect
        return cls._from_rules(lower_lark, text, *options)

    @classmethod
    def from_regex(cls, pattern: str, flags: int = 0) -> Self:
        """The texts that `re.fullmatch(pattern, text, flags)` matches."""
        return cls._from_ir(lower_regex(pattern, flags))

    # fmt: off
    @overload
    @classmethod
    def from_json_schema(cls, schema: type[_Type], whitespace: str = ...,
                         key_order: str = ..., extra_keys: bool = ...) -> "Grammar[_Type]": ...
    @overload
    @classmethod
    def from_json_schema(cls, schema: object, whitespace: str = ...,
                         key_order: str = ..., extra_keys: bool = ...) -> "Grammar": ...
    # fmt: on
    @classmethod
    def from_json_schema(
        cls,
        schema: Any,
        whitespace: str = "flexible",
        key_order: str = "required",
        extra_keys: bool = True,
    ) -> Self:
        """JSON that is valid under a schema: a dict, JSON text, or a type that Pydantic takes."""
        grammar = cls._from_ir(*read_schema(schema, whitespace, key_order, extra_keys))
        named = {"type": schema.__name__} if isinstance(schema, type) else {}
        grammar._settled = {"syntax": "json-schema", **named}
        return grammar

    @classmethod
    def from_choices(cls, strings: Iterable[str]) -> Self:
        """Exactly one of `strings`."""
        choices = list(strings)
        if isinstance(strings, str) or not all(isinstance(text, str) for text in choices):
            raise GrammarError("choices must be a list of strings, such as ['yes', 'no']")
        if not choices:
            raise GrammarError("there are no choices, so no text can match")
        return cls._from_ir(ir.Terminal(ir.choice(map(ir.Text, choices))))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """A UTF-8 grammar file. Without a known suffix, its syntax is detected from its content."""
        return cls._from_file(Path(path), None, options)

    @classmethod
    def _from_file(cls, file: Path, syntax: str | None, options: Mapping[str, Any]) -> Self:
        suffix = file.suffix.lower()
        syntax = syntax or _SYNTAX_OF_SUFFIX.get(suffix)
        if syntax == "json_schema":
            return read_schema_file(
                file, lambda data: cls._from_syntax("json_schema", data, options)
            )
        text = read_utf8(file)
        syntax = syntax or detect_syntax(text, options.get("define") or (), suffix != ".ebnf")
        if syntax == "lark":
            options = {"source_path": file, **options}
        return cls._from_syntax(syntax, text, options)

    @classmethod
    @cache
    def builtin(cls, name: str) -> Self:
        """One of the grammars that ship with cfgdecode, such as `"pascal"`."""
        folder = resources.files("cfgdecode.grammars")
        files = {Path(f.name).stem: f for f in folder.iterdir() if not f.name.startswith("_")}
        if name not in files:
            known = ", ".join(sorted(files))
            raise GrammarError(f"no built-in grammar {name!r}; there are {known}")
        options = {"parser": "lalr", "postlex": PythonIndenter()} if name == "python" else {}
        return cls(files[name].read_text(encoding="utf-8"), **options)

    @classmethod
    def from_structural_tag(cls, tag: Any, whitespace: str = "flexible") -> Self:
        """XGrammar's notation for free text with constrained parts, as a dict or JSON text.

        Its value is a list of the JSON data that the text has for the tag's schemas.
        """
        read = StructuralTag(tag, whitespace)
        grammar = cls._from_ir(read.root, partial(_values_in, cls._from_ir(read.root)))
        grammar._root_for, grammar._settled = read.root_for, {"syntax": "structural tag"}
        return grammar

    @classmethod
    def from_tools(
        cls,
        tools: Iterable[Any],
        tool_choice: str | Mapping[str, Any] | None = "auto",
        format: Any = None,
        parallel_tool_calls: bool = True,
        *,
        answer: Any = None,
        reasoning: bool | None = None,
        max_reasoning_tokens: int | None = None,
        template_options: Mapping[str, Any] | None = None,
    ) -> "Grammar[Reply]":
        """A turn that may or must call `tools`: schemas or functions. Its value is a `Reply`.

        `format` is a name, a tokenizer or a chat template's text. Without one, `generate` takes its
        model's. `answer` is a grammar for a reply without calls, in place of free text.
        """
        turn = read_turn(
            tools_by_name(tools),
            tool_choice,
            parallel_tool_calls,
            format=read_format("hermes" if format is None else format, template_options or {}),
            is_format_chosen=format is not None,
            has_answer=answer is not None,
            reasoning=reasoning,
            max_reasoning_tokens=max_reasoning_tokens,
        )
        return cls._from_turn(turn, None if answer is None else _as_part(answer))

    @classmethod
    def _from_turn(cls, turn: Turn, answer: "Grammar | None") -> "Grammar":
        root = turn.lower(answer._root if answer else None)
        grammar = cls._from_ir(root, partial(read_reply, turn))
        grammar._turn, grammar._answer, grammar._settled = turn, answer, {"syntax": "tool calls"}
        if turn.format not in TOOL_FORMATS.values() or (answer and answer._root_for):
            grammar._root_for = partial(_turn_for, turn, answer)
        return grammar

    @classmethod
    def literal(cls, text: str) -> Self:
        """Exactly `text`."""
        return cls.from_choices([text])

    @classmethod
    def quote(cls, source: str | Sequence[str], by: str | Sequence[str] = "word") -> Self:
        """A non-empty stretch of `source`, by "word", "character", "sentence" or given chunks."""
        return cls._from_ir(read_quote(source, by))

    @classmethod
    def token(cls, *names: str | int) -> Self:
        """Any one of these tokens, each given by its id or its name as a special or added token."""
        return cls._from_ir(composition.tokens(names))

    @classmethod
    def until(cls, trigger: str, max_chars: int | None = None) -> Self:
        """Free text up to and including the first `trigger`: a text or a special token's name."""
        return cls._from_ir(composition.until(trigger, max_chars))

    @classmethod
    def sequence(cls, *parts: Any) -> Self:
        """Each of `parts` in turn; also written `a + b`."""
        return cls._from_parts(ir.sequence, [_as_part(part) for part in parts])

    @classmethod
    def any_of(cls, *parts: Any) -> Self:
        """One of `parts`; also written `a | b`. The first that matches gives the value."""
        if not parts:
            raise GrammarError("there are no alternatives, so no text can match")
        grammars = [_as_part(part) for part in parts]
        return cls._from_parts(ir.choice, grammars, partial(_value_of_first_match, grammars))

    def __add__(self, other: Any) -> "Grammar":
        return self.sequence(self, other)

    def __radd__(self, other: Any) -> "Grammar":
        return self.sequence(other, self)

    def __or__(self, other: Any) -> "Grammar":
        return self.any_of(self, other)

    def __ror__(self, other: Any) -> "Grammar":
        return self.any_of(other, self)

    def repeat(self, low: int = 0, high: int | None = None, separator: str = "") -> "Grammar":
        """From `low` to `high` texts of this grammar, with the text `separator` between them."""
        return self._from_parts(partial(_repeated, low, high, separator), [self])

    def capture(self, name: str) -> Self:
        """The same language, as a part of a larger one that `captures` and `parse` call `name`."""
        return self._from_parts(partial(_captured, name, self._to_value), [self], self._to_value)

    def with_reasoning(
        self,
        start: str | None = "<think>",
        end: str = "</think>",
        optional: bool = False,
        max_chars: int | None = None,
    ) -> Self:
        """Free reasoning, then this grammar. `start` is None if the prompt has opened the block."""
        block = composition.reasoning_block(start, end, max_chars)
        parts = [self._from_ir(ir.optional(block) if optional else block), self]
        to_value = partial(_value_after_reasoning, self, start, end)
        return self._from_parts(ir.sequence, parts, to_value)

    def reader(self) -> ReplyReader:
        """For a grammar of `from_tools`: splits a reply into its parts while it is written."""
        if self._turn is None:
            raise GrammarError("only a grammar that from_tools has made has a reader")
        return ReplyReader(self._turn)

    def value_of(self, text: str) -> Value:
        """Parse a text of the language into JSON data, an instance, a `Reply` or a string."""
        return self._to_value(text)

    def compile(self, vocabulary: TokenTable) -> Constraint:
        """The grammar as a constraint on `vocabulary`'s tokens, for any number of sequences."""
        root = self._bound(vocabulary)
        try:
            return Constraint(root, vocabulary)
        except NothingMatches:
            raise GrammarError(why_nothing_matches(root, vocabulary)) from None

    @property
    def memory_bytes(self) -> int:
        """About how much the grammar holds, with the tables that `accepts` has built."""
        self._ir_bytes = self._ir_bytes or _estimate_bytes(self._root)
        return self._ir_bytes + getattr(self._compiled_on_bytes, "memory_bytes", 0)

    def __repr__(self) -> str:
        about = ", ".join(filter(None, map(self._settled.get, ("syntax", "type", "start rule"))))
        shown = about or " ".join(show(self._root)[:200].split())
        return f"<Grammar {shown[:60]}{'...' * (len(shown) > 60)}>"

    def __get_pydantic_core_schema__(self, annotated: Any, handler: Any = None) -> Any:
        """Makes `Annotated[str, grammar]` the strings of this grammar. Pydantic is optional."""
        if handler is None:  # Pydantic called this on the class, for a field that holds a Grammar.
            return annotated(self)
        from cfgdecode.frontends.schema.python_types.grammars import InGrammar

        schema = handler(str if annotated is self else annotated)
        return InGrammar(self._root, self.explain).after(schema)

    def __getstate__(self) -> dict[str, Any]:
        compiled = dict.fromkeys(["_compiled_on_bytes", "_reader"])
        return vars(self) | compiled | {"_root": ir.flattened(self._root)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _root=ir.restored(state["_root"]))

    @property
    def _on_bytes(self) -> Constraint:
        # `functools.cached_property` takes a lock, on which a forked process can deadlock.
        if self._compiled_on_bytes is None:
            self._compiled_on_bytes = self.compile(byte_vocabulary())
        return self._compiled_on_bytes

    def accepts(self, text: str) -> bool:
        """Whether `text` is in the language."""
        return texts.accepts(self._on_bytes, text)

    def explain(self, text: str) -> str | None:
        """Where `text` leaves the language and what was expected there; None if it is in it."""
        return texts.explain(self._on_bytes, text)

    def parse(self, text: str) -> Tree[Token]:
        """The tree of `text`, with a node for each rule as written, or Lark's own tree."""
        return self._read(text).tree

    def captures(self, text: str) -> dict[str, list[Capture]]:
        """The texts of each named group, `[capture]` rule and `capture`d part, in order."""
        return self._read(text).captures

    def _read(self, text: str, generated: Generated | None = None) -> Reading:
        if not isinstance(text, str):
            raise TypeError(f"the text to parse must be a str, not {type(text).__name__}")
        self._reader = self._reader or Reader(self._root)
        try:
            return self._reader.read(text, generated)
        except (ParseError, LimitExceeded):
            if not generated and (fault := self.explain(text)):
                raise ParseError(fault) from None
            raise

    def sample(self, seed: int | None = None) -> str:
        """A random text of the language."""
        return texts.sample(self._on_bytes, seed)


def as_grammar(grammar: Any) -> Grammar:
    """Convert a grammar string, a schema dict or a type. A `Grammar` is returned as it is."""
    if isinstance(grammar, Grammar):
        return grammar
    if grammar is None:
        raise GrammarError("a grammar is needed here, not None")
    return Grammar(grammar) if isinstance(grammar, str) else Grammar.from_json_schema(grammar)


def _estimate_bytes(root: ir.Node) -> int:
    """This runs for every new grammar, so the commonest nodes avoid the slower `ir.children`."""
    if isinstance(root, ir.LalrTable):
        return sum(500 + 40 * (len(state.shifts) + len(state.reductions)) for state in root.states)
    total, seen, level = 0, {root}, {root}
    while level:
        below: set[ir.Node] = set()
        for node in level:
            if type(node) is ir.Text:
                total += len(node.text)
            elif type(node) is ir.Excerpt:
                total += 2 * len(node.text)
            elif type(node) is ir.Chars:
                total += 100 * len(node.ranges)
            else:
                below.update(getattr(node, "items", None) or ir.children(node))
        level = below - seen
        seen |= level
    # The rules as written, which a tree needs, are about half as much again.
    note = getattr(root, "note", None)
    return total + (225 if note and (note.written or note.inner) else 150) * len(seen)


def _as_part(part: Any) -> Grammar:
    try:
        return as_grammar(part)
    except GrammarError as error:
        if isinstance(part, str):
            hint = "A string is read as a grammar; for plain text, use Grammar.literal"
            raise GrammarError(f"{error}\n{hint}") from None
        raise


def _lower(define: Definitions | None, keeps_regexes: bool = False) -> dict[str, Any]:
    read_regex = str if keeps_regexes else partial(lower_regex, flags=0)
    return {
        name: read_regex(value) if isinstance(value, str) else _defined(name, as_grammar(value))
        for name, value in (define or {}).items()
    }


def _defined(name: str, grammar: Grammar) -> ir.Node:
    if grammar._root_for:
        raise GrammarError(
            f"{name!r} cannot be defined as a structural tag or as tool calls in a template's "
            "format; join it to other grammars with + or |"
        )
    return grammar._root


def _repeated(low: int, high: int | None, separator: str, roots: list[ir.Node]) -> ir.Node:
    return composition.repeat(roots[0], low, high, separator)


def _captured(name: str, to_value: Callable[[str], Any], roots: list[ir.Node]) -> ir.Node:
    return composition.capture(roots[0], name, to_value)


def _joined_for(join: Join, parts: Sequence[Grammar], vocabulary: TokenTable) -> ir.Node:
    return join([part._bound(vocabulary) for part in parts])


def _values_in(tag: Grammar, text: str) -> list[Any]:
    return [capture.value for capture in tag.captures(text).get(VALUES, ())]


def _turn_for(turn: Turn, answer: Grammar | None, vocabulary: TokenTable) -> ir.Node | None:
    format = turn.format.for_vocabulary(vocabulary)
    if format == replace(turn.format, special=turn.format.special or ()) and not (
        answer and answer._root_for
    ):
        return None
    return replace(turn, format=format).lower(answer._bound(vocabulary) if answer else None)


def without_reasoning(grammar: Grammar, text: str) -> str:
    """What `text`, which may be unfinished, has so far of the answer after a reasoning block."""
    reader = grammar._to_value
    if not isinstance(reader, partial) or reader.func is not _value_after_reasoning:
        return text
    start, end = reader.args[1] or "", reader.args[2]
    is_in_block = start.startswith(text[: len(start)])
    return text.removeprefix(start).partition(end)[2] if is_in_block else text


def _value_after_reasoning(answer: Grammar, start: str | None, end: str, text: str) -> Any:
    if not text.startswith(start or "") or end not in text:  # The block was optional.
        return answer.value_of(text)
    rest = text.removeprefix(start or "").partition(end)[2]
    newlines = min(len(rest) - len(rest.lstrip("\n")), composition.MAX_NEWLINES_AFTER_REASONING)
    # Newlines after the block are only a separator, unless the answer's grammar needs them.
    readings = [rest[gap:] for gap in range(newlines, -1, -1)]
    return answer.value_of(next(filter(answer.accepts, readings), text))


def _value_of_first_match(alternatives: list[Grammar], text: str) -> Any:
    *tested, last = alternatives
    return next((grammar for grammar in tested if grammar.accepts(text)), last).value_of(text)
