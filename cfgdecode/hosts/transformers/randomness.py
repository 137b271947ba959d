"""Seeded sampling that leaves torch's global generator alone.

transformers draws from the global generator and takes no other. Saving and restoring its state
would disturb every other thread, such as the reader of a stream. A torch function mode belongs to
one thread, and can hand those draws a generator of our own.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class SeededDraws(TorchFunctionMode):
    """A mode slows every torch call, so it is on only from a step's scores to the next pass."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed = seed
        self._generators: dict[torch.device, torch.Generator] = {}
        self._active: ExitStack | None = None

    def turn_on(self) -> None:
        if self._active is None:
            self._active = ExitStack()
            self._active.enter_context(self)

    def turn_off(self) -> None:
        if self._active is not None:
            self._active.close()
            self._active = None

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is torch.rand_like:
            return torch.empty_like(*args, **kwargs).uniform_(generator=self._generator(args[0]))
        if function in (torch.multinomial, torch.Tensor.multinomial):
            kwargs = kwargs | {"generator": kwargs.get("generator") or self._generator(args[0])}
        return function(*args, **kwargs)

    def _generator(self, tensor: torch.Tensor) -> torch.Generator:
        device = tensor.device
        if device not in self._generators:
            self._generators[device] = torch.Generator(device).manual_seed(self._seed)
        return self._generators[device]
