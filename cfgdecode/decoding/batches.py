"""Splits prompts into batches, since every row of a batch costs as much as the longest."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

BATCH_SIZE = 32
Item = TypeVar("Item")


def check_batch_size(batch_size: Any) -> None:
    if batch_size is not None and (not isinstance(batch_size, int | np.integer) or batch_size < 1):
        raise ValueError(f"batch_size must be a positive integer or None, not {batch_size!r}")


def by_length(
    items: Iterable[Item], length: Callable[[Item], int], fits: Callable[[list[int], int], bool]
) -> list[list[Item]]:
    """Batches, the shortest first. `fits` says whether a batch of some lengths takes one more."""
    batches: list[list[Item]] = []
    for item in sorted(items, key=length):
        if not batches or not fits([*map(length, batches[-1])], length(item)):
            batches.append([])
        batches[-1].append(item)
    return batches


def shared_length(prompts: list[list[int]]) -> int:
    """How many tokens all prompts begin with, leaving each at least one."""
    first, last = min(prompts), max(prompts)
    most = min(map(len, prompts)) - 1
    return next((i for i in range(most) if first[i] != last[i]), most)
