"""Terminals as llguidance's lexer reads them, where they are called lexemes.

The lexer runs all the lexemes that the parser expects side by side. It stops as soon as a lazy one
matches. Otherwise it reads on while any of them could still match, and it never goes back. The text
then counts as each lexeme that matches it, unless it is ignored text.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter

from cfgdecode import ir
from cfgdecode._core import byte_vocabulary, matches_nothing
from cfgdecode.frontends.common.limits import Work
from cfgdecode.ir.graph import reachable
from cfgdecode.ir.lengths import length_bounds

TASK = "setting up the lexer"
IGNORED_TEXT = "ignored text"  # The name of the lexeme for all of %ignore.
_MAX_COMPARED_BYTES = 500  # The states of an excerpt are quadratic in its length.
ANY_FIRST = (1 << 129) - 1


@dataclass(slots=True, eq=False)
class Lexeme(ir.Node):
    """A pattern for non-empty text, and the other lexemes that can get in its way."""

    name: str
    pattern: ir.Node
    prefixes: ir.Node
    can_be_empty: bool  # Whether the pattern as it is written can.
    is_lazy: bool = False
    stop: tuple[ir.Node, str] | None = None  # The two parts of a lexeme with `stop="..."`.
    max_tokens: int | None = None
    number: int = 0  # Sets are listed by this, so that a text always gives the same IR.
    first: int = 0  # As in `_first_characters`.
    ties: set[Lexeme] = field(default_factory=set)  # These match one of its texts too.
    longer: set[Lexeme] = field(default_factory=set)  # These read on after one of its texts.
    cutting: set[Lexeme] = field(default_factory=set)  # These lazy ones match a start of one.
    rivals: Lexemes = frozenset()  # All that can get in its way.

    def __reduce__(self) -> tuple[object, ...]:  # Pickle would recurse through all its rivals.
        attributes = self.is_lazy, self.stop, self.max_tokens
        return Lexeme, (self.name, self.pattern, ir.NOTHING, self.can_be_empty, *attributes)


Lexemes = frozenset[Lexeme]
NO_LEXEMES: Lexemes = frozenset()


def in_order(lexemes: Iterable[Lexeme]) -> list[Lexeme]:
    return sorted(lexemes, key=attrgetter("number"))


def overlap(*patterns: ir.Node) -> bool:
    return not matches_nothing(ir.Terminal(ir.Intersection(patterns)), byte_vocabulary())


def find_rivals(lexemes: Sequence[Lexeme], work: Work) -> None:
    """Fill in how each lexeme relates to the others."""
    known: dict[ir.Node, int] = {}
    for lexeme in lexemes:
        lexeme.first = _first_characters(lexeme.pattern, known)
    plain = [lexeme for lexeme in lexemes if not lexeme.is_lazy and not lexeme.max_tokens]
    texts = {lexeme.pattern.text: lexeme for lexeme in plain if type(lexeme.pattern) is ir.Text}
    shorter: list[str] = []
    for text in sorted(texts):
        while shorter and not text.startswith(shorter[-1]):
            shorter.pop()
        work.spend(len(shorter), TASK)
        for start in shorter:
            texts[start].longer.add(texts[text])
        shorter.append(text)
    literals = set(texts.values())
    long = {lexeme for lexeme in lexemes if lexeme not in literals and _has_long_excerpt(lexeme)}
    for lexeme in long:
        lexeme.cutting.update([lexeme] if lexeme.is_lazy else [])
    compared = [lexeme for lexeme in lexemes if lexeme not in long]
    others = [lexeme for lexeme in compared if lexeme not in literals]
    for lexeme in compared:
        candidates = others if lexeme in literals else compared
        work.spend(len(candidates) / 10, TASK)
        extended = ir.Sequence((lexeme.pattern, ir.ANY_CHAR))
        for other in candidates:
            if lexeme.first & other.first:
                work.spend(50, TASK)
                # Whether a lexeme has tokens left is not a matter of text, so it never reads on.
                if not other.max_tokens and overlap(extended, other.prefixes):
                    lexeme.longer.add(other)
                may_tie = lexeme.number < other.number and not (
                    lexeme.max_tokens or other.max_tokens
                )
                if may_tie and overlap(lexeme.pattern, other.pattern):
                    lexeme.ties.add(other)
                    other.ties.add(lexeme)
                if other.is_lazy and overlap(lexeme.pattern, _after(other, lexeme)):
                    lexeme.cutting.add(other)


def _has_long_excerpt(lexeme: Lexeme) -> bool:
    nodes = reachable(lexeme.pattern)
    return any(type(node) is ir.Excerpt and len(node.text) > _MAX_COMPARED_BYTES for node in nodes)


def settle_rivals(following: dict[Lexeme, int], ignored: Lexeme | None, work: Work) -> None:
    """Fill in `rivals`, without those that never matter. `following` is as in `as_lexed`."""
    needed = {}
    for lexeme, bits in following.items():
        work.spend(40 * len(lexeme.longer), TASK)
        own = {lexeme} & lexeme.longer  # Where a name reads on anyway, a keyword adds nothing.
        texts = _less(_extended(lexeme.pattern, bits), [x.prefixes for x in own])
        needed[lexeme] = own | {x for x in lexeme.longer - own if overlap(texts, x.prefixes)}
    for lexeme in following:  # A text that counts as several lexemes needs its rival in each.
        tied = lexeme.longer & NO_LEXEMES.union(*(needed[other] for other in lexeme.ties))
        if lexeme in lexeme.longer:
            covered = lexeme.prefixes
            tied = {x for x in tied if x in x.longer or overlap(ir.Difference(x.prefixes, covered))}
        lexeme.longer = needed[lexeme] | tied
        lexeme.rivals = frozenset(lexeme.longer | lexeme.cutting | (lexeme.ties & {ignored}))


def _reads_on(lexemes: list[Lexeme], pattern: ir.Node, following: int) -> bool:
    if following == ANY_FIRST:
        return True
    return overlap(_extended(pattern, following), ir.choice(x.prefixes for x in lexemes))


def _extended(pattern: ir.Node, following: int) -> ir.Node:
    return ir.Sequence((pattern, _characters(following)))


@lru_cache(maxsize=256)
def _characters(bits: int) -> ir.Node:
    ranges = [(code, code) for code in range(128) if bits >> code & 1]
    ranges += [(128, ir.MAX_CODE_POINT)] * (bits >> 128)
    return ir.chars(ranges)


def gets_in_way(
    rival: Lexeme, members: Sequence[Lexeme], pattern: ir.Node, known: Lexemes, following: int
) -> bool:
    """Whether `as_lexed` would lose more texts with `rival` beside the `known` ones."""
    if not all(rival in member.rivals for member in members):
        return False
    if rival.is_lazy or rival.name == IGNORED_TEXT:
        return True
    covered = [other.prefixes for other in in_order(known)]
    return not members[0].is_lazy and overlap(
        _less(_extended(pattern, following), covered), rival.prefixes
    )


def _after(lazy: Lexeme, cut: Lexeme) -> ir.Node:
    """The texts of `cut` that are lost because `lazy` has matched. Lazy lexemes win ties."""
    return ir.Sequence((lazy.pattern, ir.Repeat(ir.ANY_CHAR, int(cut.is_lazy))))


def tie_classes(
    lexemes: Collection[Lexeme], work: Work
) -> list[tuple[tuple[Lexeme, ...], ir.Node]]:
    """Each set of `lexemes` that one text can count as, with the pattern of such texts."""
    classes: list[tuple[tuple[Lexeme, ...], ir.Node]] = []
    done: set[Lexeme] = set()
    for lexeme in sorted(lexemes, key=lambda each: (len(each.ties), each.number)):
        tied = in_order(x for x in lexeme.ties if x in lexemes and x.is_lazy == lexeme.is_lazy)
        work.spend(1 + len(lexeme.ties), TASK)
        pattern = _less(lexeme.pattern, [other.pattern for other in tied if other in done])
        parts: list[tuple[tuple[Lexeme, ...], ir.Node]] = [((lexeme,), pattern)]
        done.add(lexeme)
        for other in [other for other in tied if other not in done]:
            work.spend(100 * len(parts), TASK)
            split = []
            for members, part in parts:
                split.append(((*members, other), ir.Intersection((part, other.pattern))))
                split.append((members, ir.Difference(part, other.pattern)))  # type: ignore[arg-type]
            parts = [(members, part) for members, part in split if overlap(part)]
        classes += parts
    return classes


def as_lexed(
    members: Sequence[Lexeme],
    pattern: ir.Node,
    rivals: Collection[Lexeme],
    ignored: Lexeme | None,
    following: int,
) -> ir.Node:
    """The texts of a class of `tie_classes` that the lexer gives when it also expects `rivals`.

    `following` has the characters that can come next, as bits. A guard slows compiling, so it is
    left out if none of them could extend the text.
    """
    first = members[0]

    def shared(relation: str) -> list[Lexeme]:
        related = set.intersection(*map(attrgetter(relation), members))
        return in_order(other for other in related if other in rivals)

    lost = [_after(lazy, first) for lazy in shared("cutting")]
    if ignored and not first.is_lazy and ignored in shared("ties"):
        lost.append(ignored.pattern)
    pattern = _less(pattern, lost)
    longer = [] if first.is_lazy else shared("longer")
    if longer and _reads_on(longer, pattern, following):
        return ir.Sequence((pattern, none_reads_on(longer)))
    return pattern


def none_reads_on(lexemes: list[Lexeme]) -> ir.Node:
    """Holds where the text of the terminal so far, with the next character, starts none of them."""
    is_viable = ir.Lookbehind(ir.choice(lexeme.prefixes for lexeme in lexemes))
    return ir.Lookahead(ir.Sequence((ir.ANY_CHAR, is_viable)), negated=True)


def _less(pattern: ir.Node, others: list[ir.Node]) -> ir.Node:
    return ir.Difference(pattern, ir.choice(others)) if others else pattern


def prefixes_of(node: ir.Node, known: dict[ir.Node, ir.Node]) -> ir.Node:
    """The starts of the node's texts. Of most uses of `&` and `~`, it knows only whole texts."""
    if node not in known:
        found: ir.Node
        match node:
            case ir.Text(text) if len(text) > 1:
                halves = text[: len(text) // 2], text[len(text) // 2 :]
                found = prefixes_of(ir.Sequence(tuple(map(ir.Text, halves))), known)
            case ir.Sequence(items):  # Halving keeps the result small and shallow.
                head, tail = map(ir.sequence, (items[: len(items) // 2], items[len(items) // 2 :]))
                rest = ir.sequence([head, prefixes_of(tail, known)])
                found = ir.choice([prefixes_of(head, known), rest])
            case ir.Choice(items):
                found = ir.choice([prefixes_of(item, known) for item in items])
            case ir.Repeat(item, _, high) if high != 0:
                whole = ir.EMPTY if high == 1 else ir.Repeat(item, 0, high and high - 1)
                found = ir.sequence([whole, prefixes_of(item, known)])
            case ir.Terminal(ir.Excerpt(data, marks)) if len(data) <= _MAX_COMPARED_BYTES:
                # Unlike an excerpt, this has one state per place, and so makes few guards.
                rest, offset = ir.sequence([]), len(data)
                rests: list[ir.Node] = []
                for char in reversed(data.decode()):
                    rest = ir.optional(ir.sequence([ir.Text(char), rest]))
                    offset -= len(char.encode())
                    rests += [rest] if marks[offset] & ir.Excerpt.START else []
                found = ir.choice(rests)
            case ir.FullMatch(item):
                found = ir.FullMatch(prefixes_of(item, known))
            case ir.Intersection((kept, _)) if _is_endless(node):
                found = prefixes_of(kept, known)
            case _:
                found = ir.optional(node)
        known[node] = found
    return known[node]


def _is_endless(node: ir.Node) -> bool:
    """Whether each text goes on to longer ones without end, as in `NAME & ~KEYWORD`."""
    match node:
        case ir.Repeat(item, _, None):
            return length_bounds(item, {})[0] > 0
        case ir.Sequence(items):
            return _is_endless(items[-1])
        case ir.Intersection((kept, ir.Difference(ir.ANY_TEXT, dropped))):
            return length_bounds(dropped, {})[1] is not None and _is_endless(kept)
    return False


def as_bits(characters: str) -> int:
    """A bit for each ASCII character, and one for all others."""
    return sum({1 << min(ord(char), 128) for char in characters})


def _first_characters(node: ir.Node, known: dict[ir.Node, int]) -> int:
    """The characters that a text may start with, as in `as_bits`."""
    if node not in known:
        bits = as_bits(node.text[:1]) if type(node) is ir.Text else 0
        for byte in set(node.text) if type(node) is ir.Excerpt else ():
            bits |= 1 << min(byte, 128)
        for low, high in node.ranges if type(node) is ir.Chars else ():
            bits |= (2 << min(high, 128)) - (1 << min(low, 128))
        for part in ir.children(node):
            bits |= _first_characters(part, known)
            is_solid = type(part) is ir.Chars or (type(part) is ir.Text and part.text)
            if type(node) is ir.Difference or (type(node) is ir.Sequence and is_solid):
                break
        known[node] = bits
    return known[node]
