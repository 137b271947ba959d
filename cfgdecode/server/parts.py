"""What the model's thread tells the event loop, in terms that every route shares.

A text is a series of *parts*: reasoning, content and calls. Each part arrives in *pieces*.
"""

import secrets
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from cfgdecode.decoding.steps import Step

PartKind = Literal["reasoning", "content", "function", "custom"]


@dataclass(eq=False)
class Part:
    """It grows on the model's thread, and is final once the next part or the ending has come."""

    kind: PartKind
    name: str = ""  # Of the tool.
    text: str = ""  # For a call: a function's arguments as JSON, or a custom tool's input.
    steps: list[Step] = field(default_factory=list)  # Only for content, and only if asked for.
    is_cut_off: bool = False
    # Mistral's templates accept only ids of this length.
    call_id: str = field(default_factory=lambda: secrets.token_hex(5)[:9])

    @property
    def is_call(self) -> bool:
        return self.kind in ("function", "custom")


@dataclass(frozen=True)
class Piece:
    index: int  # Of the choice.
    part: Part
    text: str
    steps: Sequence[Step] = ()


@dataclass(frozen=True)
class Ending:
    index: int
    parts: list[Part]
    finish_reason: str
    completion_tokens: int
    reasoning_tokens: int


Events = AsyncIterator[Piece | Ending]
