"""Rewrites the patterns of JSON's scalars for other spellings.

A *body* is the pattern between the quotes of a JSON string. Undoing its escapes gives a pattern
over the string's own characters, which can then be written raw or between other quotes.
"""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import product

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.schema.keywords import BOOLEAN, NULL, NUMBER, STRING
from cfgdecode.frontends.schema.terminals import spelling
from cfgdecode.frontends.tools.copying import Copier

_WORD_TYPES = {"true": BOOLEAN, "false": BOOLEAN, "null": NULL}
_OTHER_QUOTE = {0x22: 0x27, 0x27: 0x22}


def by_type(pattern: ir.Node) -> dict[int, ir.Node]:
    """Splits a pattern of JSON scalars by their type. For strings, it gives the body."""
    match pattern:
        case ir.Terminal(inner):
            return by_type(inner)
        case ir.Text(text) if text.startswith('"'):
            return {STRING: ir.Text(text[1:-1])}
        case ir.Text(text) if text in _WORD_TYPES:
            return {_WORD_TYPES[text]: pattern}
        case ir.Sequence((spelling.QUOTE, *body, _)):
            return {STRING: ir.sequence(body)}
        case ir.Difference(keep, drop):
            dropped = by_type(drop)
            return {
                types: ir.Difference(kept, dropped[types]) if types in dropped else kept
                for types, kept in by_type(keep).items()
            }
        case ir.Choice(items):
            found: dict[int, list[ir.Node]] = {}
            for item in items:
                for types, part in by_type(item).items():
                    found.setdefault(types, []).append(part)
            return {types: ir.choice(parts) for types, parts in found.items()}
    return {NUMBER: pattern}


def unescaped(body: ir.Node) -> ir.Node:
    def convert(node: ir.Node) -> ir.Node | None:
        match node:
            case spelling.CHAR | spelling.CANONICAL_CHAR:
                return ir.ANY_CHAR
            case ir.Text(text):
                return ir.Text(_decoded(text)) if "\\" in text else node
            case ir.Excerpt():
                return _rewritten(node, r"\\(?:u....|.)", _decoded)
            case ir.Sequence((spelling.BACKSLASH, _)):
                return spelling.one_of("".join(map(_decoded, _texts(node))))
            case ir.Choice((ir.Chars(plain), ir.Sequence((spelling.BACKSLASH, _)) as escapes)):
                return ir.chars([*plain, *copy(escapes).ranges])  # type: ignore[attr-defined]
        return None

    copy = Copier(convert)
    return copy(body)


def _decoded(text: str) -> str:
    return str(json.loads(f'"{text}"'))


def _rewritten(excerpt: ir.Excerpt, regex: str, rewrite: Callable[[str], str]) -> ir.Excerpt:
    """Each match of `regex` stands for one character, so it has a mark only at its start."""
    text, marks, place = bytearray(), bytearray(), 0
    for found in re.finditer(regex.encode(), excerpt.text):
        new = rewrite(found[0].decode()).encode()
        text += excerpt.text[place : found.start()] + new
        marks += excerpt.marks[place : found.start() + 1] + bytes(len(new) - 1)
        place = found.end()
    return ir.Excerpt(bytes(text + excerpt.text[place:]), bytes(marks + excerpt.marks[place:]))


def _texts(node: ir.Node) -> list[str]:
    """All the texts of a small pattern without loops."""
    match node:
        case ir.Text(text):
            return [text]
        case ir.Chars(ranges):
            return [chr(code) for low, high in ranges for code in range(low, high + 1)]
        case ir.Sequence(items):
            return ["".join(parts) for parts in product(*map(_texts, items))]
    return [text for item in ir.children(node) for text in _texts(item)]


def escaped(node: ir.Node, quote: str) -> ir.Node:
    """A pattern or a whole grammar, as it is written between Python's or JSON's quotes."""

    def spell(ranges: tuple[tuple[int, int], ...]) -> ir.Node:
        return spelling.canonical_chars(ranges) if quote == '"' else _in_single_quotes(ranges)

    return _with_characters(node, rf"[\x00-\x1f\\{quote}]", spell, keeps_excerpts=True)


@lru_cache(maxsize=256)
def _in_single_quotes(ranges: tuple[tuple[int, int], ...]) -> ir.Node:
    """As in JSON, with the two kinds of quote in each other's roles."""

    def swapped(chars: ir.Chars) -> ir.Chars:
        kept = _without(chars, *_OTHER_QUOTE).ranges
        added = [(new, new) for old, new in _OTHER_QUOTE.items() if _has(chars, old)]
        return ir.chars([*kept, *added])

    in_json = spelling.canonical_chars(swapped(ir.Chars(ranges)).ranges)
    return Copier(lambda node: swapped(node) if isinstance(node, ir.Chars) else None)(in_json)


def ending_at(grammar: ir.Node, ends: list[str]) -> ir.Node:
    """`grammar` without the texts that hold one of `ends`, even across its terminals."""
    firsts = {end[0] for end in ends}
    guard = ir.Lookahead(ir.choice(map(ir.Text, ends)), negated=True)

    def spell(ranges: tuple[tuple[int, int], ...]) -> ir.Node:
        chars = ir.Chars(ranges)
        risky = "".join(char for char in firsts if _has(chars, ord(char)))
        guarded = ir.Sequence((guard, spelling.one_of(risky)))
        return ir.Choice((_without(chars, *map(ord, risky)), guarded)) if risky else chars

    return _with_characters(grammar, f"[{re.escape(''.join(firsts))}]", spell)


def _with_characters(
    root: ir.Node,
    changed: str,
    spell: Callable[[tuple[tuple[int, int], ...]], ir.Node],
    keeps_excerpts: bool = False,
) -> ir.Node:
    """`root` with each class of characters replaced by its spelling.

    The regex `changed` matches the characters that are not their own spelling.
    """

    def spell_one(char: str) -> ir.Node:
        return spell(spelling.one_of(char).ranges)

    def convert(node: ir.Node) -> ir.Node | None:
        match node:
            case ir.Chars(ranges):
                return spell(ranges)
            case ir.Text(text):
                runs = enumerate(re.split(f"({changed})", text))
                return ir.sequence(spell_one(r) if n % 2 else ir.Text(r) for n, r in runs if r)
            case ir.Excerpt() if keeps_excerpts:
                return _rewritten(node, changed, lambda char: _texts(spell_one(char))[0])
            case ir.Excerpt() | ir.Tokens() | ir.SetOpener():
                raise GrammarError(
                    "its input is a string, which cannot hold special tokens, %regex substrings "
                    "or unique arrays and objects"
                )
        return None

    return Copier(convert)(root)


def _has(chars: ir.Chars, code: int) -> bool:
    return any(low <= code <= high for low, high in chars.ranges)


def _without(chars: ir.Chars, *codes: int) -> ir.Chars:
    others = ir.chars(chars.ranges, negated=True).ranges
    return ir.chars([*others, *((code, code) for code in codes)], negated=True)
