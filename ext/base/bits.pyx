# Bit vectors in arrays of words. A token mask is one, and so is a set of LALR lookaheads.

from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy
from libcpp.bit cimport countr_zero


cdef inline bint has_bit(const int32_t* bits, int32_t index) noexcept:
    return <uint32_t>bits[index >> 5] >> (index & 31) & 1


cdef inline void set_bit(int32_t* bits, int32_t index) noexcept:
    bits[index >> 5] |= <int32_t>(<uint32_t>1 << (index & 31))


cdef inline void clear_bit(int32_t* bits, int32_t index) noexcept:
    bits[index >> 5] &= <int32_t>~(<uint32_t>1 << (index & 31))


cdef inline void set_bits(int32_t* bits, int32_t start, int32_t end) noexcept:
    cdef int32_t count
    while start < end:
        count = min(32 - (start & 31), end - start)
        bits[start >> 5] |= <int32_t>(<uint32_t>-1 >> (32 - count) << (start & 31))
        start += count


cdef inline int reset_bits(Ids& bits, size_t words) except -1:
    bits.clear()
    bits.resize(words)
    return 0


cdef inline void paint_over(int32_t* mask, const int32_t* bitmap, size_t words) noexcept:
    cdef uint32_t[8] block, other  # Copying in blocks lets the compiler use vector registers.
    cdef size_t i, j
    for i in range(words // 8):
        memcpy(block, mask + 8 * i, 32)
        memcpy(other, bitmap + 8 * i, 32)
        for j in range(8):
            block[j] |= other[j]
        memcpy(mask + 8 * i, block, 32)
    for i in range(words - words % 8, words):
        mask[i] |= bitmap[i]


cdef inline bint add_bits(int32_t* bits, const int32_t* more, size_t words) noexcept:
    """Whether any were new."""
    cdef int32_t fresh = 0
    cdef size_t i
    for i in range(words):
        fresh |= more[i] & ~bits[i]
        bits[i] |= more[i]
    return fresh != 0


cdef inline bint share_bits(const int32_t* first, const int32_t* second, size_t words) noexcept:
    cdef int32_t shared = 0
    cdef size_t i
    for i in range(words):
        shared |= first[i] & second[i]
    return shared != 0


cdef inline int list_word(uint32_t word, int32_t place, Ids& indices) except -1:
    while word:
        indices.push_back(32 * place + countr_zero(word))
        word &= word - 1
    return 0
