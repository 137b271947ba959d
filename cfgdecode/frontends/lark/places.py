"""Rules over lexemes as an automaton, built as in Thompson's construction.

Rules are inlined, and left and tail recursion become loops. A part that is otherwise recursive, or
very large, is *called* instead. A call always reads something: the automaton steps over it if the
part can be empty.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.common.loops import looped_body
from cfgdecode.frontends.lark.lexemes import NO_LEXEMES, TASK, Lexeme, Lexemes, tie_classes
from cfgdecode.ir.graph import nullable

_MAX_INLINED = 500  # In nodes.
_MAX_DEPTH = 100
END = 0

Places = frozenset[int]  # A state: places that read something, or the end of a called part.


@dataclass(slots=True, eq=False)
class Embedded(ir.Node):
    """Finished IR with a lexer of its own."""

    root: ir.Node
    name: str = ""
    # The text that it ignores. Grammars that ignore the same text share it. None for `define`.
    ignored: Lexeme | None = None
    first: int = 0  # As in `Lexeme`.
    more: int = 0  # The characters with which its last lexeme may read on.


def first_of(leaves: Iterable[ir.Node | None]) -> int:
    return reduce(or_, [leaf.first for leaf in leaves if isinstance(leaf, Lexeme | Embedded)], 0)


class Move(NamedTuple):
    """It reads a pattern that counts as each of `members`, if there are any. Else it reads a called
    part, a token, an `Embedded`, or `EMPTY` for the lexer's match of no text."""

    members: tuple[Lexeme, ...]
    reads: ir.Node
    target: Places

    @property
    def label(self) -> Hashable:
        return frozenset(self.members) or self.reads


class Automaton:
    def __init__(self, start: ir.Rule, ignored: Lexeme | None, work: Work) -> None:
        self.start, self.ignored, self.work = start, ignored, work
        self.skipped = frozenset([ignored] if ignored else [])
        self._children = cache(
            lambda x: (looped_body(x),) if type(x) is ir.Rule else ir.children(x)
        )
        self.called = _called_parts(start, self._children)
        self.reads: list[ir.Node | None] = [None]  # By place. A place that reads nothing forks.
        self.next = [[END]]
        self.nullable = nullable([start], lambda leaf: leaf is ir.EMPTY)
        self.parts: list[ir.Node] = [start]  # By place.
        self.entries = {part: self._entry(part) for part in self.called}
        self.calls: dict[ir.Node, list[int]] = {part: [] for part in self.called}
        for place, reads in enumerate(self.reads):
            if reads in self.calls:
                self.calls[reads].append(place)
        self.embedded = {reads for reads in self.reads if type(reads) is Embedded}
        self.inner_skipped = frozenset([inner.ignored for inner in self.embedded if inner.ignored])
        self.closure = cache(self._closure)
        self.expected, self.without = cache(self._expected), cache(self._without)
        self._first_leaves = cache(lambda part: {self.reads[x] for x in self.first_places(part)})
        self.moves = cache(self._moves)
        self._classes = cache(lambda lexemes: tie_classes(lexemes, work))
        self.trailing, self.returns = cache(self._trailing), cache(self._returns)
        self._endings = cache(self._find_endings)

    def after(self, places: Iterable[int]) -> Places:
        """The state after each of `places` has been read."""
        return self.closure(tuple([self.next[place][0] for place in places]))

    def _entry(self, part: ir.Node) -> Places:
        end = self._place(None, [END])
        entry = self._closure((self._inline(self._children(part)[0], end),))
        left = {place for place in entry if self.reads[place] is part}
        self.next[end] += [self.next[place][0] for place in sorted(left)]
        self.parts += [part] * (len(self.reads) - len(self.parts))
        return entry - left - {END}

    def _place(self, reads: ir.Node | None, following: list[int]) -> int:
        self.work.spend(2, TASK)
        self.reads.append(reads)
        self.next.append(following)
        return len(self.next) - 1

    def _inline(self, node: ir.Node, following: int) -> int:
        """The place from which `node` leads to place `following`."""
        if node in self.called:
            call = self._place(node, [following])
            return self._place(None, [call, following]) if node in self.nullable else call
        match node:
            case ir.Rule():
                return self._inline(self._children(node)[0], following)
            case ir.Choice():
                return self._place(None, [self._inline(item, following) for item in node.items])
            case ir.Sequence():
                for item in reversed(node.items):
                    following = self._inline(item, following)
                return following
            case ir.Repeat(item, low, None):
                loop = self._place(None, [following])
                self.next[loop].append(following := self._inline(item, loop))
                for _ in range(low - 1):
                    following = self._inline(item, following)
                return following if low else loop
            case ir.Repeat(item, low, int(high)):
                end = following
                for count in reversed(range(high)):
                    following = self._inline(item, following)
                    following = following if count < low else self._place(None, [following, end])
                return following
        return following if node is ir.EMPTY else self._place(node, [following])

    def _closure(self, places: tuple[int, ...]) -> Places:
        found, pending = set(places), list(places)
        for place in pending:
            for other in () if self.reads[place] else self.next[place]:
                if other not in found:
                    found.add(other)
                    pending.append(other)
        self.work.spend(len(found), TASK)
        return frozenset([place for place in found if place == END or self.reads[place]])

    def _without(self, state: Places, part: ir.Node) -> Places:
        return frozenset([place for place in state if self.reads[place] is not part])

    def first_places(self, first: ir.Node) -> Places:
        """The entry of a called part, with those of the parts that it calls at once."""
        parts = [first]
        for part in parts:
            self.work.spend(1 + len(self.entries[part]) / 5 + len(parts) / 20, TASK)
            parts += {
                x for place in self.entries[part] if (x := self.reads[place]) and x in self.called
            }.difference(parts)
        return frozenset[int]().union(*map(self.entries.__getitem__, parts))

    def leaves(self, state: Places) -> set[ir.Node | None]:
        """All that can be read next."""
        leaves = {self.reads[place] for place in state}
        leaves = leaves.union(*map(self._first_leaves, leaves & self.called.keys()))
        self.work.spend(5 + (len(state) + len(leaves)) / 5, TASK)
        return leaves

    def _expected(self, state: Places) -> Lexemes:
        """The lexemes that can come next, and the text that their grammars ignore."""
        leaves = self.leaves(state)
        if any(isinstance(leaf, Lexeme | ir.Tokens) for leaf in leaves):
            leaves.add(self.ignored)
        leaves.update([inner.ignored for inner in self.embedded & leaves])
        return frozenset([leaf for leaf in leaves if type(leaf) is Lexeme])

    def _returns(self, part: ir.Node) -> Places:
        """Where any parse can be once `part` has ended. Here `END` is that of the start rule."""
        places: set[int] = set()
        parts, seen = [part], {part}
        for each in parts:
            self.work.spend(2 + 2 * len(self.calls[each]), TASK)
            places |= self.entries[each] if type(each) is ir.Repeat else set()
            for call in self.calls[each]:
                places |= (state := self.after([call]))
                if END in state and self.parts[call] not in seen:
                    seen.add(self.parts[call])
                    parts.append(self.parts[call])
        return frozenset(places | {END} if self.start in seen else places - {END})

    def _trailing(self, part: ir.Node) -> Lexemes:
        """The lexemes that a called part may still expect where it can end."""
        parts, seen = [part], {part}
        for each in parts:
            parts += (fresh := self._endings(each)[1] - seen)
            seen |= fresh
        self.work.spend(5 * len(parts), TASK)
        return NO_LEXEMES.union(*(self._endings(each)[0] for each in parts))

    def _find_endings(self, part: ir.Node) -> tuple[Lexemes, set[ir.Node]]:
        """What the part itself expects where it can end, and the calls that it can end with."""
        states, seen, last_calls = [self.entries[part]], {self.entries[part]}, set()
        for state in states:
            self.work.spend(10 + len(state), TASK)
            moves = self.moves(state)
            last_calls |= {x.reads for x in moves if END in x.target and x.reads in self.called}
            states += (fresh := {move.target for move in moves} - seen)
            seen |= fresh
        return NO_LEXEMES.union(*(self.expected(x) for x in states if END in x)), last_calls

    def _moves(self, state: Places, tied: Lexemes = NO_LEXEMES) -> list[Move]:
        """The subset construction. Texts are also told apart by which of `tied` they count as."""
        places: dict[ir.Node, list[int]] = {}
        for place in sorted(state - {END}):
            places.setdefault(self.reads[place] or ir.EMPTY, []).append(place)
        moves = []
        for members, pattern in self._classes(tied.union(x for x in places if type(x) is Lexeme)):
            if read := [place for member in members for place in places.get(member, ())]:
                moves.append(Move(members, pattern, self.after(read)))
        others = [(reads, read) for reads, read in places.items() if type(reads) is not Lexeme]
        empty = [place for place in state if getattr(self.reads[place], "can_be_empty", False)]
        others += [(ir.EMPTY, empty)] if empty and self.ignored else []
        return moves + [Move((), reads, self.after(read)) for reads, read in others]


def _called_parts(
    start: ir.Rule, children: Callable[[ir.Node], tuple[ir.Node, ...]]
) -> dict[ir.Node, None]:
    """The start rule, a rule of each cycle, and the rules and repeats too large to inline."""
    called: dict[ir.Node, None] = {}
    sizes: dict[ir.Node, tuple[int, int]] = {}  # With the depth.
    opened: set[ir.Node] = set()
    pending: list[tuple[ir.Node, bool]] = [(start, False)]
    recursive = {start}
    while pending:
        node, is_leaving = pending.pop()
        if is_leaving:
            inner = [sizes.get(child, (1, 0)) for child in children(node)]
            size, depth = 1 + sum([s for s, _ in inner]), 1 + max([d for _, d in inner], default=0)
            copies = max(node.high or node.low, 1) if isinstance(node, ir.Repeat) else 1
            is_large = size * copies > _MAX_INLINED or depth > _MAX_DEPTH
            if node in recursive or (is_large and (copies > 1 or isinstance(node, ir.Rule))):
                called[node] = None
            sizes[node] = (1, 0) if node in called else (size * copies, depth)
        elif node not in opened:
            opened.add(node)
            pending += [(node, True), *((child, False) for child in children(node))]
        elif node not in sizes and isinstance(node, ir.Rule):
            recursive.add(node)
    return called
