"""Rewrites the IR of a JSON Schema so that it has the same values in another `Spelling`.

The schema's front end makes only these, which keeps the pass small: terminals for scalars;
terminals for punctuation, named after their marks; a sequence of two brackets and their contents
for an array or object; and `ir.Members` whose entries begin with a key. Rules, choices and repeats
are copied as they are, so every constraint on the values carries over.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.composition import is_any_text, not_starting, without
from cfgdecode.frontends.schema.keywords import ANY, ARRAY, BOOLEAN, NULL, OBJECT, STRING
from cfgdecode.frontends.schema.terminals.spelling import STRING as STRINGS
from cfgdecode.frontends.schema.terminals.spelling import punctuation, regex
from cfgdecode.frontends.tools import strings
from cfgdecode.frontends.tools.copying import Copier
from cfgdecode.frontends.tools.layout import BLANKS, layout_node
from cfgdecode.frontends.tools.spellings import ESCAPING_QUOTES, JSON, WORDS, Spelling, Tag

_SMALL_SCALARS = {"integer", "number", "boolean", "null"}
_COMMA, _COLON = "','", "':'"
_OPENERS, _EMPTY_PAIRS = {"'['": ARRAY, "'{'": OBJECT}, {"'[]'": ARRAY, "'{}'": OBJECT}
_PUNCTUATION = {_COMMA, _COLON, *_OPENERS, *_EMPTY_PAIRS, "']'", "'}'"}


class Style(NamedTuple):
    """A spelling as one grammar uses it. No string or key holds any of `excludes`."""

    spelling: Spelling
    special: tuple[str, ...] = ()  # The names of special tokens.
    excludes: tuple[str, ...] = ()
    blanks: ir.Node = punctuation("flexible").space  # What may stand for a line break.

    def layout(self, text: str) -> ir.Node:
        return layout_node(text, self.special, blanks=self.blanks)


class _Way(NamedTuple):
    """One way to write some scalars: a pattern between two layouts."""

    before: str
    pattern: ir.Node
    after: str


def respell(root: ir.Node, style: Style, string: ir.Node | None = None) -> ir.Node:
    """`string` is a grammar to replace each string value."""
    if style.spelling == JSON and not style.excludes and string is None:
        return root
    respeller = _Respeller(style, string)
    return Copier(respeller.outermost)(root) if style.spelling.tags else respeller.inline(root)


class _Respeller:
    def __init__(self, style: Style, string: ir.Node | None) -> None:
        self._style, self._spelling, self._string = style, style.spelling, string
        self.inline, self._tagged = Copier(self._convert_inline), Copier(self._convert_tagged)
        self._entries = Copier(self._convert_entries)
        in_json = Spelling(sorts_keys=style.spelling.sorts_keys)
        is_json = style.spelling.is_json_inline
        self._in_json: _Respeller = (
            self if is_json else _Respeller(style._replace(spelling=in_json), None)
        )

    def _watched(self, array: ir.Node) -> ir.Node:
        """The engine compares such an array's items as JSON, which Python's notation includes."""
        spelling = self._spelling
        if spelling.item is None and '"' in spelling.quotes and '"' in spelling.key_quotes:
            return self._in_json.inline(array)
        raise GrammarError("uniqueItems over arrays or objects cannot be enforced in this format")

    def _convert_inline(self, node: ir.Node) -> ir.Node | None:
        match node:
            case ir.Sequence((ir.SetOpener(), *_)) if self._in_json is not self:
                return self._watched(node)
            case ir.Terminal() if node.name in _PUNCTUATION:
                return node
            case ir.Terminal():
                return self._scalars(node, is_tagged=False)
            case ir.Text():
                return ir.choice(self._key(node, quote) for quote in self._spelling.key_quotes)
            case ir.Members():
                is_object = any(ir.EMPTY not in entry for entry in node.unlisted)
                ways = self._other_keys if is_object else self._distinct_inline
                return self._members(node, self.inline, node.separator, ways)
        return None

    def outermost(self, node: ir.Node) -> ir.Node | None:
        if isinstance(node, ir.Choice | ir.Rule):
            return None
        if types := _compound_type(node):
            return self._contents(node) if types == OBJECT else self.inline(node)
        # XGrammar's reading of any other root is a value without its tag.
        assert isinstance(node, ir.Terminal)
        stops = tuple(tag.stop for tag in self._spelling.tags if tag.is_raw)
        bare = Spelling(tags=(Tag(STRING, "", "", is_raw=True), Tag(ANY & ~STRING, "", "")))
        style = self._style._replace(spelling=bare, excludes=(*self._style.excludes, *stops))
        return _scalars(style, node, is_tagged=True)

    def _convert_tagged(self, node: ir.Node) -> ir.Node | None:
        """Converts a value, or the items of an array."""
        spelling, layout = self._spelling, self._style.layout
        between_items = f"{spelling.item_closer}{spelling.separator}{spelling.item}"
        if types := _compound_type(node):
            body = self.inline(node) if spelling.item is None else self._contents(node)
            return ir.choice(
                ir.sequence((layout(tag.before), body, layout(tag.after)))
                for tag in spelling.tags
                if tag.types & types
            )
        if isinstance(node, ir.Members):
            return self._members(node, self._tagged, layout(between_items), self._distinct_tagged)
        if isinstance(node, ir.Terminal):
            return layout(between_items) if node.name == _COMMA else self._scalars(node, True)
        return None

    def _contents(self, node: ir.Node) -> ir.Node:
        """The tagged entries of an object, or the tagged items of an array."""
        spelling, layout = self._spelling, self._style.layout
        if not isinstance(node, ir.Sequence):
            return ir.EMPTY
        if _compound_type(node) == OBJECT:
            return ir.sequence((layout(spelling.opener), self._entries(node.items[1])))
        if isinstance(node.items[0], ir.SetOpener):
            return self._watched(node)
        items = self._tagged(node.items[1])
        return ir.sequence((layout(spelling.item or ""), items, layout(spelling.item_closer)))

    def _convert_entries(self, node: ir.Node) -> ir.Node | None:
        """An entry's opener counts as part of the separator, since a key must be one pattern."""
        spelling, layout = self._spelling, self._style.layout
        match node:
            case ir.Members():
                if node.unlisted and spelling.closer is not None:
                    raise GrammarError(
                        "this format repeats each key after its value, so an object cannot have "
                        'other keys than those that it lists under "properties"'
                    )
                separator = layout(spelling.separator + spelling.opener)
                return self._members(node, self._entries, separator, self._other_tagged_keys)
            case ir.Sequence((ir.Text() as key, *rest)):
                name = self._bare_key(key, is_tagged=True)
                closer = () if spelling.closer is None else (name, layout(spelling.closer))
                return ir.sequence((name, self._entries(ir.sequence(rest)), *closer))
            case ir.Sequence((ir.Terminal(name=name), value)) if name == _COLON:
                return ir.sequence((layout(spelling.key_end), self._tagged(value)))
        return None

    def _members(
        self,
        node: ir.Members,
        copy: Copier,
        separator: ir.Node,
        ways_of: Callable[[ir.Node], list[_Way]],
    ) -> ir.Node:
        """The engine compares unlisted keys as texts, so each must be one pattern without tokens.

        A special token around a key therefore moves into the separator and the rest of the entry.
        """
        if self._spelling.sorts_keys:  # The model has learnt an order of its own.
            node = replace(node, order="any")
        ways = {key: ways_of(key) for key, _ in node.unlisted if key is not ir.EMPTY}
        around = {(way.before, way.after) for each in ways.values() for way in each}
        if not any(name in "".join(pair) for pair in around for name in self._style.special):
            keys = {
                key: ir.Terminal(ir.choice(self._node(way, exact=True) for way in each), "a key")
                for key, each in ways.items()
            }
            return copy.members(node, separator, lambda key: keys.get(key, key))
        if len(around) > 1 or node.listed:
            raise GrammarError(
                "this format has special tokens around each value, so unique items or other keys "
                "can be enforced only if all are strings, or all are numbers"
            )
        before, after = map(self._style.layout, around.pop())

        def inner(key: ir.Node) -> ir.Node:
            patterns = ir.choice(way.pattern for way in ways[key])
            return ir.Terminal(ir.Difference(patterns, ir.EMPTY), "a key")

        new = copy.members(node, ir.sequence((separator, before)), inner)
        new.unlisted = tuple([(key, ir.sequence((after, rest))) for key, rest in new.unlisted])
        new.needed = tuple([(index, ir.sequence((after, rest))) for index, rest in new.needed])
        return ir.sequence((before, new))

    def _node(self, way: _Way, exact: bool = False) -> ir.Node:
        layout = self._style.layout
        middle = way.pattern if exact else ir.Terminal(way.pattern, "a key")
        return ir.sequence((layout(way.before), middle, layout(way.after)))

    def _key(self, key: ir.Text, quote: str) -> ir.Node:
        if not quote:
            return self._bare_key(key, is_tagged=False)
        if quote == '"':
            return ir.NOTHING if self._is_excluded(key.text[1:-1]) else key
        return self._node(_quoted(self._style, strings.by_type(key)[STRING], quote))

    def _bare_key(self, key: ir.Text, is_tagged: bool) -> ir.Node:
        name = json.loads(key.text)
        if not _key_matcher(self._spelling, is_tagged)(name):
            raise GrammarError(f"this format has no way to write the key {name!r}")
        return ir.NOTHING if self._is_excluded(name) else ir.Text(name)

    def _is_excluded(self, text: str) -> bool:
        return any(excluded in text for excluded in self._style.excludes)

    def _other_keys(self, key: ir.Node, is_tagged: bool = False) -> list[_Way]:
        body, quote = _types_of(key).get(STRING, ir.NOTHING), self._spelling.key_quotes[0]
        if quote and not is_tagged:
            return [_quoted(self._style, body, quote)]
        bare = ir.Intersection(
            (strings.unescaped(body), regex(self._spelling.key_regex(is_tagged)))
        )
        return [_Way("", without(bare, self._style.excludes), "")]

    def _other_tagged_keys(self, key: ir.Node) -> list[_Way]:
        return self._other_keys(key, is_tagged=True)

    def _distinct_inline(self, key: ir.Node) -> list[_Way]:
        return [self._distinct(types, pattern) for types, pattern in _types_of(key).items()]

    def _distinct_tagged(self, key: ir.Node) -> list[_Way]:
        ways = []
        for types, pattern in _types_of(key).items():
            tag = next(tag for tag in self._spelling.tags if tag.types & types)
            if tag.is_raw:
                left, right = map(ir.Text, tag.padding)
                raw = _raw(self._style, tag, strings.unescaped(pattern))
                way = _Way("", ir.Sequence((left, raw, right)), "")
            else:
                way = self._distinct(types, pattern)
            before, after = tag.before.rstrip(BLANKS), tag.after.lstrip(BLANKS)
            ways.append(_Way(before + way.before, way.pattern, way.after + after))
        return ways

    def _distinct(self, types: int, pattern: ir.Node) -> _Way:
        """The one spelling that each of these scalars has in a set."""
        if types == STRING:
            return _quoted(self._style, pattern, self._spelling.quotes[0])
        return _Way("", pattern, "")

    def _scalars(self, terminal: ir.Terminal, is_tagged: bool) -> ir.Node:
        if self._string is None:
            is_shared = terminal is STRINGS or terminal.name in _SMALL_SCALARS
            return (_shared_scalars if is_shared else _scalars)(self._style, terminal, is_tagged)
        grammar, layout = self._string, self._style.layout
        tags = [tag for tag in self._spelling.tags if tag.types & STRING]
        tag, quote = tags[0] if tags else Tag(STRING, "", ""), self._spelling.quotes[0]
        if tag.is_raw:
            (left, right), stop = tag.padding, tag.stop
            body = strings.ending_at(grammar, [stop, right + stop])
            before, after = tag.before.rstrip(BLANKS), tag.after.lstrip(BLANKS)
            return ir.sequence((layout(before), ir.Text(left), body, ir.Text(right), layout(after)))
        if quote in ESCAPING_QUOTES:
            body = strings.escaped(grammar, quote)
        else:
            body = strings.ending_at(grammar, [quote])
        return ir.sequence((layout(tag.before + quote), body, layout(quote + tag.after)))


@lru_cache(maxsize=64)
def _key_matcher(spelling: Spelling, is_tagged: bool) -> Callable[[str], object]:
    return re.compile(spelling.key_regex(is_tagged)).fullmatch


def _compound_type(node: ir.Node) -> int:
    """ARRAY or OBJECT if `node` is the brackets of one with their contents; otherwise 0."""
    match node:
        case ir.Sequence((ir.Terminal(name=name), *_)):
            return _OPENERS.get(name, 0)
        case ir.Terminal(name=name):
            return _EMPTY_PAIRS.get(name, 0)
    return 0


def _types_of(node: ir.Node) -> dict[int, ir.Node]:
    assert isinstance(node, ir.Terminal)
    return strings.by_type(node.pattern)


def _scalars(style: Style, terminal: ir.Terminal, is_tagged: bool) -> ir.Node:
    def inline(types: int, pattern: ir.Node) -> Iterator[ir.Node]:
        if types == STRING:
            for quote in style.spelling.quotes:
                before, body, after = _quoted(style, pattern, quote)
                yield _around(style, before, ir.Terminal(body, terminal.name), after)
            return
        if types & (BOOLEAN | NULL) and style.spelling.has_python_words:
            pattern = ir.Choice((pattern, Copier(_python_word)(pattern)))
        yield terminal if pattern is terminal.pattern else ir.Terminal(pattern, terminal.name)

    ways: list[ir.Node] = []
    for types, pattern in strings.by_type(terminal.pattern).items():
        if not is_tagged:
            ways += inline(types, pattern)
        for tag in style.spelling.tags if is_tagged else ():
            if tag.types & types and tag.is_raw:
                ways.append(_padded(style, tag, strings.unescaped(pattern), terminal.name))
            elif tag.types & types:
                ways.append(
                    _around(style, tag.before, ir.choice(inline(types, pattern)), tag.after)
                )
    return ir.choice(ways)


# Many schemas share these terminals, and the engine remembers those that it has loaded.
_shared_scalars = lru_cache(maxsize=256)(_scalars)


def _python_word(node: ir.Node) -> ir.Node | None:
    return ir.Text(WORDS[node.text]) if isinstance(node, ir.Text) else None


def _around(style: Style, before: str, node: ir.Node, after: str) -> ir.Node:
    return ir.sequence((style.layout(before), node, style.layout(after)))


def _quoted(style: Style, body: ir.Node, quote: str) -> _Way:
    if quote not in ESCAPING_QUOTES:
        raw = without(strings.unescaped(body), (quote, *style.excludes), quote)
        return _Way(quote, raw, quote)
    if quote != '"':
        body = strings.escaped(strings.unescaped(body), quote)
    mark = ir.Text(quote)
    return _Way("", ir.Sequence((mark, without(body, style.excludes), mark)), "")


def _raw(style: Style, tag: Tag, characters: ir.Node) -> ir.Node:
    """Where one raw tag extends another, as CDATA does, a text is read with the longer one."""
    pattern = without(characters, (*filter(None, [tag.stop]), *style.excludes), tag.stop)
    for other in style.spelling.tags:
        extra = other.before.removeprefix(tag.before)
        if other.before.startswith(tag.before) and extra.strip(BLANKS):
            pattern = not_starting(pattern, ir.Text(extra.rstrip(BLANKS)))
    return pattern


def _padded(style: Style, tag: Tag, characters: ir.Node, name: str) -> ir.Node:
    """A reader drops the padding where it finds it, so a bare string must not seem to have any."""
    pattern = _raw(style, tag, characters)
    node: ir.Node = ir.Terminal(pattern, name)
    if any(tag.padding) and not is_any_text(characters):
        left, right = map(ir.Text, tag.padding)
        edges = left, ir.Sequence((ir.ANY_TEXT, right, ir.TEXT_END))
        bare = not_starting(pattern, ir.choice(compress(edges, tag.padding)))
        node = ir.Choice((ir.Sequence((left, node, right)), ir.Terminal(bare, name)))
    return _around(style, tag.before.rstrip(BLANKS), node, tag.after.lstrip(BLANKS))
