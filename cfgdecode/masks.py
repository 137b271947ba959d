"""Token masks: bit `id % 32` of word `id // 32` is set where token `id` is allowed."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cfgdecode._core import mask_scores
from cfgdecode.errors import VocabularyError
from cfgdecode.vocabulary import Vocabulary

if TYPE_CHECKING:
    from torch import Tensor

Mask = NDArray[np.int32]


def allocate_mask(rows: int, vocabulary: Vocabulary) -> Mask:
    """A mask for `rows` sequences that allows every token."""
    return np.full((rows, _words_for(vocabulary.size)), -1, dtype=np.int32)


def apply_mask(logits: Any, mask: Any) -> None:
    """Set the forbidden logits to minus infinity, in place, and any beyond the mask's end too.

    `logits` is a NumPy array or a torch tensor on any device, `[rows, width]` or `[width]`.
    """
    if not _is_tensor(logits) and not isinstance(logits, np.ndarray):
        raise TypeError(
            f"logits must be a NumPy array or torch tensor, not {type(logits).__name__}"
        )
    if not (logits.is_floating_point() if _is_tensor(logits) else logits.dtype.kind == "f"):
        raise TypeError(f"logits must be floating point, not {logits.dtype}")
    words = mask.cpu().numpy() if _is_tensor(mask) else mask
    if not isinstance(words, np.ndarray) or words.dtype != np.int32:
        raise TypeError("the mask must be an int32 array, such as allocate_mask gives")
    rows = logits[None] if logits.ndim == 1 else logits
    words = np.ascontiguousarray(words[None] if words.ndim == 1 else words)
    if rows.ndim != 2 or words.ndim != 2 or len(rows) != len(words):
        raise VocabularyError(
            f"logits of shape {tuple(logits.shape)} do not fit a mask of shape "
            f"{tuple(mask.shape)}: each needs one row a sequence"
        )
    _check_covers(rows.shape[1], words)
    view = _kernel_view(rows)
    if view is None:
        _fill_forbidden(rows, words)
    else:
        mask_scores(view, view, words)


def masked_copy(scores: Tensor, mask: Mask) -> tuple[Tensor, list[int]]:
    """A masked copy of a torch tensor's rows, and the rows in which no score is left."""
    view = _kernel_view(scores)
    if view is None:
        masked = scores.clone()
        _fill_forbidden(masked, mask)
        return masked, (~(masked > -np.inf).any(dim=1)).nonzero()[:, 0].tolist()
    target = np.empty(view.shape, dtype=np.float32)
    emptied = mask_scores(view, target, mask)
    return sys.modules["torch"].from_numpy(target), emptied


def allowed_ids(words: Mask) -> NDArray[np.intp]:
    """The tokens that one row of a mask allows."""
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


def allow_only(words: Mask, token_ids: Any) -> None:
    """Make one row of a mask allow just `token_ids`."""
    words[:] = 0
    unsigned = words.view(np.uint32)
    for token in token_ids:
        unsigned[token // 32] |= 1 << token % 32


def _words_for(size: int) -> int:
    return -(-size // 32)


def _is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")  # If nobody imported torch, nobody holds a tensor.
    return torch is not None and isinstance(value, torch.Tensor)


def _check_covers(width: int, mask: Mask) -> None:
    """Refuse logits that lack a token of the mask, as far as the mask can show that."""
    words = mask.shape[1]
    if _words_for(width) < words:
        raise VocabularyError(
            f"the logits are {width} wide, but the mask is for a vocabulary of {32 * words - 31} "
            f"to {32 * words} tokens; was it made for another model?"
        )
    if width < 32 * words:
        for row in np.flatnonzero(mask[:, -1] >> width % 32):
            if (mask[row] != -1).any():  # A row that allows everything fills its last word too.
                raise VocabularyError(
                    f"the logits are {width} wide, but the mask is for a vocabulary of at least "
                    f"{allowed_ids(mask[row])[-1] + 1} tokens; was it made for another model?"
                )


def _kernel_view(logits: Any) -> NDArray[np.float32] | None:
    """`logits` as an array that shares their memory, if the compiled kernel can take them."""
    if _is_tensor(logits):
        if not logits.is_cpu or logits.requires_grad or logits.element_size() != 4:
            return None
        logits = logits.numpy()
    return logits if logits.dtype == np.float32 and logits.strides[1] == 4 else None


def _fill_forbidden(logits: Any, mask: Mask) -> None:
    """Mask logits of any float type, layout and device."""
    rows, width = logits.shape
    if not _is_tensor(logits):
        allowed = np.unpackbits(mask.view(np.uint8), axis=1, count=width, bitorder="little")
        np.putmask(logits, allowed == 0, -np.inf)
        return
    torch = sys.modules["torch"]
    packed = torch.tensor(mask.view(np.uint8), device=logits.device)
    bits = 1 << torch.arange(8, dtype=torch.uint8, device=logits.device)
    forbidden = (packed[:, :, None] & bits).view(rows, -1)[:, :width] == 0
    covered = forbidden.shape[1]
    logits[:, :covered].masked_fill_(forbidden, -np.inf)
    logits[:, covered:] = -np.inf
