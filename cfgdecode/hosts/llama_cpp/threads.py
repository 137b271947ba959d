"""Runs `generate` on the thread of a stream or an async call."""

from collections.abc import Callable
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

from cfgdecode.cache import cached_grammar
from cfgdecode.decoding.output import Output
from cfgdecode.decoding.request import Stopped, Transcript, reporter
from cfgdecode.decoding.steps import Step
from cfgdecode.grammar import Grammar

_locks: WeakKeyDictionary[Any, RLock] = WeakKeyDictionary()


def turn_of(llama: Any) -> RLock:
    """A model has one cache, and a call that was cancelled may still be in its last pass."""
    return _locks.setdefault(llama, RLock())


class Call:
    """A `Job`. `generate` has been given its model and prompt, and `more` follows the grammar."""

    gives_list = False

    def __init__(
        self,
        generate: Callable[..., Output],
        grammar: Any,
        more: tuple[Any, ...],
        options: dict[str, Any],
    ) -> None:
        self.grammars: list[Grammar | None] = [cached_grammar(grammar)]
        self._generate, self._more, self._options = generate, more, options
        self._is_stopped = False

    def run(
        self, *, on_text: Callable[[str], None] | None, on_step: Callable[[Step], None] | None
    ) -> list[Output]:
        report = reporter(on_text, on_step)

        def on_token(text: str, transcript: Transcript) -> None:
            if self._is_stopped:
                raise Stopped
            report(text, transcript)

        return [self._generate(*self.grammars, *self._more, on_token=on_token, **self._options)]

    def stop(self) -> None:
        self._is_stopped = True
