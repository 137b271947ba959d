"""What is known during a parse, and the nodes that only the parser of finished texts reads."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode._trees import Mark, Program

Leaves = list[tuple[int, int, Mark]]  # Each with its start and its end.


class Generated(NamedTuple):
    """The tokens that a model wrote, for a grammar that counts tokens or names their ids."""

    token_ids: list[int]
    pieces: list[str]  # The characters that each token completes.
    special_tokens: Mapping[str, int]
    end_token_ids: tuple[int, ...]


@dataclass(slots=True)
class Scope:
    program: Program
    text: str
    limit: int  # Lookahead sees no further.
    anchor: int  # Lookbehind sees no further.
    generated: Generated | None
    token_starts: list[int]  # One for each generated token, and then the end of the text.
    lexemes: dict[int, list[tuple[int, str]]] = field(default_factory=dict)  # Ends and names.
    lookbehinds: dict[int, set[int]] = field(default_factory=dict)  # By entry: where it holds.

    def within(self, anchor: int, limit: int) -> Scope:
        shared = self.generated, self.token_starts, self.lexemes
        return Scope(self.program, self.text, limit, anchor, *shared)


@dataclass(slots=True, eq=False)
class Marked(ir.Node):
    """`item`, as a part of the tree."""

    item: ir.Node
    mark: Mark


@dataclass(slots=True, eq=False)
class Asked(ir.Node):
    """Text whose ends a function gives, best first. Each such text starts like one of `outline`."""

    ends: Callable[[Scope, int], list[int]]
    outline: ir.Node
