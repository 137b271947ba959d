# Applying a mask to scores on the CPU.
#
# A score is handled as an integer of its size, so one routine serves every floating-point type.
# Branches on single bits or words are mispredicted too often, so the mask is taken in runs of
# words. A run of ones is skipped, and a run of zeros is a fill. Any other is blended without
# branches, unless the row forbids so few tokens that it pays to write only those.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.bit cimport countr_zero, popcount

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12 && !CFGDECODE_CHECKED
    #define CFGDECODE_WIDE \\
        __attribute__((flatten, target_clones("arch=x86-64-v4", "avx2", "default")))
    #else
    #define CFGDECODE_WIDE
    #endif
    """
    # A function that returns this is also compiled for wider vectors, and the loader chooses.
    ctypedef void wide_void "CFGDECODE_WIDE void"

ctypedef fused ScoreBits:
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    RUN_WORDS = 16
    SAMPLE_STEP = 61
    AHEAD_BYTES = 4096  # The processor's own prefetching stops at the end of a page.
    FEW_FORBIDDEN = 64  # Fewer than one in this many. Single writes then skip most cache lines.

cdef struct ScoreRow:
    const char* source
    char* target  # It may be `source`, and must be if the row is not contiguous.
    Py_ssize_t width, stride  # The stride is in bytes.
    const uint32_t* words
    Py_ssize_t word_count


cdef bint forbids_few(const uint32_t* words, Py_ssize_t count) noexcept nogil:
    """An estimate from a sample. It only chooses between two ways to the same result."""
    cdef Py_ssize_t index, forbidden = 0
    for index in range(count // SAMPLE_STEP):
        forbidden += popcount(<uint32_t>~words[index * SAMPLE_STEP])
    return forbidden * SAMPLE_STEP * FEW_FORBIDDEN < count * 32


cdef inline void blend_run(
    ScoreBits* scores, const uint32_t* words, ScoreBits minus_infinity
) noexcept nogil:
    cdef ScoreBits[16] bits  # A table, since SSE2 cannot shift each lane by its own amount.
    cdef ScoreBits half, kept
    cdef int index, lane
    for lane in range(16):
        bits[lane] = 1 << lane
    for index in range(2 * RUN_WORDS):
        half = <ScoreBits>(words[index >> 1] >> 16 * (index & 1))
        for lane in range(16):
            kept = <ScoreBits>-1 if half & bits[lane] else 0
            scores[lane] = scores[lane] & kept | minus_infinity & ~kept
        scores += 16
        prefetch(<char*>scores + AHEAD_BYTES)


cdef inline void forbid_each(
    char* scores, Py_ssize_t stride, uint64_t forbidden, ScoreBits minus_infinity
) noexcept nogil:
    while forbidden:
        memcpy(scores + countr_zero(forbidden) * stride, &minus_infinity, sizeof(ScoreBits))
        forbidden &= forbidden - 1


cdef inline void mask_typed_row(ScoreRow row, ScoreBits minus_infinity) noexcept nogil:
    cdef Py_ssize_t run, index, runs = min(row.word_count, row.width // 32) // RUN_WORDS
    cdef Py_ssize_t word_bytes = 32 * row.stride, run_bytes = RUN_WORDS * word_bytes
    cdef bint is_contiguous = row.stride == sizeof(ScoreBits)
    cdef bint blends = is_contiguous and not forbids_few(row.words, row.word_count)
    cdef uint32_t in_any, in_all
    cdef uint64_t forbidden
    cdef const uint32_t* words
    cdef char* target
    for run in range(runs):
        words, target = row.words + run * RUN_WORDS, row.target + run * run_bytes
        in_any, in_all = 0, <uint32_t>-1
        for index in range(RUN_WORDS):
            in_any |= words[index]
            in_all &= words[index]
        if in_any == 0 and is_contiguous:
            for index in range(32 * RUN_WORDS):
                (<ScoreBits*>target)[index] = minus_infinity
            continue
        if row.source != row.target:
            memcpy(target, row.source + run * run_bytes, run_bytes)
        if in_all == <uint32_t>-1:
            continue
        if blends:
            blend_run(<ScoreBits*>target, words, minus_infinity)
            continue
        for index in range(RUN_WORDS // 2):
            forbidden = ~(words[2 * index] | <uint64_t>words[2 * index + 1] << 32)
            forbid_each(target + 2 * index * word_bytes, row.stride, forbidden, minus_infinity)
    if row.source != row.target:
        index = runs * run_bytes
        memcpy(row.target + index, row.source + index, row.width * row.stride - index)
    for index in range(runs * RUN_WORDS, (row.width + 31) // 32):
        forbidden = ~row.words[index] if index < row.word_count else <uint32_t>-1
        forbidden &= (<uint64_t>1 << min(32, row.width - 32 * index)) - 1
        forbid_each(row.target + index * word_bytes, row.stride, forbidden, minus_infinity)


cdef wide_void mask_score_row(ScoreRow row, size_t size, uint64_t minus_infinity) noexcept nogil:
    if size == 2:
        mask_typed_row(row, <uint16_t>minus_infinity)
    elif size == 4:
        mask_typed_row(row, <uint32_t>minus_infinity)
    else:
        mask_typed_row(row, minus_infinity)


def mask_in_place(scores, const int32_t[:, ::1] mask, uint64_t minus_infinity):
    """Write the bits `minus_infinity` over the scores that `mask` forbids."""
    cdef Py_buffer view
    cdef Py_ssize_t index
    cdef ScoreRow row
    PyObject_GetBuffer(scores, &view, PyBUF_RECORDS_RO)
    try:
        if view.ndim != 2 or view.shape[0] != mask.shape[0] or mask.shape[1] == 0:
            raise ValueError("the scores and the mask differ in shape")
        if view.itemsize not in (2, 4, 8) or view.readonly:
            raise ValueError("the scores must be writable, and have 16, 32 or 64 bits")
        row.width, row.stride, row.word_count = view.shape[1], view.strides[1], mask.shape[1]
        with nogil:
            for index in range(view.shape[0]):
                row.source = row.target = <char*>view.buf + index * view.strides[0]
                row.words = <const uint32_t*>&mask[index, 0]
                mask_score_row(row, view.itemsize, minus_infinity)
    finally:
        PyBuffer_Release(&view)


cdef bint has_score_left(ScoreRow row) noexcept nogil:
    cdef Py_ssize_t index, token
    for index in range(row.word_count):
        if row.words[index]:
            for token in range(32 * index, min(32 * index + 32, row.width)):
                if (<float*>row.target)[token] > -INFINITY:
                    return True
    return False


def mask_scores(const float[:, :] source, float[:, :] target, const int32_t[:, ::1] mask):
    """Write `source` to `target`, less what `mask` forbids; list the rows left with no score."""
    cdef Py_ssize_t index, rows = source.shape[0], width = source.shape[1]
    cdef ScoreRow row
    cdef bint alive
    if target.shape[0] != rows or target.shape[1] != width or mask.shape[0] != rows:
        raise ValueError("the scores, their target and the mask differ in shape")
    if width == 0 or mask.shape[1] == 0:
        raise ValueError("the scores or the mask have no columns")
    if width > 1 and not source.strides[1] == target.strides[1] == sizeof(float):
        raise ValueError("each row of scores must be contiguous")
    row.width, row.stride, row.word_count = width, sizeof(float), mask.shape[1]
    emptied = []
    for index in range(rows):
        with nogil:
            row.source, row.target = <const char*>&source[index, 0], <char*>&target[index, 0]
            row.words = <const uint32_t*>&mask[index, 0]
            mask_score_row(row, sizeof(float), 0xFF800000UL)
            alive = has_score_left(row)
        if not alive:
            emptied.append(index)
    return emptied
