"""Reads a grammar in llguidance's dialect over the lexemes that its lexer gave.

The engine's rules know where each lexeme ends, but they are the states of an automaton. So a first
pass over them cuts the text into leaves, and a second finds the rules as written over those leaves.
"""

from dataclasses import replace

from cfgdecode import ir
from cfgdecode._trees import Builder, Mark, find_ends
from cfgdecode.engine.trees.scope import Asked, Leaves, Marked, Scope
from cfgdecode.frontends.lark.lexemes import IGNORED_TEXT, Lexeme


def relexed(first_pass: ir.Node, second_pass: int) -> ir.Node:
    def read(builder: Builder, scope: Scope, start: int, end: int, leaves: Leaves) -> None:
        scope = replace(scope, lexemes={})
        for leaf_start, leaf_end, mark in leaves:
            scope.lexemes.setdefault(leaf_start, []).append((leaf_end, mark.detail))
        builder.read(scope, second_pass, start, end)

    return Marked(first_pass, Mark(reread=read))


def lexed(lexeme: Lexeme, pattern: int, by_name: dict[str, Lexeme]) -> ir.Node:
    """A leaf has the name of only one of the lexemes that it counts as."""

    def fits(scope: Scope, start: int, end: int, name: str) -> bool:
        if name == lexeme.name and lexeme.stop:  # Its stop text may belong to the next lexeme.
            return True
        if name != lexeme.name and not (name in by_name and _can_tie(lexeme, by_name[name])):
            return False
        return end in find_ends(scope.within(start, end), pattern, start)

    def ends(scope: Scope, start: int) -> list[int]:
        return [end for end, name in scope.lexemes.get(start, ()) if fits(scope, start, end, name)]

    outline = ir.optional(ir.ANY_CHAR) if lexeme.stop else lexeme.pattern
    return ir.Terminal(Asked(ends, outline), lexeme.name)


def _can_tie(one: Lexeme, other: Lexeme) -> bool:
    return one.is_lazy == other.is_lazy and not (one.max_tokens or other.max_tokens)


def _ignored_ends(scope: Scope, start: int) -> list[int]:
    return [end for end, name in scope.lexemes.get(start, ()) if name == IGNORED_TEXT]


IGNORED = Marked(ir.Repeat(Asked(_ignored_ends, ir.ANY_CHAR)), Mark(is_skipped=True))
