"""Finds the rivals that only a *stray* expects: a live parse that `contexts` does not follow.

A stray begins where two parses read the same text in different calls. It is followed here without
its stack, so it may return to any caller. That can make up a stray but never misses one, so a
grammar for which nothing is found is exact. A set of places is an int, with one bit per place.
"""

from collections import OrderedDict
from collections.abc import Iterator
from functools import cache, reduce
from operator import and_, or_

from cfgdecode import ir
from cfgdecode.frontends.lark.graph import Graph
from cfgdecode.frontends.lark.lexemes import TASK, Lexeme, Lexemes, in_order
from cfgdecode.frontends.lark.places import END, Automaton, Embedded, Move, Places
from cfgdecode.frontends.lark.steps import Context

Contest = tuple[Lexeme | Embedded, Lexeme | Embedded]  # The second may get in the way of the first.


class PlaceSets:
    def __init__(self, automaton: Automaton) -> None:
        self._automaton = automaton
        self._readers: dict[object, int] = {ir.Tokens: 0, Embedded: 0, Lexeme: 0}
        for place, reads in enumerate(automaton.reads):
            if reads and reads not in automaton.called:
                automaton.work.spend(1 + place / 5000, TASK)
                self._readers[type(reads)] |= 1 << place
                self._readers[reads] = self._readers.get(reads, 0) | 1 << place
        self._readers[automaton.ignored] = self._readers[Lexeme] | self._readers[ir.Tokens]
        self.opened, self.readers = cache(self._opened), cache(self._find_readers)
        self._entered = cache(self._find_entered)
        self._after, self._tied = cache(self._find_after), cache(self._find_tied)

    def _find_readers(self, lexemes: Lexemes) -> int:
        return reduce(or_, [self._readers.get(lexeme, 0) for lexeme in lexemes], 0)

    def _opened(self, state: Places) -> int:
        """The places of a state, with the first places of each part that it calls."""
        self._automaton.work.spend(2 + len(state) / 2, TASK)
        bits = 0
        for place in state - {END}:
            reads = self._automaton.reads[place]
            bits |= self._entered(reads) if reads in self._automaton.called else 1 << place
        return bits

    def _find_entered(self, part: ir.Node) -> int:
        reads, called = self._automaton.reads, self._automaton.called
        return sum([1 << x for x in self._automaton.first_places(part) if reads[x] not in called])

    def _find_tied(self, members: tuple[Lexeme, ...]) -> int:
        return self.readers(frozenset(reduce(and_, [x.ties for x in members]).union(members)))

    def advanced(self, places: int, move: Move) -> int:
        if move.reads is ir.EMPTY:
            return places
        readers = self._tied(move.members) if move.members else self._readers[type(move.reads)]
        return self._after(read) if (read := places & readers) else 0

    def _find_after(self, places: int) -> int:
        automaton, bits = self._automaton, 0
        while places:
            automaton.work.spend(3, TASK)
            place = places.bit_length() - 1
            places ^= 1 << place
            bits |= self.opened(state := automaton.after([place]))
            bits |= self.opened(automaton.returns(automaton.parts[place])) if END in state else 0
        return bits


def contests(graph: Graph, sets: PlaceSets) -> Iterator[Contest]:
    """Pairs that may compete where `graph` does not know of it. A pair can come again."""
    steps, automaton = graph.source, graph.source.automaton
    below = _callers_places(graph, sets)
    strays = dict.fromkeys(graph.steps, 0)
    pending = OrderedDict.fromkeys(strays)  # Breadth first, so that the first pair is found soon.

    def add(context: Context, places: int) -> None:
        if places & ~strays[context]:
            strays[context] |= places
            pending[context] = None

    while pending:
        context = pending.popitem(last=False)[0]
        state, outside = context.state, strays[context]
        automaton.work.spend(5, TASK)
        if END in state:
            for target in graph.returns_from(context):
                add(target, outside | sets.opened(state))
            outside |= below.get((context.part, context.after), 0)
        for part, callee in graph.callees[context]:
            add(callee, outside | sets.opened(automaton.without(state, part)))
        for part, _ in graph.callees[context]:
            outside |= sets.opened(automaton.entries[part])
        if not outside:
            continue
        automaton.work.spend(10 + 2 * len(graph.steps[context]), TASK)
        unknown = graph.rivals(automaton.expected(state) | automaton.skipped)
        unknown -= steps.expected_in(context, graph.shallow)
        for rival in in_order(unknown) if outside & sets.readers(unknown) else ():
            if outside & sets.readers(frozenset([rival])):
                yield from ((x, rival) for x in steps.disturbed(context, graph.shallow, rival))
        for _, target, moves in graph.steps[context]:
            add(target, places := reduce(or_, [sets.advanced(outside, move) for move in moves]))
            ignored = automaton.ignored  # A stray also lets ignored text come at the very end.
            if places and ignored and ignored not in steps.expected_in(target, graph.shallow):
                leaf = automaton.reads[places.bit_length() - 1]
                yield ignored, leaf if isinstance(leaf, Lexeme | Embedded) else ignored


def _callers_places(graph: Graph, sets: PlaceSets) -> dict[tuple[ir.Node, Lexemes], int]:
    """Where the callers of each copy of a part go on. A repeat may also begin its next item."""
    below: dict[tuple[ir.Node, Lexemes], int] = {}
    tails: dict[tuple[ir.Node, Lexemes], set[tuple[ir.Node, Lexemes]]] = {}
    for callee, callers in graph.callers.items():
        copy = callee.part, callee.after
        below.setdefault(copy, sets.opened(callee.state) if type(callee.part) is ir.Repeat else 0)
        for caller, move in callers:
            below[copy] |= sets.opened(move.target)
            if END in move.target:
                tails.setdefault((caller.part, caller.after), set()).add(copy)
    pending = list(below)
    for caller_copy in pending:
        for copy in tails.get(caller_copy, ()):
            graph.source.automaton.work.spend(1, TASK)
            if below[caller_copy] & ~below[copy]:
                below[copy] |= below[caller_copy]
                pending.append(copy)
    return below
