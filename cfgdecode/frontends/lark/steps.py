"""The terminals between the states of `places`, as llguidance's lexer reads them."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.lark.lexemes import (
    ANY_FIRST,
    NO_LEXEMES,
    TASK,
    Lexeme,
    Lexemes,
    as_lexed,
    gets_in_way,
    in_order,
    none_reads_on,
    overlap,
)
from cfgdecode.frontends.lark.places import END, Automaton, Embedded, Move, Places, first_of
from cfgdecode.frontends.lark.shallow import Shallow


class Context(NamedTuple):
    """A state of a called part, with what is known of the parses that are in other calls."""

    part: ir.Node
    state: Places
    after: Lexemes  # What the caller expects once the part has ended.
    others: Lexemes = NO_LEXEMES  # What the caller, or a part that has just ended, expects now.
    shallow: int = 0  # A state of `Shallow`.
    may_ignore: bool = True  # Whether the lexer expects ignored text too.
    may_embed: bool = True  # llguidance fails if an embedded grammar begins after ignored text.


class Step(NamedTuple):
    reads: tuple[Any, ...]  # A tuple in it is a choice.
    target: Context
    moves: Sequence[Move] = ()


class Steps:
    def __init__(self, automaton: Automaton, options: Collection[str], is_inner: bool) -> None:
        """`options` are those that are set. Text may follow an inner grammar."""
        self.automaton = automaton
        self._ignored, self._ignores_once = automaton.ignored, "ignore_once" in options
        self._skips_first = "allow_initial_skip" in options
        self._is_inner, self.following = is_inner, cache(self._find_following)
        # Equal steps must be the same nodes, so that equal rules can be merged.
        self._lexed, self._unstopped = cache(self._build_lexed), cache(_unstopped)
        self._repeated, self._gets_in_way = cache(ir.Repeat), cache(gets_in_way)
        self._limited = cache(lambda x, high: ir.Terminal(ir.TokenLimit(x, high), x.name))
        self._empty = cache(
            lambda expected: ir.Terminal(
                none_reads_on(in_order(expected - automaton.inner_skipped))
            )
        )

    def first(self) -> list[Step]:
        start = self.automaton.start
        state = self.automaton.entries[start] | (
            {END} if start in self.automaton.nullable else set()
        )
        may_ignore = self._skips_first or not self._ignored
        context = Context(start, state, NO_LEXEMES, NO_LEXEMES, 1, may_ignore)
        if not may_ignore:
            return [Step((), context)]
        return self._with_ignored(Step((), context), self.automaton.expected(state))

    def expected_in(self, context: Context, shallow: Shallow) -> Lexemes:
        found = self.automaton.expected(context.state) | context.others
        found |= shallow.rows[context.shallow][0]
        return found | context.after if END in context.state else found

    def disturbed(self, context: Context, shallow: Shallow, rival: Lexeme) -> Iterator[Lexeme]:
        """The lexemes that would be read differently here if `rival` were expected too."""
        expected = self.expected_in(context, shallow)
        moves = self.automaton.moves(context.state, shallow.tied)
        lexed = [
            (x.members, x.reads, self.following(x.target, context.part))
            for x in moves
            if x.members and rival in x.members[0].rivals
        ]
        lexed += [
            ((x,), x.pattern, ANY_FIRST)
            for x in self.automaton.skipped & expected
            if rival in x.rivals
        ]
        for members, pattern, following in lexed:
            self.automaton.work.spend(20, TASK)
            if self._gets_in_way(rival, members, pattern, expected & members[0].rivals, following):
                yield members[0]

    def from_context(self, context: Context, shallow: Shallow) -> Iterator[Step]:
        """All steps but calls."""
        automaton, expected = self.automaton, self.expected_in(context, shallow)
        expected = expected if context.may_ignore else expected - {self._ignored}
        automaton.work.spend(20 + len(context.state) + len(expected) / 10, TASK)
        ways: dict[tuple[Context, Lexeme | None], list[Move]] = {}
        for move in automaton.moves(context.state, shallow.tied):
            # An empty match matters only where it lets ignored text in after all.
            if move.reads in automaton.called or (move.reads is ir.EMPTY and context.may_ignore):
                continue
            inner = move.reads.ignored if type(move.reads) is Embedded else None
            if context.may_embed or not inner:
                state = shallow.rows[context.shallow][1].get(move.label, 0)
                target = Context(context.part, move.target, context.after, NO_LEXEMES, state)
                ways.setdefault((target, inner), []).append(move)
        for (target, inner), moves in ways.items():
            terminals = tuple([self._terminal(move, expected, target) for move in moves])
            following = self.expected_in(target, shallow) if self._ignored or inner else NO_LEXEMES
            if inner and inner in following:  # The lexer goes on ignoring what that grammar does.
                yield Step(
                    (terminals, inner.pattern), target._replace(may_ignore=not self._ignored), moves
                )
            else:
                yield from self._with_ignored(Step((terminals,), target, moves), following)

    def _terminal(self, move: Move, expected: Lexemes, target: Context) -> ir.Node:
        members, pattern, _ = move
        if pattern is ir.EMPTY:
            return self._empty(expected)
        if not members:
            return pattern.root if type(pattern) is Embedded else pattern
        self.automaton.work.spend(10 + len(members[0].longer) / 10, TASK)
        members = tuple([lexeme for lexeme in members if lexeme in expected])
        rivals = expected & members[0].rivals
        following = self.following(target.state, target.part) if members[0].longer else 0
        terminal = self._lexed(members, pattern, rivals, following)
        if (stop := members[0].stop) and self._must_write(stop[1], target.state):
            terminal = self._unstopped(*stop, pattern, terminal)
        return self._limited(terminal, high) if (high := members[0].max_tokens) else terminal

    def _build_lexed(
        self, members: tuple[Lexeme, ...], pattern: ir.Node, rivals: Lexemes, following: int
    ) -> ir.Terminal:
        self.automaton.work.spend(50 + len(rivals), TASK)
        pattern = as_lexed(members, pattern, rivals, self._ignored, following)
        return ir.Terminal(pattern, members[0].name)

    def _find_following(self, state: Places, part: ir.Node) -> int:
        """The characters that can come next, as bits. A special token is not one of them."""
        automaton, bits = self.automaton, 0
        if END in state:
            returns = automaton.returns(part)
            is_open = self._is_inner and END in returns
            bits = ANY_FIRST if is_open else self.following(returns - {END}, part)
        if automaton.embedded and automaton.embedded & automaton.leaves(state):
            return ANY_FIRST
        expected = automaton.expected(state) | automaton.skipped
        automaton.work.spend(len(expected) / 10, TASK)
        return bits | first_of(expected)

    def _with_ignored(self, step: Step, expected: Lexemes) -> list[Step]:
        """Ignored text comes only where a lexeme could."""
        ignored, (reads, target, moves) = self._ignored, step
        if not ignored or ignored not in expected:
            return [step]
        terminal = self._lexed((ignored,), ignored.pattern, expected & ignored.rivals, ANY_FIRST)
        may_embed = expected.isdisjoint(self.automaton.inner_skipped)
        if may_embed and not self._ignores_once:
            return [Step((*reads, self._repeated(terminal)), target, moves)]
        skipped = terminal if self._ignores_once else self._repeated(terminal, 1)
        target = target._replace(may_ignore=not self._ignores_once, may_embed=may_embed)
        return [step, Step((*reads, skipped), target, moves)]

    def _must_write(self, text: str, state: Places) -> bool:
        """If the grammar goes on with a lexeme's stop text, llguidance reads it only once."""
        automaton = self.automaton
        expected = automaton.expected(state) - automaton.inner_skipped
        others = ir.Difference(ir.ANY_TEXT, ir.Sequence((ir.Text(text), ir.ANY_TEXT)))
        leaves = [automaton.reads[place] for place in state]
        is_lexed = all(type(leaf) is Lexeme or leaf in automaton.called for leaf in leaves)
        automaton.work.spend(30 * len(expected), TASK)
        return is_lexed and not any(overlap(x.pattern, others) for x in expected)


def _unstopped(body: ir.Node, stop: str, pattern: ir.Node, lexed: ir.Terminal) -> ir.Terminal:
    """The text of a lexeme up to its `stop`, which must follow."""
    whole = ir.Sequence((ir.Text(stop), ir.Lookbehind(lexed.pattern)))
    unstopped = ir.Difference(body, ir.Sequence((pattern, ir.ANY_TEXT)))
    return ir.Terminal(ir.Sequence((unstopped, ir.Lookahead(whole))), lexed.name)
