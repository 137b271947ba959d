# Sets of byte values, interned: first bytes, character classes and class boundaries.

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memset
from libcpp.bit cimport countl_zero, countr_zero, popcount

cdef enum:
    NO_BYTES = 0
    SPECIAL_BYTE = 0xFF  # Never in UTF-8, so in a set of first bytes it stands for special tokens.

cdef struct ByteSet:
    uint32_t words[8]


cdef inline ByteSet no_bytes() noexcept:
    cdef ByteSet bytes
    memset(&bytes, 0, sizeof(ByteSet))
    return bytes


cdef inline bint has_byte(const ByteSet* bytes, int byte) noexcept:
    return bytes.words[byte >> 5] >> (byte & 31) & 1


cdef inline void add_byte(ByteSet* bytes, int byte) noexcept:
    bytes.words[byte >> 5] |= <uint32_t>1 << (byte & 31)


cdef inline void add_bytes(ByteSet* bytes, const ByteSet* more) noexcept:
    cdef int i
    for i in range(8):
        bytes.words[i] |= more.words[i]


cdef inline ByteSet byte_range(int low, int high) noexcept:
    cdef ByteSet bytes = no_bytes()
    cdef int byte
    for byte in range(low, high + 1):
        add_byte(&bytes, byte)
    return bytes


cdef inline int next_byte(const ByteSet* bytes, int start) noexcept:
    """The least member from `start` on, or 256."""
    cdef uint32_t word
    while start < 256:
        word = bytes.words[start >> 5] >> (start & 31)
        if word:
            return start + countr_zero(word)
        start = (start | 31) + 1
    return 256


cdef inline int previous_byte(const ByteSet* bytes, int start) noexcept:
    """The greatest member up to `start`, or 0."""
    cdef uint32_t word
    while start > 0:
        word = bytes.words[start >> 5] << (31 - (start & 31))
        if word:
            return start - countl_zero(word)
        start = (start & ~31) - 1
    return 0


cdef inline bint bytes_overlap(const ByteSet* first, const ByteSet* second) noexcept:
    cdef uint32_t shared = 0
    cdef int i
    for i in range(8):
        shared |= first.words[i] & second.words[i]
    return shared != 0


@cython.final
@cython.internal
cdef class ByteSets:
    cdef Interner sets

    def __cinit__(self, Meter meter):
        self.sets = new_interner(meter)
        self.intern(no_bytes())

    cdef inline ByteSetId intern(self, ByteSet bytes) except -1:
        return self.sets.intern_struct(&bytes, sizeof(ByteSet))

    cdef inline const ByteSet* at(self, ByteSetId id) noexcept:
        return <ByteSet*>&self.sets.at(id).items[0]

    cdef inline bint has(self, ByteSetId id, int byte) noexcept:
        return has_byte(self.at(id), byte)

    cdef inline bint overlap(self, ByteSetId first, ByteSetId second) noexcept:
        return bytes_overlap(self.at(first), self.at(second))

    cdef int count(self, ByteSetId id) noexcept:
        cdef int i, total = 0
        for i in range(8):
            total += popcount(self.at(id).words[i])
        return total

    cdef inline ByteSetId join(self, ByteSetId first, ByteSetId second) except -1:
        if first == second or first == NO_BYTES or second == NO_BYTES:
            return max(first, second)
        cdef ByteSet bytes = self.at(first)[0]
        add_bytes(&bytes, self.at(second))
        return self.intern(bytes)

    cdef ByteSetId meet(self, ByteSetId first, ByteSetId second) except -1:
        cdef ByteSet bytes = self.at(first)[0]
        cdef int i
        for i in range(8):
            bytes.words[i] &= self.at(second).words[i]
        return self.intern(bytes)

    cdef ByteSetId boundaries(self, ByteSetId id) except -1:
        """The bytes whose membership differs from that of the byte before."""
        cdef ByteSet bytes = self.at(id)[0]
        cdef uint32_t word, carry = 0
        cdef int i
        for i in range(8):
            word = bytes.words[i]
            bytes.words[i] = word ^ (word << 1 | carry)
            carry = word >> 31
        return self.intern(bytes)
