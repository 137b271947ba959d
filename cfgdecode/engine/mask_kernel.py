"""The Triton kernel that applies a mask. It reads no logits, and writes only those forbidden."""

import torch
import triton
import triton.language as tl

_PROGRAM_WORDS = 128  # How many mask words one Triton program handles.


def apply_with_triton(logits: torch.Tensor, words: torch.Tensor, rows: torch.Tensor | None) -> None:
    """Row `i` of the contiguous `words` masks `logits[rows[i]]`, or `logits[i]` without `rows`."""
    count, word_count = words.shape
    width = logits.shape[1]
    if count:
        grid = count, -(-width // (32 * _PROGRAM_WORDS))
        _forbid[grid](logits, words, rows, width, word_count, *logits.stride(), _PROGRAM_WORDS)


@triton.jit
def _forbid(  # type: ignore[no-untyped-def]  # Triton reads annotations as its own types.
    logits, words, rows, width, word_count, row_stride, column_stride, WORDS: tl.constexpr
):
    mask_row = tl.program_id(0).to(tl.int64)
    row = mask_row if rows is None else tl.load(rows + mask_row).to(tl.int64)
    places = tl.program_id(1) * WORDS + tl.arange(0, WORDS)
    # Words past the mask's end read as zero, which forbids the padding.
    word = tl.load(words + mask_row * word_count + places, mask=places < word_count, other=0)
    bits = tl.arange(0, 32)[None, :]
    tokens = places[:, None] * 32 + bits
    is_forbidden = ((word[:, None] >> bits) & 1 == 0) & (tokens < width)
    targets = logits + row * row_stride + tokens.to(tl.int64) * column_stride
    tl.store(targets, float("-inf"), mask=is_forbidden)
