"""`stream`: `generate`, giving its text as it is written."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any, Self

from cfgdecode.decoding.output import Output
from cfgdecode.decoding.request import OnLimit
from cfgdecode.hosts.transformers.generation import Generation


def stream(
    model: Any,
    prompt: Any,
    grammar: Any,
    tokenizer: Any = None,
    max_new_tokens: int = 256,
    on_limit: OnLimit = "raise",
    **options: Any,
) -> Stream:
    """Like `generate` for one prompt. A bad grammar or prompt is raised here, not mid-stream."""
    if options.get("streamer") is not None:
        raise ValueError("stream has a streamer of its own; give yours to generate")
    generation = Generation(model, prompt, grammar, tokenizer, max_new_tokens, on_limit, **options)
    if generation.gives_list or generation.beams > 1:
        raise ValueError("stream takes one prompt and gives one text, without beam search")
    return Stream(generation)


class Stream(Iterator[str]):
    """Pieces of text, each of whole characters. Once they have all been read, `output` is set.

    The model runs on a thread from the first read on. Closing or dropping the stream stops it.
    """

    def __init__(self, generation: Generation) -> None:
        self.output: Output | None = None
        self._worker = _Worker(generation)
        weakref.finalize(self, self._worker.stop)

    def __next__(self) -> str:
        item = self._worker.take()
        if isinstance(item, str):
            return item
        self.close()
        if isinstance(item, BaseException):
            raise item
        self.output = self.output or item
        raise StopIteration

    def close(self) -> None:
        """Stop the model after its current step, and wait for that. Any thread may call it."""
        self._worker.stop()
        self._worker.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Stopped(Exception):
    """Unwinds `model.generate` when nobody reads any more."""


class _Worker:
    """Runs the model. It holds no reference to the `Stream`."""

    def __init__(self, generation: Generation) -> None:
        self._generation = generation
        self._items: SimpleQueue[str | Output | BaseException | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._is_stopped = False

    def take(self) -> str | Output | BaseException | None:
        """The next piece; then the output or an error; None once stopped."""
        if self._is_stopped:
            return None
        if self._thread is None:
            thread = threading.Thread(target=self._run, name="cfgdecode.stream")
            thread.start()
            self._thread = thread
        return self._items.get()

    def stop(self) -> None:
        self._is_stopped = True
        self._items.put(None)  # Wakes a reader on another thread.

    def wait(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def _run(self) -> None:
        try:
            self._items.put(self._generation.run(self._pass_on)[0])
        except BaseException as error:  # The reader raises it.
            self._items.put(error)

    def _pass_on(self, piece: str) -> None:
        if self._is_stopped:
            raise _Stopped
        if piece:
            self._items.put(piece)
