"""A finite automaton that tells which lexemes the parses of a text expect, whatever their calls.

It runs all parses side by side, and keeps only the top few entries of each one's stack. So it may
lose a parse that nests deeply, but it never makes one up.
"""

from collections.abc import Callable, Collection, Hashable
from functools import cache
from typing import NamedTuple, TypeVar

from cfgdecode import ir
from cfgdecode.frontends.lark.lexemes import NO_LEXEMES, Lexeme, Lexemes
from cfgdecode.frontends.lark.places import END, Automaton, Places

_MAX_STEPS = 6000
_Stack = tuple[Places, ...]  # A state, and then the states to return to.
# The last entry of a whole stack. It keeps a parse that can end apart from those that go on.
_BOTTOM: Places = frozenset()
_Key = TypeVar("_Key")


class Shallow(NamedTuple):
    """State 0 knows no parse, and state 1 is the first."""

    rows: dict[int, tuple[Lexemes, dict[Hashable, int]]]  # What it expects, and its moves by label.
    tied: Lexemes  # The moves tell texts apart by which of these they count as.
    resumed: dict[Places, int]  # Where to go on after a call in which all parses were lost.


NO_PARSES = Shallow(dict.fromkeys((0, 1), (NO_LEXEMES, {})), NO_LEXEMES, {})


def shallow_parses(automaton: Automaton, depth: int) -> Shallow | None:
    """The smallest automaton that tells of the rivals which one parse has in another.

    It is `NO_PARSES` if there are none, and None if it is too large.
    """
    lexemes = {reads for reads in automaton.reads if type(reads) is Lexeme}
    tied = frozenset([lexeme for lexeme in lexemes if lexeme.ties & lexemes])
    states = [frozenset[_Stack](), frozenset([(automaton.entries[automaton.start], _BOTTOM)])]
    resumed: dict[Places, frozenset[_Stack]] = {}
    steps = 0

    def pushed(state: Places, below: _Stack) -> _Stack:
        stack = below if state == {END} else (state, *below)
        if not any(stack[depth:]):
            return stack
        # Without an entry that can end at once, the entries below it still hold.
        lost = max([n for n in range(1, depth + 1) if END in stack[n]], default=0)
        return stack[:lost] + stack[lost + 1 :] if lost else stack[:depth]

    @cache
    def moves(stack: _Stack) -> tuple[set[_Stack], list[tuple[Hashable, _Stack]]]:
        """The stacks that it leads to without reading, and by reading."""
        silent, reading = {stack[1:]} if stack and END in stack[0] else set(), []
        for move in automaton.moves(stack[0], tied) if stack else ():
            rest = pushed(move.target, stack[1:])
            if type(move.reads) is ir.Rule:
                silent.add(pushed(automaton.entries[move.reads], rest))
                states.append(resumed.setdefault(move.target, frozenset([(move.target,)])))
            else:
                reading.append((move.label, rest))
        return silent, reading

    @cache
    def parse(first: _Stack) -> tuple[Lexemes, Lexemes, list[_Stack]]:
        """What a parse expects, the rivals that it would not know of, and all its stacks."""
        nonlocal steps
        stacks, seen = [first], {first}
        for stack in stacks:
            if (steps := steps + 1) <= _MAX_STEPS:
                stacks += (fresh := moves(stack)[0] - seen)
                seen |= fresh
        expected = NO_LEXEMES.union(*(automaton.expected(stack[0]) for stack in stacks if stack))
        rivals = automaton.skipped.union(*(x.rivals for x in expected | automaton.skipped))
        return expected, rivals - expected, stacks

    rows: dict[frozenset[_Stack], tuple[Lexemes, dict[Hashable, frozenset[_Stack]]]] = {}
    unknown = NO_LEXEMES
    for state in states:
        if state not in rows:
            expected = NO_LEXEMES.union(*(parse(stack)[0] for stack in state))
            unknown |= expected & NO_LEXEMES.union(*(parse(stack)[1] for stack in state))
            targets: dict[Hashable, set[_Stack]] = {}
            for stack in {stack for first in state for stack in parse(first)[2]}:
                steps += 1
                for label, rest in moves(stack)[1]:
                    targets.setdefault(label, set()).add(rest)
            if steps > _MAX_STEPS:
                return None
            rows[state] = expected, {label: _longest(stacks) for label, stacks in targets.items()}
            states += rows[state][1].values()

    def behaviour(state: frozenset[_Stack], numbers: dict[frozenset[_Stack], int]) -> Hashable:
        expected, targets = rows[state]
        live = [(label, numbers[to]) for label, to in targets.items() if numbers[to]]
        return expected & unknown, frozenset(live), state == states[1]

    if not unknown:
        return NO_PARSES
    numbers = equivalence_classes(rows, behaviour)
    merged = {
        numbers[state]: (expected & unknown, {label: numbers[to] for label, to in targets.items()})
        for state, (expected, targets) in rows.items()
    }
    return Shallow(merged, tied, {target: numbers[state] for target, state in resumed.items()})


def _longest(stacks: set[_Stack]) -> frozenset[_Stack]:
    """A stack that is the top of another adds nothing to it."""
    return frozenset(stacks - {(), *(s[:size] for s in stacks for size in range(len(s)))})


def equivalence_classes(
    keys: Collection[_Key], behaviour: Callable[[_Key, dict[_Key, int]], Hashable]
) -> dict[_Key, int]:
    """Moore's algorithm. `behaviour` describes a key by the numbers of those that it leads to."""
    numbers = dict.fromkeys(keys, 0)
    while True:
        classes: dict[Hashable, int] = {}
        finer = {
            key: classes.setdefault((numbers[key], behaviour(key, numbers)), len(classes))
            for key in keys
        }
        if finer == numbers:
            return numbers
        numbers = finer
