"""One text of a reply, from the model's first step to the content and calls that a client sees."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import torch

from cfgdecode.frontends.tools.formats import ToolCall, ToolFormat
from cfgdecode.hosts.transformers.generation import Generation


@dataclass(frozen=True)
class Piece:
    index: int
    text: str


@dataclass(frozen=True)
class Ending:
    index: int
    finish_reason: str
    completion_tokens: int
    tool_calls: list[ToolCall] = field(default_factory=list)


class Stopper:
    """A stopping criterion for `generate`: the client has left, or a stop string was written."""

    def __init__(self, client_left: Event) -> None:
        self._client_left = client_left
        self.saw_stop_string = False

    def __call__(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        stops = self.saw_stop_string or self._client_left.is_set()
        return torch.full((len(input_ids),), stops, device=input_ids.device)


@dataclass
class Choice:
    """`generation` has `stopper` among its criteria. `tool_format` is set if it may call tools."""

    index: int
    generation: Generation
    stopper: Stopper
    stops: Sequence[str]
    tool_format: ToolFormat | None
    continues_prompt: bool
    _text: str = ""
    _sent: int = 0
    _steps: int = 0  # Up to any stop string. transformers notices that one step later.

    def run(self, emit: Callable[[Piece | Ending], None]) -> None:
        def send_up_to(end: int) -> None:
            if end > self._sent:
                emit(Piece(self.index, self._text[self._sent : end]))
                self._sent = end

        [output] = self.generation.run(
            lambda text: send_up_to(self._add(text)), keeps_space=self.continues_prompt
        )
        was_cut = output.finish_reason == "length" and not self.stopper.saw_stop_string
        reason, calls = "length" if was_cut else "stop", []
        if self.tool_format is not None and output.is_complete and output.value.tool_calls:
            reason, calls = "length" if was_cut else "tool_calls", output.value.tool_calls
        else:  # A call that was cut off is sent as the text that it is.
            send_up_to(len(self._text))
        emit(Ending(self.index, reason, self._steps, calls))

    def _add(self, text: str) -> int:
        """Take the text of a step, and say how much of the whole is now known to be content."""
        if not self.stopper.saw_stop_string:
            self._text += text
            self._steps += 1
        if self.tool_format is not None:
            if self._text.isspace():  # It may yet be all that comes before a call.
                return 0
            before_opener = _before_any_start(self._text, [self.tool_format.opener])
            return min(self.tool_format.calls_start(self._text), before_opener)
        found = [place for stop in self.stops if (place := self._text.find(stop, self._sent)) >= 0]
        if found:
            self._text, self.stopper.saw_stop_string = self._text[: min(found)], True
        return _before_any_start(self._text, self.stops)


def _before_any_start(text: str, markers: Sequence[str]) -> int:
    """The length of `text`, less an end that could grow into one of `markers`."""
    starts = (n for marker in markers for n in range(1, len(marker)) if text.endswith(marker[:n]))
    return len(text) - max(starts, default=0)
