"""Applies a mask to logits on an accelerator. It uploads only the mask, and never blocks."""

import logging
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

_logger = logging.getLogger(__name__)
_without_triton: set[torch.device] = set()


def apply_on_device(logits: torch.Tensor, mask: Any, rows: list[int] | None) -> None:
    """`mask` is a NumPy array, or a tensor that is on a device already."""
    indices = None if rows is None else _upload(np.array(rows, dtype=np.int32), logits.device)
    if isinstance(mask, np.ndarray):
        words = _upload(mask if rows is None else mask[rows], logits.device)
    else:
        words = mask.to(logits.device)
        words = words.contiguous() if indices is None else words.index_select(0, indices)
    if logits.is_cuda and not logits.requires_grad and _try_triton(logits, words, indices):
        return
    if indices is None:
        _apply_with_torch(logits, words)
    else:
        chosen = logits[indices]
        _apply_with_torch(chosen, words)
        logits[indices] = chosen


def _try_triton(logits: torch.Tensor, words: torch.Tensor, rows: torch.Tensor | None) -> bool:
    """Triton may be missing, lack a C compiler or not know the GPU. Only a launch can tell."""
    if logits.device in _without_triton:
        return False
    try:
        from cfgdecode.engine.mask_kernel import apply_with_triton

        with torch.cuda.device(logits.device):  # Triton launches on the current device.
            apply_with_triton(logits, words, rows)
    except Exception as error:  # Its failures share no class. A broken device fails in torch too.
        _logger.warning("Triton fails on %s, so torch applies the masks: %r", logits.device, error)
        _without_triton.add(logits.device)
        return False
    return True


def _upload(array: NDArray[np.int32], device: torch.device) -> torch.Tensor:
    """Sends a private copy, so the caller may refill `array` while the transfer is under way.

    Only pinned memory uploads without blocking. torch reuses the copy once the upload is done.
    """
    is_cuda = device.type == "cuda"
    staged = torch.empty(array.shape, dtype=torch.int32, device="cpu", pin_memory=is_cuda)
    staged.numpy()[...] = array
    return staged.to(device, non_blocking=is_cuda)


def _apply_with_torch(logits: torch.Tensor, words: torch.Tensor) -> None:
    bits = 1 << torch.arange(8, dtype=torch.uint8, device=logits.device)
    forbidden = (words.view(torch.uint8)[:, :, None] & bits).flatten(1)[:, : logits.shape[1]] == 0
    covered = forbidden.shape[1]
    logits[:, :covered].masked_fill_(forbidden, -np.inf)
    logits[:, covered:].fill_(-np.inf)
