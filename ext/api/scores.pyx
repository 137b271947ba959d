# Applying a mask to float32 scores on the CPU.
#
# Most mask words are all zeros or all ones, so 32 scores are usually one fill or one copy.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy


cdef bint mask_score_row(
    const float* source, float* target, Py_ssize_t width, const int32_t* words, Py_ssize_t count
) noexcept nogil:
    """Whether an allowed score is above minus infinity. `target` may be `source`."""
    cdef Py_ssize_t index, bit, whole = min(count, width // 32)
    cdef uint32_t word
    cdef uint32_t[32] bits  # A table, since SSE2 cannot shift each lane by its own amount.
    cdef float[32] block
    cdef bint alive = False
    for bit in range(32):
        bits[bit] = <uint32_t>1 << bit
    for index in range(whole):
        word = <uint32_t>words[index]
        if word == 0:
            for bit in range(32):
                target[bit] = -INFINITY
        else:
            if word != <uint32_t>-1:
                memcpy(block, source, sizeof(block))
                for bit in range(32):
                    target[bit] = block[bit] if word & bits[bit] else -INFINITY
            elif target != source:
                memcpy(target, source, sizeof(block))
            if not alive:
                for bit in range(32):
                    alive |= target[bit] > -INFINITY
        source += 32
        target += 32
    word = <uint32_t>words[whole] if whole < count else 0
    for bit in range(width - 32 * whole):
        target[bit] = source[bit] if bit < 32 and word & bits[bit] else -INFINITY
        alive |= target[bit] > -INFINITY
    return alive


def mask_scores(const float[:, :] source, float[:, :] target, const int32_t[:, ::1] mask):
    """Write `source` to `target`, less what `mask` forbids; list the rows left with no score."""
    cdef Py_ssize_t row, rows = source.shape[0], width = source.shape[1]
    cdef bint alive
    if target.shape[0] != rows or target.shape[1] != width or mask.shape[0] != rows:
        raise ValueError("the scores, their target and the mask differ in shape")
    if width == 0 or mask.shape[1] == 0:
        raise ValueError("the scores or the mask have no columns")
    if width > 1 and not source.strides[1] == target.strides[1] == sizeof(float):
        raise ValueError("each row of scores must be contiguous")
    emptied = []
    for row in range(rows):
        with nogil:
            alive = mask_score_row(
                &source[row, 0], &target[row, 0], width, &mask[row, 0], mask.shape[1]
            )
        if not alive:
            emptied.append(row)
    return emptied
