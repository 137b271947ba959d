"""`stream`, `astream` and `agenerate`, which run `generate` on a thread.

Importing torch takes seconds, and would block an event loop. So this file leaves it to the thread.
"""

from __future__ import annotations

import asyncio
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, overload

from cfgdecode.decoding.output import Output
from cfgdecode.decoding.partial import partial_value
from cfgdecode.decoding.request import OnLimit
from cfgdecode.decoding.steps import Step
from cfgdecode.decoding.types import Batch, OnePrompt, TypedGrammar
from cfgdecode.grammar import Grammar, Value, without_reasoning

if TYPE_CHECKING:
    from cfgdecode.hosts.transformers.generation import Generation

# A worker gives steps and pieces of text, and then its outputs or an error. None wakes a reader.
_Item = Step | str | list[Output] | BaseException | None


# fmt: off
@overload
def stream(
    model: Any, prompt: OnePrompt, grammar: TypedGrammar[Value], tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> Stream[Value]: ...
@overload
def stream(
    model: Any, prompt: OnePrompt, grammar: object, tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> Stream: ...
def stream(
    model: Any, prompt: Any, grammar: Any, tokenizer: Any = None,
    max_new_tokens: int = 256, on_limit: OnLimit = "raise", **options: Any,
) -> Stream:
    """Like `generate` for one prompt. A bad grammar or prompt is raised here, not mid-stream."""
    arguments = model, prompt, grammar, tokenizer, max_new_tokens, on_limit
    return Stream(_Worker(arguments, options, streams=True))


@overload
def astream(
    model: Any, prompt: OnePrompt, grammar: TypedGrammar[Value], tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> AsyncStream[Value]: ...
@overload
def astream(
    model: Any, prompt: OnePrompt, grammar: object, tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> AsyncStream: ...
def astream(
    model: Any, prompt: Any, grammar: Any, tokenizer: Any = None,
    max_new_tokens: int = 256, on_limit: OnLimit = "raise", **options: Any,
) -> AsyncStream:
    """`stream` for `async for`. It does nothing until the first read, which raises any mistake."""
    arguments = model, prompt, grammar, tokenizer, max_new_tokens, on_limit
    return AsyncStream(_Worker(arguments, options, streams=True))


@overload
async def agenerate(
    model: Any, prompt: OnePrompt, grammar: TypedGrammar[Value], tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ...,
    *, num_return_sequences: Literal[1] = ..., **options: Any,
) -> Output[Value]: ...
@overload
async def agenerate(
    model: Any, prompt: OnePrompt, grammar: object, tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ...,
    *, num_return_sequences: Literal[1] = ..., **options: Any,
) -> Output: ...
@overload
async def agenerate(
    model: Any, prompt: Batch, grammar: TypedGrammar[Value], tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> list[Output[Value]]: ...
@overload
async def agenerate(
    model: Any, prompt: Batch, grammar: object, tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> list[Output]: ...
@overload
async def agenerate(
    model: Any, prompt: OnePrompt, grammar: TypedGrammar[Value], tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ...,
    *, num_return_sequences: int, **options: Any,
) -> list[Output[Value]]: ...
@overload
async def agenerate(
    model: Any, prompt: OnePrompt, grammar: object, tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ...,
    *, num_return_sequences: int, **options: Any,
) -> list[Output]: ...
async def agenerate(
    model: Any, prompt: Any, grammar: Any, tokenizer: Any = None,
    max_new_tokens: int = 256, on_limit: OnLimit = "raise", **options: Any,
) -> Any:
    """`generate`, on a thread. If this is cancelled, the model stops after its current pass."""
    arguments = model, prompt, grammar, tokenizer, max_new_tokens, on_limit
    worker, items = _Worker(arguments, options, streams=False), asyncio.Queue[Any]()
    try:
        worker.start(_putter(items, worker))
        result = await items.get()
    finally:
        worker.stop()
    if isinstance(result, BaseException):
        raise result
    return result if worker.prepare().gives_list else result[0]
# fmt: on


class _Reading(Generic[Value]):
    """What a reader has been given so far. `output` is set once that is all."""

    def __init__(self, worker: _Worker) -> None:
        self.output: Output[Value] | None = None
        self.text = ""
        self.steps: list[Step] = []  # Only with `logprobs`.
        self._worker = worker
        weakref.finalize(self, worker.stop)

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

    def __init__(self, worker: _Worker) -> None:
        worker.prepare()
        super().__init__(worker)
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

    def __init__(self, worker: _Worker) -> None:
        super().__init__(worker)
        self._items: asyncio.Queue[_Item] = asyncio.Queue()
        self._reader: asyncio.Task[Any] | None = None
        self._on_reader_done = partial(_stop_if_cancelled, weakref.ref(worker))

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
        """Stop the model after its current pass, without waiting for that."""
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

    def __init__(self, arguments: tuple[Any, ...], options: dict[str, Any], streams: bool) -> None:
        self._arguments, self._options, self._streams = arguments, options, streams
        self._generation: Generation | None = None
        self._thread: threading.Thread | None = None
        self.is_stopped = False

    @property
    def grammar(self) -> Grammar | None:
        return None if self._generation is None else self._generation.grammars[0]

    def prepare(self) -> Generation:
        if self._generation is None:
            from cfgdecode.hosts.transformers.generation import Generation

            if self._streams and self._options.get("streamer") is not None:
                raise ValueError("stream has a streamer of its own; give yours to generate")
            generation = Generation(*self._arguments, **self._options)
            if self._streams and (generation.gives_list or generation.beams > 1):
                raise ValueError("stream takes one prompt and gives one text, without beam search")
            self._generation = generation
        return self._generation

    def start(self, put: Callable[[_Item], None]) -> None:
        """Does nothing if it has been started already."""
        if self._thread is None:
            thread = threading.Thread(target=self._run, args=[put], name="cfgdecode.stream")
            thread.start()
            self._thread = thread

    def stop(self) -> None:
        self.is_stopped = True
        if self._generation is not None:
            self._generation.stop()

    def wait(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def _run(self, put: Callable[[_Item], None]) -> None:
        result: _Item = None
        try:
            generation, on_item = self.prepare(), put if self._streams else None
            if not self.is_stopped:
                result = generation.run(on_text=on_item, on_step=on_item)
        except BaseException as error:  # The reader raises it.
            result = error
        put(None if self.is_stopped else result)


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
