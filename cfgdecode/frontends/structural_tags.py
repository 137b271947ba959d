"""Structural tags: XGrammar's JSON notation for free text with constrained parts.

vLLM and SGLang write their tool-call constraints in it. Each format is read by the method of its
name, whose keyword parameters are the format's fields, so an unknown field is refused, not ignored.
"""

import inspect
import json
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from functools import cache, lru_cache, partial
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from cfgdecode import ir
from cfgdecode._core import Constraint, TokenTable, byte_vocabulary
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.composition import capture, marked, repeat, special_names, text_without
from cfgdecode.frontends.schema import read_schema
from cfgdecode.frontends.schema.terminals.spelling import at_most, punctuation
from cfgdecode.frontends.syntaxes import lower_xgrammar_grammar, lower_xgrammar_regex
from cfgdecode.frontends.tools.definitions import NO_ARGUMENTS
from cfgdecode.frontends.tools.respelling import Style, respell
from cfgdecode.frontends.tools.spellings import STYLES
from cfgdecode.frontends.tools.values import read_value

VALUES = "json_schema"  # The name under which the texts of schemas are captured.
_MAX_DEPTH = 100
_MAX_NAME = 100
_TASK = "reading a structural tag with too many triggers, excludes or token sets"
_FORMATS = (
    *("const_string", "json_schema", "regex", "grammar", "any_text"),
    *("token", "exclude_token", "any_tokens"),
    *("sequence", "or", "optional", "plus", "star", "repeat"),
    *("tag", "tags_with_separator", "triggered_tags", "token_triggered_tags"),
    *("dispatch", "token_dispatch"),
)

Object = dict[str, Any]
Array = list[Any]
Branch = tuple[ir.Node, ir.Node]  # The free text that leads up to a part, and the part.


class StructuralTag:
    """A tag for any vocabulary. `root` is what it means for one without special tokens."""

    def __init__(self, tag: Any, whitespace: str) -> None:
        try:
            self._tag = json.loads(tag if isinstance(tag, str | bytes) else _as_json(tag))
        except (TypeError, ValueError) as error:
            raise GrammarError(f"the structural tag is not JSON: {error}") from None
        except RecursionError:
            raise LimitExceeded("the structural tag is nested too deeply to be read") from None
        self._whitespace = whitespace
        self._findings = _Findings()
        self.root = _Reader(None, whitespace, self._findings).read(_format_in(self._tag))

    def root_for(self, vocabulary: TokenTable) -> ir.Node:
        """Which parts of its strings are special tokens, only a vocabulary can tell."""
        is_plain = not (vocabulary.special_tokens or self._findings.has_tokens)
        if is_plain or vocabulary is byte_vocabulary():
            return self.root
        return _Reader(vocabulary, self._whitespace, self._findings).read(_format_in(self._tag))

    def __reduce__(self) -> tuple[Any, ...]:
        return StructuralTag, (self._tag, self._whitespace)


class _Findings:
    """What one reading of a tag leaves for the next."""

    def __init__(self) -> None:
        self.schemas: dict[Hashable, ir.Node] = {}
        self.has_tokens = False


def _as_json(tag: Any) -> str:
    """XGrammar's own objects are Pydantic models."""
    return json.dumps(tag, default=lambda part: getattr(part, "model_dump", None)())  # type: ignore[misc]


def read_structural_tag(tag: Any, vocabulary: TokenTable, whitespace: str) -> ir.Node:
    """Read a parsed tag for one vocabulary."""
    return _Reader(vocabulary, whitespace, _Findings()).read(_format_in(tag))


def _format_in(tag: Any) -> Any:
    """Takes `{"format": ...}`, or the older form `{"structures": ..., "triggers": ...}`."""
    if not isinstance(tag, dict) or ("format" in tag) == ("structures" in tag):
        raise GrammarError('a structural tag is an object with either "format" or "structures"')
    if "format" in tag and (others := sorted(tag.keys() - {"type", "format"})):
        raise GrammarError(f"{others[0]!r} beside 'format' in a structural tag cannot be enforced")
    return tag["format"] if "format" in tag else _as_format(tag)


def _as_format(tag: dict[str, Any]) -> dict[str, Any]:
    tags = [
        {
            "begin": structure.get("begin"),
            "content": {"type": "json_schema", "json_schema": structure.get("schema")},
            "end": structure.get("end"),
        }
        for structure in _all_of(dict, tag["structures"], "structures")
    ]
    options = {name: value for name, value in tag.items() if name != "structures"}
    return options | {"type": "triggered_tags", "tags": tags}


def _all_of(kind: Any, items: Any, field: str) -> list[Any]:
    if not isinstance(items, list | tuple) or not all(isinstance(item, kind) for item in items):
        raise GrammarError(f"{field!r} in a structural tag must be a list of {_named(kind)}")
    return list(items)


def _markers(items: Any, field: str) -> list[str]:
    if "" in _all_of(str, items, field):
        raise GrammarError(f"{field!r} in a structural tag cannot hold an empty string")
    return list(items)


def _classes(hint: Any) -> tuple[type, ...]:
    members = get_args(hint) if isinstance(hint, UnionType) else [hint]
    return tuple(get_origin(member) or member for member in members if member is not NoneType)


def _named(hint: Any) -> str:
    return " or ".join(kind.__name__ for kind in _classes(hint))


@cache
def _fields_of(kind: str) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(getattr(_Reader, f"_{kind}")).parameters
    return {name: parameter for name, parameter in parameters.items() if name != "self"}


class _Reader:
    """Reads formats. Each is read by a copy of the reader, so a tag's ends apply only inside it."""

    def __init__(self, vocabulary: TokenTable | None, whitespace: str, findings: _Findings) -> None:
        self._vocabulary, self._whitespace, self._findings = vocabulary, whitespace, findings
        self._work = Work("compile_work", 1 / 10)  # A step lists a token or compares a character.
        self._special = special_names(vocabulary) if vocabulary else ()
        self._inner_special = special_names(vocabulary, with_ends=False) if vocabulary else ()
        self._depth = 0
        self._ends: Sequence[str] = ()  # The ends of the enclosing tag, which also end free text.
        self._end_tokens: Sequence[int | str] = ()

    def read(self, part: Any, default_kind: str | None = None) -> ir.Node:
        kind = part.get("type", default_kind) if isinstance(part, dict) else None
        if kind not in _FORMATS:
            raise GrammarError(
                f"no structural tag format {kind or part!r:.60}; there are {', '.join(_FORMATS)}"
            )
        known = _fields_of(kind)
        fields = {k: value for k, value in part.items() if k != "type" and value is not None}
        for name, value in fields.items():
            if name not in known:
                raise GrammarError(f"{name!r} in a {kind} format cannot be enforced")
            if not isinstance(value, _classes(hint := known[name].annotation)):
                raise GrammarError(f"{name!r} in a {kind} format must be {_named(hint)}")
        for name, parameter in known.items():
            if parameter.default is parameter.empty and name not in fields:
                raise GrammarError(f"a {kind} format needs {name!r}")
        if self._depth == _MAX_DEPTH:
            raise LimitExceeded(f"a structural tag is nested more than {_MAX_DEPTH} deep")
        inner = copy(self)
        inner._depth += 1
        node: ir.Node = getattr(inner, f"_{kind}")(**fields)
        return node

    def _const_string(self, value: str) -> ir.Node:
        return marked(value, self._special)

    def _json_schema(
        self,
        json_schema: Object | bool | str = True,
        style: str = "json",
        any_order: bool = False,
        max_whitespace_cnt: int | None = None,
        excludes: Array | None = None,
    ) -> ir.Node:
        if style not in STYLES:
            raise GrammarError(f"no style {style!r:.60} of a schema; there are {', '.join(STYLES)}")
        spelling, stops = STYLES[style], tuple(_markers(excludes or [], "excludes"))
        self._work.spend(sum(map(len, stops)) * 10, _TASK)
        whitespace = self._whitespace if max_whitespace_cnt is None else at_most(max_whitespace_cnt)
        order = "any" if any_order else "required"
        if spelling.closer is not None and json_schema == {"type": "object"}:
            json_schema = NO_ARGUMENTS  # Its keys cannot be written twice, so XGrammar allows none.
        has_tags, known = bool(spelling.tags), self._findings.schemas
        if (key := (id(json_schema), whitespace, order, has_tags)) not in known:
            known[key] = _read_schema(json_schema, whitespace, order, prefers_objects=has_tags)
        # Tags stand on lines of their own even where JSON is to be compact.
        blanks = punctuation("flexible" if max_whitespace_cnt is None else whitespace).space
        node = respell(known[key], Style(spelling, self._special, stops, blanks))
        if has_tags:
            node = ir.sequence((margin := ir.Terminal(blanks), node, margin))
        return capture(node, VALUES, partial(_value_of, json_schema, style))

    def _regex(self, pattern: str) -> ir.Node:
        return lower_xgrammar_regex(pattern)

    def _grammar(self, grammar: str, syntax: str = "ebnf") -> ir.Node:
        return lower_xgrammar_grammar(grammar)  # vLLM calls every syntax without "::=" Lark.

    def _any_text(
        self,
        excludes: Array | None = None,
        max_chars: int | None = None,
        max_tokens: int | None = None,
    ) -> ir.Node:
        stops = _markers(excludes or [], "excludes")
        if max_chars is None and max_tokens is None:
            return self._free_text(stops)
        if max_tokens is not None and max_tokens < 0:
            raise GrammarError(f"max_tokens cannot be {max_tokens}")
        text: ir.Node = text_without(*self._with_ends(stops), max_chars=max_chars)
        if max_tokens is not None:
            text = ir.TokenLimit(text, max_tokens) if max_tokens else ir.EMPTY
        return ir.Terminal(text, "free text")

    def _token(self, token: int | str) -> ir.Node:
        return ir.Tokens(tuple(self._ids([token])))

    def _exclude_token(self, exclude_tokens: Array | None = None) -> ir.Node:
        self._work.spend(self._vocabulary.size if self._vocabulary else 0, _TASK)
        return ir.Tokens((*self._ids(exclude_tokens or []), *self._end_tokens), negated=True)

    def _any_tokens(
        self, exclude_tokens: Array | None = None, max_tokens: int | None = None
    ) -> ir.Node:
        tokens = repeat(self._exclude_token(exclude_tokens), 0, max_tokens, "")
        excluded = [*(exclude_tokens or []), *self._end_tokens]
        if self._vocabulary or not all(isinstance(name, str) for name in excluded):
            return tokens
        # Where a text is checked or parsed, tokens are their names, and are not counted.
        return ir.Terminal(text_without(*map(str, excluded)), "free text")

    def _sequence(self, elements: Array) -> ir.Node:
        return ir.sequence(map(self.read, elements))

    def _or(self, elements: Array) -> ir.Node:
        return ir.choice(map(self.read, elements))

    def _optional(self, content: Object) -> ir.Node:
        return self._repeat(0, 1, content)

    def _plus(self, content: Object) -> ir.Node:
        return self._repeat(1, -1, content)

    def _star(self, content: Object) -> ir.Node:
        return self._repeat(0, -1, content)

    def _repeat(self, min: int, max: int, content: Object) -> ir.Node:
        return repeat(self.read(content), min, None if max == -1 else max, "")

    def _tag(self, begin: str | Object, content: Object, end: str | Array | Object) -> ir.Node:
        opening = self._const_string(begin) if isinstance(begin, str) else self.read(begin, "token")
        if isinstance(end, dict):
            closing = self.read(end, "token")
            self._ends, self._end_tokens = (), self._ids([end.get("token")])
        else:
            ends = _all_of(str, [end] if isinstance(end, str) else end, "end")
            closing = ir.choice(map(self._const_string, ends))
            self._ends, self._end_tokens = list(filter(None, ends)), ()
        return ir.Rule("tag", ir.sequence([opening, self.read(content), closing]))

    def _tags_with_separator(
        self,
        tags: Array,
        separator: str,
        at_least_one: bool = False,
        stop_after_first: bool = False,
    ) -> ir.Node:
        tag = ir.choice(self.read(tag, "tag") for tag in tags)
        others = ir.Repeat(ir.sequence([self._const_string(separator), tag]))
        several = tag if stop_after_first else ir.sequence([tag, others])
        return several if at_least_one else ir.optional(several)

    def _triggered_tags(
        self,
        triggers: Array,
        tags: Array,
        at_least_one: bool = False,
        stop_after_first: bool = False,
        excludes: Array | None = None,
    ) -> ir.Node:
        stops = [*_markers(triggers, "triggers"), *_markers(excludes or [], "excludes")]
        self._work.spend(len(triggers) * len(tags), _TASK)
        by_trigger: dict[str, list[ir.Node]] = {}
        for tag in _all_of(dict, tags, "tags"):
            begin = tag.get("begin")
            matching = {t for t in triggers if isinstance(begin, str) and begin.startswith(t)}
            if len(matching) != 1:
                raise GrammarError(f"a tag must begin with exactly one trigger, unlike {begin!r}")
            by_trigger.setdefault(matching.pop(), []).append(self.read(tag, "tag"))
        branches = [(self._free_text(stops, t), ir.choice(n)) for t, n in by_trigger.items()]
        return _interleave(branches, self._free_text(stops), at_least_one, stop_after_first)

    def _token_triggered_tags(
        self,
        trigger_tokens: Array,
        tags: Array,
        exclude_tokens: Array | None = None,
        at_least_one: bool = False,
        stop_after_first: bool = False,
    ) -> ir.Node:
        free = self._any_tokens([*trigger_tokens, *(exclude_tokens or [])])
        tag = ir.choice(self.read(tag, "tag") for tag in tags)
        return _interleave([(free, tag)], free, at_least_one, stop_after_first)

    def _dispatch(self, rules: Array, loop: bool = True, excludes: Array | None = None) -> ir.Node:
        triggers = _markers([trigger for trigger, _ in _pairs(rules)], "rules")
        stops = [*triggers, *_markers(excludes or [], "excludes")]
        branches = [
            (self._free_text(stops, t), ir.sequence([self._const_string(t), self.read(content)]))
            for t, content in rules
        ]
        return _interleave(branches, self._free_text(stops), False, not loop)

    def _token_dispatch(
        self, rules: Array, loop: bool = True, exclude_tokens: Array | None = None
    ) -> ir.Node:
        free = self._any_tokens([*(token for token, _ in _pairs(rules)), *(exclude_tokens or [])])
        part = ir.choice(ir.sequence([self._token(t), self.read(content)]) for t, content in rules)
        return _interleave([(free, part)], free, False, not loop)

    def _ids(self, tokens: Iterable[Any]) -> list[int | str]:
        """The ids of `tokens`, each of which is given by its id, its name or its text."""
        self._findings.has_tokens, vocabulary = True, self._vocabulary
        ids = _all_of(int | str, tokens, "tokens")
        for place, token in enumerate(ids):
            if vocabulary and isinstance(token, str) and token not in vocabulary.special_tokens:
                self._work.spend(vocabulary.size, _TASK)
                spellings = list(map(vocabulary.token_bytes, range(vocabulary.size)))
                if (text := token.encode(errors="replace")) not in spellings:
                    raise GrammarError(f"the vocabulary has no token {token!r}")
                ids[place] = spellings.index(text)
        return ids

    def _with_ends(self, stops: list[str], trigger: str = "") -> tuple[str, ...]:
        """The ends of the enclosing tag end free text too."""
        stops = [*stops, *self._ends]
        self._work.spend(sum(map(len, stops)) * (len(trigger) + 10), _TASK)
        return tuple(stops)

    def _free_text(self, stops: list[str], trigger: str = "") -> ir.Node:
        """Text and special tokens that spell none of `stops`."""
        ends = self._with_ends(stops, trigger)
        text = ir.Terminal(text_without(*ends, trigger=trigger), "free text")
        names = [n for n in _apart(self._inner_special, ends) if n not in self._end_tokens]
        if not names:
            return text
        return ir.sequence((text, ir.Repeat(ir.Sequence((ir.Tokens(tuple(names)), text)))))


@lru_cache(maxsize=64)
def _apart(names: tuple[str, ...], stops: tuple[str, ...]) -> list[str]:
    """The names that can be no part of a stop, whatever text is beside them."""
    starts = tuple({stop[:n] for stop in stops for n in range(1, min(len(stop), _MAX_NAME))})
    ends = tuple({stop[-n:] for stop in stops for n in range(1, min(len(stop), _MAX_NAME))})
    return [
        name
        for name in names
        if len(name) < _MAX_NAME and not (name.endswith(starts) or name.startswith(ends))
        if not any(name in stop or stop in name for stop in stops)
    ]


def _read_schema(schema: Any, whitespace: str, order: str, prefers_objects: bool) -> ir.Node:
    """Without a tag around it, any other value could not be told from an object's entries."""
    read = partial(read_schema, whitespace=whitespace, key_order=order, as_xgrammar=True)
    if prefers_objects:
        with suppress(GrammarError):  # It allows no object, or has a fault that is raised below.
            return read({} if schema is True else schema, only_objects=True)[0]
    return read(schema)[0]


def _value_of(schema: Any, style: str, text: str) -> Any:
    spelling = STYLES[style]
    root = _read_schema(schema, "flexible", "any", prefers_objects=bool(spelling.tags))
    return read_value(text, spelling, Constraint(root, byte_vocabulary()).matcher())


def _pairs(rules: list[Any]) -> list[Any]:
    if not all(isinstance(rule, list) and len(rule) == 2 for rule in rules):
        raise GrammarError("each of 'rules' in a structural tag is a trigger and a format")
    return rules


def _interleave(
    branches: list[Branch], last_text: ir.Node, opens_with_part: bool, only_one: bool
) -> ir.Node:
    """Constrained parts with free text around them. With `only_one`, a part ends the text."""
    led_in = ir.choice(map(ir.sequence, branches))
    first = ir.choice(part for _, part in branches)
    if only_one:
        return first if opens_with_part else ir.choice([last_text, led_in])
    return ir.sequence([first if opens_with_part else ir.EMPTY, ir.Repeat(led_in), last_text])
