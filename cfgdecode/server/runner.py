"""Runs the model for one request at a time, in the order in which they became ready."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from cfgdecode.errors import Error
from cfgdecode.server.errors import ApiError
from cfgdecode.server.parts import Ending, Piece
from cfgdecode.server.service import Job

_logger = logging.getLogger(__name__)


class Runner:
    """Its methods are called on the event loop. Only the model runs on the worker thread."""

    def __init__(self, max_requests: int) -> None:
        self._free_places = self._max_requests = max_requests
        self._thread = ThreadPoolExecutor(1, "cfgdecode.model")
        # Requests wait here, since the executor's own queue would keep those that were cancelled.
        self._turn = asyncio.Lock()

    @contextmanager
    def place(self) -> Iterator[None]:
        """A request holds a place from before its grammar is compiled until its reply ends."""
        if not self._free_places:
            message = f"the server is busy with {self._max_requests} requests; try again shortly"
            raise ApiError(message, status=429, code="queue_full")
        self._free_places -= 1
        try:
            yield
        finally:
            self._free_places += 1

    async def run(self, job: Job, client_left: Event) -> AsyncIterator[Piece | Ending]:
        loop = asyncio.get_running_loop()
        events: asyncio.Queue[Piece | Ending | None] = asyncio.Queue()

        def emit(event: Piece | Ending) -> None:
            loop.call_soon_threadsafe(events.put_nowait, event)

        def work() -> None:
            for choice in job.choices:
                if not client_left.is_set():
                    choice.run(emit, client_left)

        await self._turn.acquire()
        done = loop.run_in_executor(self._thread, work)
        done.add_done_callback(lambda _: self._turn.release())
        done.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while (event := await events.get()) is not None:
                yield event
            done.result()
        except Error as error:  # A step of this request's grammar hit a limit or a dead end.
            raise ApiError(str(error)) from None
        except Exception as error:
            _logger.exception("generation failed")
            raise ApiError(f"generation failed with {type(error).__name__}", status=500) from None
