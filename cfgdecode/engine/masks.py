"""Token masks: bit `id % 32` of word `id // 32` is set where token `id` is allowed."""

import operator
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfgdecode._core import Matcher, TokenTable, mask_in_place, mask_scores
from cfgdecode.errors import VocabularyError

Mask = NDArray[np.int32]


def allocate_mask(rows: int, vocabulary: TokenTable) -> Mask:
    """A mask for `rows` sequences that allows every token."""
    return np.full((rows, words_for(vocabulary.size)), -1, dtype=np.int32)


def apply_mask(logits: Any, mask: Any, rows: Iterable[int] | None = None) -> None:
    """Set forbidden logits, and those beyond the mask's end, to minus infinity in place.

    `logits` is a NumPy array or a torch tensor on any device, `[rows, width]` or `[width]`. With
    `rows`, only those rows of the mask are applied, each to the logits of the same row.
    """
    scores, words = _as_scores(logits), _as_words(mask)
    scores = scores[None] if scores.ndim == 1 else scores
    words = words[None] if words.ndim == 1 else words
    if scores.ndim != 2 or words.ndim != 2 or scores.shape[0] != words.shape[0]:
        raise VocabularyError(
            f"logits of shape {tuple(logits.shape)} do not fit a mask of shape "
            f"{tuple(mask.shape)}: both need one row per sequence"
        )
    chosen = None if rows is None else _checked_rows(rows, len(scores))
    _check_covers(scores.shape[1], words, chosen)
    _apply(scores, words, chosen)


def masked_copy(scores: Any, mask: Mask) -> tuple[Any, list[int]]:
    """A masked copy of a tensor or a float32 array, and the rows left with no finite score."""
    view = _as_scores(scores)
    if isinstance(scores, np.ndarray):
        view = np.ascontiguousarray(scores, dtype=np.float32)
    elif not _suits_core(view):
        masked = scores.clone()
        _apply(_as_scores(masked), mask, None)
        best = masked.amax(dim=1).tolist()
        return masked, [row for row, score in enumerate(best) if not score > -np.inf]
    target = np.empty(view.shape, dtype=np.float32)
    emptied = mask_scores(view, target, mask)
    return sys.modules["torch"].from_numpy(target) if _is_tensor(scores) else target, emptied


def best_tokens(scores: Any, count: int) -> list[list[int]]:
    """For each row, up to `count` tokens whose score is above minus infinity, the best first."""
    count = min(count, scores.shape[1])
    if _is_tensor(scores):
        values, tokens = scores.topk(count)
    else:
        tokens = np.argpartition(-scores, count - 1, axis=1)[:, :count]
        order = np.argsort(-np.take_along_axis(scores, tokens, axis=1), axis=1)
        tokens = np.take_along_axis(tokens, order, axis=1)
        values = np.take_along_axis(scores, tokens, axis=1)
    usable = (values > -np.inf).sum(1).tolist()
    return [row[:length] for row, length in zip(tokens.tolist(), usable, strict=True)]


def allowed_ids(words: Mask) -> NDArray[np.intp]:
    """The tokens that one row of a mask allows."""
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


def next_tokens(matcher: Matcher) -> NDArray[np.intp]:
    """The tokens that `matcher` allows now."""
    mask = allocate_mask(1, matcher.constraint.vocabulary)
    matcher.fill_mask(mask)
    return allowed_ids(mask[0])


def allow_only(words: Mask, token_ids: Any) -> None:
    """Make one row of a mask allow just `token_ids`."""
    words[:] = 0
    unsigned = words.view(np.uint32)
    for token in token_ids:
        unsigned[token // 32] |= 1 << token % 32


def forbid(words: Mask, token_ids: Iterable[int]) -> None:
    """Take `token_ids` out of one row of a mask."""
    unsigned = words.view(np.uint32)
    for token in token_ids:
        unsigned[token // 32] &= ~np.uint32(1 << token % 32)


def words_for(size: int) -> int:
    return -(-size // 32)


def _is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")  # If nobody imported torch, nobody holds a tensor.
    return torch is not None and isinstance(value, torch.Tensor)


def _as_scores(logits: Any) -> Any:
    """An array that shares the memory of `logits` if there can be one; otherwise the tensor."""
    if isinstance(logits, np.ndarray):
        if logits.dtype.kind == "f" and logits.itemsize <= 8:
            return logits
    elif not _is_tensor(logits):
        raise TypeError(
            f"logits must be a NumPy array or torch tensor, not {type(logits).__name__}"
        )
    elif (dtype := logits.dtype).is_floating_point and dtype.itemsize > 1:
        if logits.requires_grad or not logits.is_cpu:
            return logits
        torch = sys.modules["torch"]
        return (logits.view(torch.uint16) if dtype is torch.bfloat16 else logits).numpy()
    raise TypeError(f"logits must be floating point of 16 to 64 bits, not {logits.dtype}")


def _as_words(mask: Any) -> Any:
    """The mask as a NumPy array, or as a tensor if it is on an accelerator."""
    if isinstance(mask, np.ndarray):
        if mask.dtype == np.int32:
            return mask
    elif _is_tensor(mask) and mask.dtype is sys.modules["torch"].int32:
        return mask.numpy() if mask.is_cpu else mask
    raise TypeError("the mask must be an int32 array, like those from allocate_mask")


def _suits_core(scores: Any) -> bool:
    return isinstance(scores, np.ndarray) and scores.dtype == np.float32 and scores.strides[1] == 4


def _checked_rows(rows: Any, count: int) -> list[int]:
    chosen = rows.tolist() if hasattr(rows, "tolist") else list(rows)
    for row in chosen:
        if isinstance(row, bool) or not 0 <= operator.index(row) < count:
            raise VocabularyError(f"there is no row {row} among {count} rows of logits")
    return chosen


def _check_covers(width: int, mask: Any, rows: list[int] | None) -> None:
    """Refuse logits that are too narrow for the mask, where the mask's bits reveal that."""
    words = mask.shape[1]
    if not 0 < words <= words_for(width):
        raise VocabularyError(
            f"the logits are {width} wide, but the mask is for a vocabulary of "
            f"{max(32 * words - 31, 0)} to {32 * words} tokens; was it made for another model?"
        )
    if width < 32 * words and isinstance(mask, np.ndarray):  # Reading from a GPU would block.
        for row in np.flatnonzero(mask[:, -1] >> width % 32):
            # A row that allows everything fills its last word too.
            if (rows is None or row in rows) and (mask[row] != -1).any():
                size = allowed_ids(mask[row].copy())[-1] + 1
                raise VocabularyError(
                    f"the logits are {width} wide, but the mask is for a vocabulary of at least "
                    f"{size} tokens; was it made for another model?"
                )


def _apply(scores: Any, mask: Any, rows: list[int] | None) -> None:
    if not isinstance(scores, np.ndarray):
        from cfgdecode.engine.device_masks import apply_on_device

        apply_on_device(scores, mask, rows)
        return
    mask = np.ascontiguousarray(mask if isinstance(mask, np.ndarray) else mask.cpu())
    minus_infinity = _minus_infinity_bits(scores.dtype)
    if rows is None:
        mask_in_place(scores, mask, minus_infinity)
    for row in rows or ():
        mask_in_place(scores[row, None], mask[row, None], minus_infinity)


@cache
def _minus_infinity_bits(dtype: np.dtype[Any]) -> int:
    if dtype == np.uint16:  # It stands in for bfloat16, which NumPy lacks.
        return 0xFF80
    return int(np.array(-np.inf, dtype).view(f"u{dtype.itemsize}"))
