"""The terminals between the states of `places`, as llguidance's lexer reads them."""

from collections.abc import Collection, Iterator
from functools import cache, reduce
from operator import or_
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.lark.lexemes import (
    ANY_FIRST,
    NO_LEXEMES,
    TASK,
    Lexeme,
    Lexemes,
    as_lexed,
    in_order,
    none_reads_on,
    overlap,
)
from cfgdecode.frontends.lark.places import END, Automaton, Embedded, Move, Places
from cfgdecode.frontends.lark.shallow import Shallow


class Context(NamedTuple):
    """A state of a called part, with what is known of the parses that are in other calls."""

    part: ir.Node
    state: Places
    after: Lexemes  # What the caller expects once the part has ended.
    others: Lexemes = NO_LEXEMES  # What the caller, or a part that has just ended, expects now.
    shallow: int = 0  # A state of `Shallow`.
    may_ignore: bool = True  # Whether the lexer expects ignored text too.


Step = tuple[tuple[Any, ...], Context]  # What is read, where a tuple is a choice; and the target.


class Steps:
    def __init__(self, automaton: Automaton, options: Collection[str]) -> None:
        self.automaton = automaton
        self._ignored, self._ignores_once = automaton.ignored, "ignore_once" in options
        self._skips_first = "allow_initial_skip" in options
        self._outermost = None if automaton.start in automaton.reads else automaton.start
        self._has_embedded = Embedded in map(type, automaton.reads)
        # Equal steps must be the same nodes, so that equal rules can be merged.
        self._lexed, self._unstopped = cache(self._build_lexed), cache(_unstopped)
        self._repeated = cache(ir.Repeat)
        self._limited = cache(lambda x, high: ir.Terminal(ir.TokenLimit(x, high), x.name))
        self._empty = cache(lambda expected: ir.Terminal(none_reads_on(in_order(expected))))

    def first(self) -> list[Step]:
        start = self.automaton.start
        state = self.automaton.entries[start] | (
            {END} if start in self.automaton.nullable else set()
        )
        may_ignore = self._skips_first or not self._ignored
        context = Context(start, state, NO_LEXEMES, NO_LEXEMES, 1, may_ignore)
        if not may_ignore:
            return [((), context)]
        return self._with_ignored((), context, self.automaton.expected(state))

    def from_context(self, context: Context, shallow: Shallow) -> Iterator[Step]:
        """All steps but calls."""
        automaton = self.automaton

        def expected_in(each: Context) -> Lexemes:
            found = automaton.expected(each.state) | each.others | shallow.rows[each.shallow][0]
            return found | each.after if END in each.state else found

        expected = expected_in(context)
        expected = expected if context.may_ignore else expected - {self._ignored}
        automaton.work.spend(20 + len(context.state) + len(expected) / 10, TASK)
        ways: dict[Context, list[ir.Node]] = {}
        for move in automaton.moves(context.state, shallow.tied):
            # An empty match matters only where it lets ignored text in after all.
            if move.reads in automaton.called or (move.reads is ir.EMPTY and context.may_ignore):
                continue
            state = shallow.rows[context.shallow][1].get(move.label, 0)
            target = Context(context.part, move.target, context.after, NO_LEXEMES, state)
            ways.setdefault(target, []).append(self._terminal(move, expected, target))
        for target, nodes in ways.items():
            following = expected_in(target) if self._ignored else NO_LEXEMES
            yield from self._with_ignored((tuple(nodes),), target, following)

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

    def following(self, state: Places, part: ir.Node | None = None) -> int:
        """The characters that can come next, as bits. A special token is not one of them."""
        kinds = {type(self.automaton.reads[place]) for place in state}
        may_embed = self._has_embedded and not kinds <= {Lexeme, ir.Tokens, type(None)}
        if may_embed or (END in state and not (part and part is self._outermost)):
            return ANY_FIRST
        expected = self.automaton.expected(state) | self.automaton.skipped
        self.automaton.work.spend(len(expected) / 10, TASK)
        return reduce(or_, [lexeme.first for lexeme in expected], 0)

    def _with_ignored(
        self, read: tuple[Any, ...], target: Context, expected: Lexemes
    ) -> list[Step]:
        """Ignored text comes only where a lexeme could."""
        ignored = self._ignored
        if not ignored or ignored not in expected:
            return [(read, target)]
        terminal = self._lexed((ignored,), ignored.pattern, expected & ignored.rivals, ANY_FIRST)
        if self._ignores_once:
            return [(read, target), ((*read, terminal), target._replace(may_ignore=False))]
        return [((*read, self._repeated(terminal)), target)]

    def _must_write(self, text: str, state: Places) -> bool:
        """If the grammar goes on with a lexeme's stop text, llguidance reads it only once."""
        automaton, expected = self.automaton, self.automaton.expected(state)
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
