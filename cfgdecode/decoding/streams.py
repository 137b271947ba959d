"""Runs a host's generation on a thread, and hands its text to a reader or to an event loop."""

from __future__ import annotations

import asyncio
import atexit
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, Protocol, Self

from cfgdecode.cache import cached_grammar
from cfgdecode.decoding.output import Output
from cfgdecode.decoding.partial import partial_value
from cfgdecode.decoding.request import Stopped, Transcript, reporter
from cfgdecode.decoding.steps import Step
from cfgdecode.grammar import Grammar, Value, without_reasoning

# A worker gives steps and pieces of text, and then its outputs or an error. None wakes a reader.
_Item = Step | str | list[Output] | BaseException | None


class Job(Protocol):
    """A call of a host's `generate` that has not run yet."""

    grammars: list[Grammar | None]
    gives_list: bool

    def run(
        self, *, on_text: Callable[[str], None] | None, on_step: Callable[[Step], None] | None
    ) -> list[Output]: ...

    def stop(self) -> None: ...


async def result_of(make_job: Callable[[], Job]) -> Any:
    """What `generate` would return."""
    worker, items = _Worker(make_job, streams=False), asyncio.Queue[Any]()
    try:
        worker.start(_putter(items, worker))
        result = await items.get()
    finally:
        worker.stop()
    if isinstance(result, BaseException):
        raise result
    return result if worker.prepare().gives_list else result[0]


class Call:
    """A `Job` for one prompt. `generate` lacks only the grammar, `more` and the `options`."""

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


class _Reading(Generic[Value]):
    """What a reader has been given so far. `output` is set once that is all."""

    def __init__(self, make_job: Callable[[], Job]) -> None:
        self.output: Output[Value] | None = None
        self.text = ""
        self.steps: list[Step] = []  # Only with `logprobs`.
        self._worker = _Worker(make_job, streams=True)
        weakref.finalize(self, self._worker.stop)

    @property
    def partial(self) -> Any:
        """The JSON data in `text`, as far as it goes; None until a value has begun."""
        grammar = self._worker.grammar
        answer = self.text if grammar is None else without_reasoning(grammar, self.text)
        return partial_value(answer, self.output is not None and self.output.is_complete)

    def __repr__(self) -> str:
        state = "finished" if self.output else "closed" if self._worker.is_stopped else "open"
        return f"<{type(self).__name__}, {state}, after {len(self.text)} characters>"

    def _receive(self, item: _Item) -> str | None:
        """The piece of text in `item`, if it is one."""
        if isinstance(item, str):
            self.text += item
            return item
        if isinstance(item, Step):
            self.steps.append(item)
            return None
        self._worker.stop()
        if isinstance(item, BaseException):
            raise item
        self.output = item[0] if item else None
        return None


class Stream(_Reading[Value], Iterator[str]):
    """Pieces of text, each of whole characters.

    The model runs on a thread from the first read on. Closing or dropping the stream stops it.
    """

    def __init__(self, make_job: Callable[[], Job]) -> None:
        super().__init__(make_job)
        self._worker.prepare()
        self._items: SimpleQueue[_Item] = SimpleQueue()

    def __next__(self) -> str:
        while not self._worker.is_stopped:
            self._worker.start(self._items.put)
            if piece := self._receive(self._items.get()):
                return piece
        self.close()
        raise StopIteration

    def close(self) -> None:
        """Stop the model after its current step, and wait for that. Any thread may call it."""
        self._worker.stop()
        self._items.put(None)
        self._worker.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncStream(_Reading[Value], AsyncIterator[str]):
    """A `Stream` for asyncio. Cancelling a task that reads it also stops the model."""

    def __init__(self, make_job: Callable[[], Job]) -> None:
        super().__init__(make_job)
        self._items: asyncio.Queue[_Item] = asyncio.Queue()
        self._reader: asyncio.Task[Any] | None = None
        self._on_reader_done = partial(_stop_if_cancelled, weakref.ref(self._worker))

    async def __anext__(self) -> str:
        self._follow(asyncio.current_task())
        try:
            while not self._worker.is_stopped:
                self._worker.start(_putter(self._items, self._worker))
                if piece := self._receive(await self._items.get()):
                    return piece
        except BaseException:
            await self.aclose()
            raise
        await self.aclose()
        raise StopAsyncIteration

    async def aclose(self) -> None:
        """Stop the model at its next token, without waiting for that."""
        self._worker.stop()
        self._items.put_nowait(None)
        self._follow(None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _follow(self, reader: asyncio.Task[Any] | None) -> None:
        """A task may be cancelled between two reads, and its traceback keeps the stream alive."""
        if self._reader is not None:
            self._reader.remove_done_callback(self._on_reader_done)
        if reader is not None:
            reader.add_done_callback(self._on_reader_done)
        self._reader = reader


class _Worker:
    """Runs the model on a thread of its own. It holds no reference to a stream.

    Not asyncio's default pool: long generations would fill it, and stall the program's other work.
    """

    def __init__(self, make_job: Callable[[], Job], streams: bool) -> None:
        self._make_job, self._streams = make_job, streams
        self._job: Job | None = None
        self._thread: threading.Thread | None = None
        self.is_stopped = False

    @property
    def grammar(self) -> Grammar | None:
        return None if self._job is None else self._job.grammars[0]

    def prepare(self) -> Job:
        self._job = self._job or self._make_job()
        return self._job

    def start(self, put: Callable[[_Item], None]) -> None:
        """Does nothing if it has been started already."""
        if self._thread is None:
            thread = threading.Thread(
                target=self._run, args=[put], name="cfgdecode.stream", daemon=True
            )
            thread.start()
            self._thread = thread
            _started.add(self)

    def stop(self) -> None:
        self.is_stopped = True
        if self._job is not None:
            self._job.stop()

    def wait(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def _run(self, put: Callable[[_Item], None]) -> None:
        result: _Item = None
        try:
            job, on_item = self.prepare(), put if self._streams else None
            if not self.is_stopped:
                result = job.run(on_text=on_item, on_step=on_item)
        except BaseException as error:  # The reader raises it.
            result = error
        put(None if self.is_stopped else result)


_started: weakref.WeakSet[_Worker] = weakref.WeakSet()


@atexit.register
def _end_workers() -> None:
    """Workers are daemons, so an exit need not wait for a text. None may be killed in a pass."""
    for worker in list(_started):
        worker.stop()
        worker.wait()


def _putter(items: asyncio.Queue[_Item], worker: _Worker) -> Callable[[_Item], None]:
    """Lets the worker's thread add to a queue of the running loop."""
    loop = asyncio.get_running_loop()

    def put(item: _Item) -> None:
        try:
            loop.call_soon_threadsafe(items.put_nowait, item)
        except RuntimeError:  # The loop has been closed.
            worker.stop()

    return put


def _stop_if_cancelled(worker: weakref.ref[_Worker], task: asyncio.Task[Any]) -> None:
    if task.cancelled() and (alive := worker()):
        alive.stop()
