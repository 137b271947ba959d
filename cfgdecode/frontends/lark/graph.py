"""The contexts that a grammar can reach, and the rules that they stand for.

Within a called part of `places`, the subset construction follows all parses at once, and each state
becomes a rule. The part is copied for the rivals that its caller expects before and after it, and
the caller for the rivals that the part still expects when it ends.
"""

from collections.abc import Collection
from functools import cache
from math import inf
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.lark.lexemes import NO_LEXEMES, TASK, Lexemes
from cfgdecode.frontends.lark.places import END, Move
from cfgdecode.frontends.lark.shallow import Shallow
from cfgdecode.frontends.lark.steps import Context, Step, Steps

_Exit = tuple[Lexemes, int, bool, bool]  # The last four fields of the caller's next `Context`.


class RuleKey(NamedTuple):
    """The texts that lead from a context to the end of its part, with one of these exits."""

    context: Context
    exits: frozenset[_Exit]
    repeats: bool  # Whether the part is a repeat, and this rule stands for all its items.


Bodies = dict[RuleKey | None, list[tuple[Any, ...]]]  # Each rule's branches. None is the root.


class Graph:
    """The contexts that can be reached. Only lexemes in `passed` go into and out of calls."""

    def __init__(self, steps: Steps, passed: Lexemes, shallow: Shallow) -> None:
        self.source, self._automaton = steps, steps.automaton
        self._passed, self.shallow = passed, shallow
        self._ignored = self._automaton.skipped | self._automaton.inner_skipped
        self.rivals = cache(lambda lexemes: NO_LEXEMES.union(*(x.rivals for x in lexemes)))
        self._first = steps.first()
        self.steps: dict[Context, list[Step]] = {}
        self._exits: dict[Context, set[_Exit]] = {}  # Those that a context can lead to.
        self._sources: dict[Context, list[Context]] = {}
        self.callers: dict[Context, list[tuple[Context, Move]]] = {}
        # By caller, and then by callee and target: the exits that lead there.
        self._returns: dict[Context, dict[tuple[Context, Context], set[_Exit]]] = {}
        self.callees: dict[Context, list[tuple[ir.Node, Context]]] = {}
        self._targets: dict[tuple[ir.Node, Lexemes, _Exit], dict[Context, None]] = {}
        self._unvisited: list[Context] = []
        self._new_exits: list[tuple[Context, _Exit]] = []
        self._size = 0

    def explore(self, copies: float = inf, size: float = inf) -> bool:
        """False means that it took more copies of parts, or grew larger, than is allowed."""
        for _, context, _ in self._first:
            self._reach(context, None)
        while self._unvisited or self._new_exits:
            if len(self.callers) > copies or self._size > size:
                return False
            if self._unvisited:
                self._visit(self._unvisited.pop())
                continue
            context, exit = self._new_exits.pop()
            self._grow(1)
            if exit not in self._exits[context]:
                self._exits[context].add(exit)
                self._new_exits += [(source, exit) for source in self._sources[context]]
                for caller, move in self.callers.get(context, ()):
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
        self.steps[context] = list(self.source.from_context(context, self.shallow))
        for _, target, _ in self.steps[context]:
            self._grow(10)
            self._reach(target, context)
        if END in context.state:
            self._new_exits.append((context, self._exit(context)))
        self.callees[context] = []
        for move in self._automaton.moves(context.state):
            if move.reads in self._automaton.called:
                self._reach(callee := self._callee(context, move), None)
                self.callees[context].append((move.reads, callee))
                self.callers.setdefault(callee, []).append((context, move))
                for exit in self._exits[callee]:
                    self._return(context, move, callee, exit)

    def _callee(self, context: Context, move: Move) -> Context:
        automaton, part = self._automaton, move.reads
        entry = automaton.entries[part]
        if type(part) is ir.Repeat:  # One copy serves for every item.
            return Context(part, entry, automaton.skipped, NO_LEXEMES, 0, *context[-2:])
        first, trailing = automaton.expected(entry), automaton.trailing(part)
        rest = automaton.without(context.state, part)
        before, after = automaton.expected(rest) | context.others, automaton.expected(move.target)
        before |= context.after if END in context.state else NO_LEXEMES
        after |= context.after if END in move.target else NO_LEXEMES
        automaton.work.spend(20 + (len(before) + len(after)) / 2, TASK)
        before = (before & self.rivals(first) & self._passed) - first
        wanted = self.rivals(trailing | self._ignored) | self._ignored
        trailing -= self._ignored  # A caller that expects a lexeme expects ignored text too.
        after = frozenset([x for x in after if x in wanted or not x.rivals.isdisjoint(trailing)])
        return Context(part, entry, after & self._passed, before, *context[-3:])

    def _exit(self, context: Context) -> _Exit:
        alive = self._automaton.expected(context.state) | context.others
        return alive & self.rivals(context.after) & self._passed, *context[-3:]

    def returns_from(self, context: Context) -> Collection[Context]:
        return self._targets.get((context.part, context.after, self._exit(context)), ())

    def _return(self, caller: Context, move: Move, callee: Context, exit: _Exit) -> None:
        others, shallow, *flags = exit if type(callee.part) is ir.Rule else (NO_LEXEMES, 0)
        shallow = shallow or self.shallow.resumed.get(move.target, 0)
        target = Context(caller.part, move.target, caller.after, others, shallow, *flags)
        self._targets.setdefault((callee.part, callee.after, exit), {})[target] = None
        self._grow(3)
        if (callee, target) not in self._returns[caller]:
            self._returns[caller][callee, target] = set()
            self._reach(target, caller)
        self._returns[caller][callee, target].add(exit)

    def bodies(self) -> Bodies:
        bodies: Bodies = {None: []}
        pending: list[RuleKey] = []

        def rule(
            context: Context, exits: Collection[_Exit], repeats: bool = False
        ) -> tuple[RuleKey, ...]:
            key = RuleKey(context, frozenset(self._exits[context].intersection(exits)), repeats)
            if context.state != {END} and key not in bodies:
                bodies[key] = []
                pending.append(key)
            return (key,) * (key in bodies)

        for read, context, _ in self._first:
            bodies[None].append((*read, *rule(context, self._exits[context])))
        for key in pending:
            context, exits, _ = key
            if END in context.state and self._exit(context) in exits:
                bodies[key].append(())
            self._grow(5 + 3 * (len(self.steps[context]) + len(self._returns[context])))
            for read, target, _ in self.steps[context]:
                if not exits.isdisjoint(self._exits[target]):
                    bodies[key].append((*read, *rule(target, exits)))
            for (callee, target), wanted in self._returns[context].items():
                if not exits.isdisjoint(self._exits[target]):
                    called = rule(callee, wanted, type(callee.part) is ir.Repeat)
                    bodies[key].append((*called, *rule(target, exits)))
        return bodies
