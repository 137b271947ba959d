"""Rewrites rules so that each lexeme knows which other lexemes the parser expects beside it.

llguidance's lexer depends on that set, and so on every parse that is still alive. The subset
construction finds it: rules are inlined into an automaton over lexemes, and each state of the
deterministic automaton becomes a rule. For a grammar without recursion, that is exact.

A recursive or very large part is *called* instead, and is copied for each pair of sets that are
expected before and after it. If that takes many copies, the sets hold only lazy lexemes. Parses are
not followed side by side across a call, so a lexeme there can have fewer rivals than in llguidance,
and can end where llguidance would read on.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.lark.lexemes import (
    ANY_FIRST,
    TASK,
    Lexeme,
    as_lexed,
    find_rivals,
    in_order,
    none_reads_on,
    overlap,
    tie_classes,
)

_MAX_INLINED = 500  # In nodes.
_MAX_DEPTH = 100
_MAX_COPIES = 40  # The 119 that Java's grammar would take exceed the work limit of compiling.
_END = 0

Places = frozenset[int]  # A state: places in the automaton that read something, or its end.
Lexemes = frozenset[Lexeme]
_NONE: Lexemes = frozenset()


class _Context(NamedTuple):
    """A state of a called part, which becomes one rule."""

    part: ir.Node
    state: Places
    before: Lexemes  # What the caller expects beside the state's own lexemes.
    after: Lexemes  # What the caller expects once the part has ended.
    may_ignore: bool  # Whether the lexer expects ignored text too.


@dataclass(slots=True, eq=False)
class Embedded(ir.Node):
    """Finished IR with a lexer of its own."""

    root: ir.Node


def with_lexer(
    start: ir.Rule,
    lexemes: list[Lexeme],
    ignored: Lexeme | None,
    options: Collection[str],
    work: Work,
    on_swallow: Callable[[Lexeme, Lexeme], None] | None = None,
) -> ir.Node:
    """`start` has lexemes, tokens and embedded grammars as leaves. `options` are those set.

    `on_swallow` is called with each pair from `_Rewriter.swallowed`.
    """
    find_rivals(lexemes, work)
    rewriter = _Rewriter(start, ignored, "ignore_once" in options, work)
    if on_swallow:
        for pair in rewriter.swallowed():
            on_swallow(*pair)
    rivals = _NONE.union(*(lexeme.longer | lexeme.cutting for lexeme in lexemes))
    needed = frozenset([lexeme for lexeme in lexemes if lexeme.is_lazy or lexeme is ignored])
    skips_first = "allow_initial_skip" in options
    root = rewriter.run(start, skips_first, rivals | needed)
    return root or rewriter.run(start, skips_first, needed) or ir.NOTHING


class _Rewriter:
    def __init__(self, start: ir.Rule, ignored: Lexeme | None, once: bool, work: Work) -> None:
        self._ignored, self._ignores_once, self._work = ignored, once, work
        self._called = _called_parts(start)
        self._reads: list[ir.Node | None] = [None]  # By place. A place that reads nothing forks.
        self._next: list[list[int]] = [[]]
        self._closure = cache(self._find_closure)
        self._classes = cache(lambda lexemes: tie_classes(lexemes, work))
        self._lexed = cache(self._build_lexed)
        self._entries = {part: self._inline(_inside(part), _END) for part in self._called}
        self._outermost = None if start in self._reads else start
        self._has_embedded = Embedded in map(type, self._reads)
        # By called part: what is expected at its start, and whether it can be empty.
        self._first = dict.fromkeys(self._called, (_NONE, False))
        self._known: dict[Places, tuple[Lexemes, bool]] = {}
        before = None
        while before != self._first:
            before = dict(self._first)
            for part, entry in self._entries.items():
                self._known.clear()
                expected, can_end = self._expected(self._closure((entry,)))
                self._first[part] = expected, can_end or getattr(part, "low", 1) == 0
        self._rules: dict[_Context, ir.Rule] = {}
        self._pending: list[_Context] = []
        self._rivals: dict[ir.Node, Lexemes] = {}
        self._passed = _NONE
        self._copies: set[_Context] = set()

    def run(self, start: ir.Rule, skips_first: bool, passed: Lexemes) -> ir.Node | None:
        """Calls pass on only the lexemes in `passed`. None means that it took too many copies."""
        self._rules.clear()
        self._pending.clear()
        self._passed, self._copies = passed, set()
        root = self._call(start, _NONE, _NONE, skips_first)
        if skips_first and self._ignored:
            skipped = self._call(start, _NONE, _NONE, not self._ignores_once)
            root = self._after_ignored(self._first[start][0], root, skipped)
        is_optional = any(not (x.is_lazy or x is self._ignored) for x in passed)
        while self._pending:
            if is_optional and len(self._copies) > len(self._called) + _MAX_COPIES:
                return None
            context = self._pending.pop()
            self._rules[context].body = self._body(*context)
        return root

    def swallowed(self) -> Iterator[tuple[Lexeme, Lexeme]]:
        """Each lexeme that must stay empty, or else it would swallow the next, with that one."""
        seen = set()
        for lexeme, places in zip(self._reads, self._next, strict=True):
            if type(lexeme) is Lexeme and lexeme.can_be_empty and not self._has_embedded:
                expected, can_end = self._expected(self._closure(tuple(places)))
                if expected and not can_end and (lexeme, expected) not in seen:
                    seen.add((lexeme, expected))
                    self._work.spend(50 + len(expected), TASK)
                    following = in_order(expected)
                    rest = none_reads_on([lexeme]), ir.choice(x.pattern for x in following)
                    if overlap(lexeme.pattern) and not overlap(
                        ir.Sequence((lexeme.pattern, *rest))
                    ):
                        yield lexeme, following[0]

    def _place(self, reads: ir.Node | None, following: list[int]) -> int:
        self._work.spend(2, TASK)
        self._reads.append(reads)
        self._next.append(following)
        return len(self._next) - 1

    def _inline(self, node: ir.Node, following: int) -> int:
        """The place from which `node` leads to place `following`, as in Thompson's construction."""
        if node in self._called:
            return self._place(node, [following])
        match node:
            case ir.Rule():
                return self._inline(node.body, following)
            case ir.Choice():
                return self._place(None, [self._inline(item, following) for item in node.items])
            case ir.Sequence():
                for item in reversed(node.items):
                    following = self._inline(item, following)
                return following
            case ir.Repeat(item, low, None):
                loop = self._place(None, [following])
                self._next[loop].append(following := self._inline(item, loop))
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

    def _find_closure(self, places: tuple[int, ...]) -> Places:
        found, pending = set(places), list(places)
        for place in pending:
            for other in () if self._reads[place] else self._next[place]:
                if other not in found:
                    found.add(other)
                    pending.append(other)
        self._work.spend(len(found), TASK)
        return frozenset([place for place in found if place == _END or self._reads[place]])

    def _expected(self, state: Places) -> tuple[Lexemes, bool]:
        """The lexemes that can come next, and whether the part can end here."""
        if state not in self._known:
            found: set[Lexeme] = set()
            seen, pending = set(state), list(state)
            for place in pending:
                reads = self._reads[place]
                if isinstance(reads, Lexeme | ir.Tokens):
                    found.update([x for x in (reads, self._ignored) if type(x) is Lexeme])
                elif reads in self._first:
                    first, can_be_empty = self._first[reads]
                    self._work.spend(len(first) / 10, TASK)
                    found |= first
                    if can_be_empty:
                        pending += (fresh := self._closure(tuple(self._next[place])) - seen)
                        seen |= fresh
            self._work.spend(5 + len(seen), TASK)
            self._known[state] = frozenset(found), _END in seen
        return self._known[state]

    def _context(self, state: Places, after: Lexemes) -> Lexemes:
        expected, can_end = self._expected(state)
        return expected | after if can_end else expected

    def _following(self, part: ir.Node, state: Places) -> int:
        """The characters that can come next, as bits. A special token is not one of them."""
        expected, can_end = self._expected(state)
        kinds = {type(self._reads[place]) for place in state}
        may_embed = self._has_embedded and not kinds <= {Lexeme, ir.Tokens, type(None)}
        if may_embed or (can_end and part is not self._outermost):
            return ANY_FIRST
        self._work.spend(len(expected) / 10, TASK)
        return reduce(or_, [lexeme.first for lexeme in expected], 0)

    def _rule(self, context: _Context) -> ir.Node:
        if context.state == {_END}:
            return ir.EMPTY
        if context not in self._rules:
            self._rules[context] = ir.Rule(getattr(context.part, "name", "a repeat"))
            self._pending.append(context)
        return self._rules[context]

    def _call(self, part: ir.Node, before: Lexemes, after: Lexemes, may_ignore: bool) -> ir.Node:
        entry = self._closure((self._entries[part],))
        if isinstance(part, ir.Repeat):
            after = frozenset([self._ignored] if self._ignored else [])
            item = self._rule(_Context(part, entry, _NONE, after, may_ignore))
            return ir.Repeat(item, part.low, part.high)
        for place in entry:  # Wherever a left-recursive rule ends, it could also go on.
            if self._reads[place] is part:
                after |= self._expected(self._closure(tuple(self._next[place])))[0]
        if part not in self._rivals:
            own = self._first[part][0]
            self._rivals[part] = _NONE.union(*(x.longer | x.cutting for x in own))
        before &= self._rivals[part] & self._passed
        context = _Context(part, entry, before, after & self._passed, may_ignore)
        self._copies.add(context)
        return self._rule(context)

    def _body(
        self, part: ir.Node, state: Places, before: Lexemes, after: Lexemes, may_ignore: bool
    ) -> ir.Node:
        expected = self._context(state, after) | before
        expected = expected if may_ignore else expected - {self._ignored}
        self._work.spend(20 + len(state) + len(expected) / 10, TASK)
        moves: dict[ir.Node, list[int]] = {}
        for place in sorted(state - {_END}):
            moves.setdefault(self._reads[place] or ir.EMPTY, []).extend(self._next[place])
        ways: dict[tuple[Places, bool], list[ir.Node]] = {}
        lexemes = frozenset([reads for reads in moves if type(reads) is Lexeme])
        for members, pattern in self._classes(lexemes):
            self._work.spend(10 + len(members[0].longer) / 10, TASK)
            target = self._closure(tuple([place for each in members for place in moves[each]]))
            rivals = expected & (members[0].longer | members[0].cutting | members[0].ties)
            following = self._following(part, target) if members[0].longer else 0
            terminal = self._lexed(members, pattern, rivals, following)
            if (stop := members[0].stop) and self._must_write(stop[1], target):
                if pattern is members[0].pattern:  # `stop[0]` alone enforces `max_tokens`.
                    pattern = members[0].unbounded
                    terminal = self._lexed(members, pattern, rivals, following)
                whole = ir.Sequence((ir.Text(stop[1]), ir.Lookbehind(terminal.pattern)))
                unstopped = ir.Difference(stop[0], ir.Sequence((pattern, ir.ANY_TEXT)))
                terminal = ir.Terminal(ir.Sequence((unstopped, ir.Lookahead(whole))), terminal.name)
            ways.setdefault((target, True), []).append(terminal)
        if self._ignored and not may_ignore:  # An empty match lets ignored text in after all.
            places = [place for x in in_order(lexemes) if x.can_be_empty for place in moves[x]]
            if places:
                empty = ir.Terminal(none_reads_on(in_order(expected)))
                ways.setdefault((self._closure(tuple(places)), True), []).append(empty)
        for reads, places in moves.items():
            if type(reads) is not Lexeme:
                target = self._closure(tuple(places))
                node = reads.root if type(reads) is Embedded else reads
                if reads in self._called:
                    node = self._call(reads, expected, self._context(target, after), may_ignore)
                ways.setdefault((target, reads not in self._called), []).append(node)
        branches: list[ir.Node] = [ir.EMPTY] if _END in state else []
        for (target, is_leaf), nodes in ways.items():
            # A called part has read the ignored text after its last lexeme, if it had one.
            is_fresh = is_leaf or (may_ignore and not self._ignores_once)
            rest = self._rule(_Context(part, target, _NONE, after, is_fresh))
            if is_leaf and self._ignored:
                skipped = self._rule(_Context(part, target, _NONE, after, not self._ignores_once))
                rest = self._after_ignored(self._context(target, after), rest, skipped)
            branches.append(ir.sequence([ir.choice(nodes), rest]))
        return ir.choice(branches)

    def _build_lexed(
        self, members: tuple[Lexeme, ...], pattern: ir.Node, rivals: Lexemes, following: int
    ) -> ir.Terminal:
        self._work.spend(50 + len(rivals), TASK)
        pattern = as_lexed(members, pattern, rivals, self._ignored, following)
        return ir.Terminal(pattern, members[0].name)

    def _after_ignored(self, expected: Lexemes, rest: ir.Node, skipped: ir.Node) -> ir.Node:
        """`rest`, or ignored text and then `skipped`. It comes only where a lexeme could."""
        ignored = self._ignored
        if not ignored or ignored not in expected:
            return rest
        rivals = expected & (ignored.longer | ignored.cutting)
        terminal = self._lexed((ignored,), ignored.pattern, rivals, ANY_FIRST)
        if self._ignores_once:
            return ir.choice([rest, ir.sequence([terminal, skipped])])
        return ir.sequence([ir.Repeat(terminal), rest])

    def _must_write(self, text: str, state: Places) -> bool:
        """If the grammar goes on with a lexeme's stop text, llguidance reads it only once."""
        expected, can_end = self._expected(state)
        others = ir.Difference(ir.ANY_TEXT, ir.Sequence((ir.Text(text), ir.ANY_TEXT)))
        is_lexed = all(
            type(self._reads[x]) is Lexeme or self._reads[x] in self._called for x in state
        )
        self._work.spend(30 * len(expected), TASK)
        return is_lexed and not can_end and not any(overlap(x.pattern, others) for x in expected)


def _inside(part: ir.Node) -> ir.Node:
    return ir.children(part)[0]


def _called_parts(start: ir.Rule) -> dict[ir.Node, None]:
    """The start rule, a rule of each cycle, and the rules and repeats too large to inline."""
    called: dict[ir.Node, None] = {}
    sizes: dict[ir.Node, tuple[int, int]] = {}  # With the depth.
    opened: set[ir.Node] = set()
    pending: list[tuple[ir.Node, bool]] = [(start, False)]
    recursive = {start}
    while pending:
        node, is_leaving = pending.pop()
        if is_leaving:
            inner = [sizes.get(child, (1, 0)) for child in ir.children(node)]
            size, depth = 1 + sum([s for s, _ in inner]), 1 + max([d for _, d in inner], default=0)
            copies = max(node.high or node.low, 1) if isinstance(node, ir.Repeat) else 1
            is_large = size * copies > _MAX_INLINED or depth > _MAX_DEPTH
            if node in recursive or (is_large and (copies > 1 or isinstance(node, ir.Rule))):
                called[node] = None
            sizes[node] = (1, 0) if node in called else (size * copies, depth)
        elif node not in opened:
            opened.add(node)
            pending += [(node, True), *((child, False) for child in ir.children(node))]
        elif node not in sizes and isinstance(node, ir.Rule):
            recursive.add(node)
    return called
