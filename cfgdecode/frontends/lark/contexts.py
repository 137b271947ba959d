"""Rewrites rules so that each lexeme knows which other lexemes the parser expects beside it.

llguidance's lexer depends on that set, and so on every parse that is still alive. Within a called
part of `places`, the subset construction follows all parses at once, and each state becomes a rule.
The part is copied for the rivals that its caller expects before and after it, and the caller for
the rivals that the part still expects when it ends.

That is exact unless two parses read the same text in different calls. No context-free grammar can
follow all of those, but a small grammar is copied once more, for the states of `shallow`. A parse
that is lost cannot get in the way, so a lexeme may then end where llguidance would read on.
"""

from collections.abc import Callable, Collection, Hashable, Iterator
from functools import cache, partial
from math import inf
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.lark.lexemes import (
    ANY_FIRST,
    NO_LEXEMES,
    TASK,
    Lexeme,
    Lexemes,
    find_rivals,
    in_order,
    none_reads_on,
    overlap,
    settle_rivals,
)
from cfgdecode.frontends.lark.places import END, Automaton, Embedded, Move
from cfgdecode.frontends.lark.shallow import NO_PARSES, Shallow, equivalence_classes, shallow_parses
from cfgdecode.frontends.lark.steps import Context, Step, Steps

_MAX_COPIES = 40  # Many more would exceed the work limit of compiling a programming language.
_MAX_SMALL_PLACES = 200
_MAX_SMALL_SIZE = 20_000

_Exit = tuple[Lexemes, int, bool]  # The last three fields of the caller's next `Context`.


class _Rule(NamedTuple):
    """The texts that lead from a context to the end of its part, with one of these exits."""

    context: Context
    exits: frozenset[_Exit]
    repeats: bool  # Whether the part is a repeat, and this rule stands for all its items.


_Bodies = dict[_Rule | None, list[tuple[Any, ...]]]  # Each rule's branches. None is the root.


def with_lexer(
    start: ir.Rule,
    lexemes: list[Lexeme],
    ignored: Lexeme | None,
    options: Collection[str],
    work: Work,
    on_swallow: Callable[[Lexeme, Lexeme], None] | None = None,
) -> ir.Node:
    """`start` has lexemes, tokens and embedded grammars as leaves. `options` are those set.

    `on_swallow` is called with each pair from `_swallowed`.
    """
    find_rivals(lexemes, work)
    automaton = Automaton(start, ignored, work)
    if on_swallow and Embedded not in map(type, automaton.reads):
        for pair in _swallowed(automaton):
            on_swallow(*pair)
    steps, passed = Steps(automaton, options), frozenset(lexemes)
    following = {lexeme: ANY_FIRST if lexeme is ignored else 0 for lexeme in lexemes}
    for place, reads in enumerate(automaton.reads):
        if type(reads) is Lexeme and reads.longer:
            following[reads] |= steps.following(automaton.after([place]))
    settle_rivals(following, ignored, work)
    graph = _Graph(steps, passed, NO_PARSES)
    is_small = len(automaton.reads) <= _MAX_SMALL_PLACES
    most_copies = inf if is_small else len(automaton.called) + _MAX_COPIES
    if not graph.explore(most_copies, _MAX_SMALL_SIZE if is_small else inf):
        passed = frozenset([lexeme for lexeme in lexemes if lexeme.is_lazy or lexeme is ignored])
        graph = _Graph(steps, passed, NO_PARSES)
        graph.explore()
    # Depth 2 is quick, and shows that most grammars need no more copies.
    shallow = cache(partial(shallow_parses, automaton))
    if is_small and graph.has_lost_parses and shallow(2) is not NO_PARSES:
        for parses in filter(None, map(shallow, (4, 2, 1) if shallow(2) else (1,))):
            if (finer := _Graph(steps, passed, parses)).explore(size=_MAX_SMALL_SIZE):
                return _as_ir(_merged(finer.bodies()), automaton.nullable)
    return _as_ir(graph.bodies(), automaton.nullable)


def _swallowed(automaton: Automaton) -> Iterator[tuple[Lexeme, Lexeme]]:
    """Each lexeme that must stay empty, or else it would swallow the next, with that one."""
    seen = set()
    for place, lexeme in enumerate(automaton.reads):
        if type(lexeme) is Lexeme and lexeme.can_be_empty:
            expected = automaton.expected(state := automaton.after([place]))
            if expected and END not in state and (lexeme, expected) not in seen:
                seen.add((lexeme, expected))
                automaton.work.spend(50 + len(expected), TASK)
                following = in_order(expected)
                rest = none_reads_on([lexeme]), ir.choice(x.pattern for x in following)
                if overlap(lexeme.pattern) and not overlap(ir.Sequence((lexeme.pattern, *rest))):
                    yield lexeme, following[0]


class _Graph:
    """The contexts that can be reached. Only lexemes in `passed` go into and out of calls."""

    def __init__(self, steps: Steps, passed: Lexemes, shallow: Shallow) -> None:
        self._source, self._automaton = steps, steps.automaton
        self._passed, self._shallow = passed, shallow
        self._ignored = self._automaton.skipped
        self._rivals = cache(lambda lexemes: NO_LEXEMES.union(*(x.rivals for x in lexemes)))
        self._ties = cache(lambda lexemes: lexemes.union(*(x.ties for x in lexemes)))
        self._first = steps.first()
        self._steps: dict[Context, list[Step]] = {}
        self._exits: dict[Context, set[_Exit]] = {}  # Those that a context can lead to.
        self._sources: dict[Context, list[Context]] = {}
        self._callers: dict[Context, list[tuple[Context, Move]]] = {}
        # By caller, and then by callee and target: the exits that lead there.
        self._returns: dict[Context, dict[tuple[Context, Context], set[_Exit]]] = {}
        self._unvisited: list[Context] = []
        self._new_exits: list[tuple[Context, _Exit]] = []
        self._size = 0
        self.has_lost_parses = False

    def explore(self, copies: float = inf, size: float = inf) -> bool:
        """False means that it took more copies of parts, or grew larger, than is allowed."""
        for _, context in self._first:
            self._reach(context, None)
        while self._unvisited or self._new_exits:
            if len(self._callers) > copies or self._size > size:
                return False
            if self._unvisited:
                self._visit(self._unvisited.pop())
                continue
            context, exit = self._new_exits.pop()
            self._grow(1)
            if exit not in self._exits[context]:
                self._exits[context].add(exit)
                self._new_exits += [(source, exit) for source in self._sources[context]]
                for caller, move in self._callers.get(context, ()):
                    self._return(caller, move, context, exit)
        return True

    def _grow(self, size: int) -> None:
        self._size += size
        self._automaton.work.spend(size, TASK)

    def _reach(self, context: Context, source: Context | None) -> None:
        if context not in self._exits:
            self._exits[context], self._sources[context], self._returns[context] = set(), [], {}
            self._unvisited.append(context)
        if source:
            self._sources[context].append(source)
            self._new_exits += [(source, exit) for exit in self._exits[context]]

    def _visit(self, context: Context) -> None:
        self._steps[context] = list(self._source.from_context(context, self._shallow))
        for _, target in self._steps[context]:
            self._grow(10)
            self._reach(target, context)
        if END in context.state:
            self._new_exits.append((context, self._exit(context)))
        for move in self._automaton.moves(context.state):
            if move.reads in self._automaton.called:
                self._reach(callee := self._callee(context, move), None)
                self._callers.setdefault(callee, []).append((context, move))
                for exit in self._exits[callee]:
                    self._return(context, move, callee, exit)

    def _callee(self, context: Context, move: Move) -> Context:
        automaton, part = self._automaton, move.reads
        entry = automaton.entries[part]
        if type(part) is ir.Repeat:  # One copy serves for every item.
            return Context(part, entry, self._ignored, may_ignore=context.may_ignore)
        first, trailing = automaton.expected(entry), automaton.trailing(part)
        rest = frozenset([place for place in context.state if automaton.reads[place] is not part])
        before, after = automaton.expected(rest) | context.others, automaton.expected(move.target)
        before |= context.after if END in context.state else NO_LEXEMES
        after |= context.after if END in move.target else NO_LEXEMES
        automaton.work.spend(20 + (len(before) + len(after)) / 2, TASK)
        shared = (before & self._ties(first)) | (after & self._ties(trailing))
        self.has_lost_parses |= bool(shared - self._ignored)
        before = (before & self._rivals(first) & self._passed) - first
        wanted = self._rivals(trailing | self._ignored) | self._ties(trailing) | self._ignored
        after = frozenset([x for x in after if x in wanted or not x.rivals.isdisjoint(trailing)])
        return Context(part, entry, after & self._passed, before, *context[-2:])

    def _exit(self, context: Context) -> _Exit:
        alive = self._automaton.expected(context.state) | context.others
        return alive & self._rivals(context.after) & self._passed, *context[-2:]

    def _return(self, caller: Context, move: Move, callee: Context, exit: _Exit) -> None:
        others, shallow, may_ignore = (
            exit if type(callee.part) is ir.Rule else (NO_LEXEMES, 0, True)
        )
        shallow = shallow or self._shallow.resumed.get(move.target, 0)
        target = Context(caller.part, move.target, caller.after, others, shallow, may_ignore)
        self._grow(3)
        if (callee, target) not in self._returns[caller]:
            self._returns[caller][callee, target] = set()
            self._reach(target, caller)
        self._returns[caller][callee, target].add(exit)

    def bodies(self) -> _Bodies:
        bodies: _Bodies = {None: []}
        pending: list[_Rule] = []

        def rule(
            context: Context, exits: Collection[_Exit], repeats: bool = False
        ) -> tuple[_Rule, ...]:
            key = _Rule(context, frozenset(self._exits[context].intersection(exits)), repeats)
            if context.state != {END} and key not in bodies:
                bodies[key] = []
                pending.append(key)
            return (key,) * (key in bodies)

        for read, context in self._first:
            bodies[None].append((*read, *rule(context, self._exits[context])))
        for key in pending:
            context, exits, _ = key
            if END in context.state and self._exit(context) in exits:
                bodies[key].append(())
            self._grow(5 + 3 * (len(self._steps[context]) + len(self._returns[context])))
            for read, target in self._steps[context]:
                if not exits.isdisjoint(self._exits[target]):
                    bodies[key].append((*read, *rule(target, exits)))
            for (callee, target), wanted in self._returns[context].items():
                if not exits.isdisjoint(self._exits[target]):
                    called = rule(callee, wanted, type(callee.part) is ir.Repeat)
                    bodies[key].append((*called, *rule(target, exits)))
        return bodies


def _merged(bodies: _Bodies) -> _Bodies:
    """Most copies of a rule turn out to be the same."""

    def renamed(key: _Rule | None, names: dict[Any, Any]) -> Iterator[tuple[Any, ...]]:
        for branch in bodies[key]:
            yield tuple([names[item] if type(item) is _Rule else item for item in branch])

    def behaviour(key: _Rule | None, numbers: dict[Any, int]) -> Hashable:
        return key and (key.context.part, key.repeats), frozenset(renamed(key, numbers))

    numbers = equivalence_classes(bodies, behaviour)
    kept = {number: key for key, number in numbers.items()}
    names = {key: kept[number] for key, number in numbers.items()}
    return {key: list(dict.fromkeys(renamed(key, names))) for key in kept.values()}


def _as_ir(bodies: _Bodies, nullable: set[ir.Node]) -> ir.Node:
    rules = {key: ir.Rule(getattr(key.context.part, "name", "a repeat")) for key in bodies if key}

    def node(item: Any) -> ir.Node:
        return (
            rules[item] if type(item) is _Rule else ir.choice(item) if type(item) is tuple else item
        )

    def body(key: _Rule | None) -> ir.Node:
        return ir.choice([ir.sequence(map(node, branch)) for branch in bodies[key]])

    for key, rule in rules.items():
        rule.body = body(key)
        if key.repeats and isinstance(part := key.context.part, ir.Repeat):
            rule.body = ir.Repeat(rule.body, 1 if part in nullable else part.low, part.high)
    return body(None)
