# The vocabulary's text tokens as a trie.
#
# Nodes are numbered breadth first, so a node's children are consecutive and a wide walk reads
# memory in order. A node also names the edge that leads to it.

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.algorithm cimport lower_bound, sort
from libcpp.vector cimport vector

from cfgdecode.errors import VocabularyError

cdef enum:
    NO_TOKEN = -1
    NODE_BITS = 23  # A byte and a node share one id.
    MAX_TOKEN_BYTES = 1000  # Some recursions follow a token's bytes.


@cython.final
cdef class Trie:
    cdef vector[uint8_t] label
    cdef Ids first_child  # Node n's children end where node n + 1's begin.
    cdef Ids parent, token
    cdef Ids twin  # By token: the next one that is spelled the same.
    cdef bint has_twins
    cdef vector[uint8_t] spellings
    cdef Ids spelling_start
    cdef ByteSet alphabet
    cdef int longest

    def __cinit__(self, list tokens):
        """`tokens` holds None for each id that is not text."""
        cdef const uint8_t* data
        cdef Py_ssize_t length, i
        cdef vector[int64_t] order
        cdef int32_t id = 0
        self.spelling_start.push_back(0)
        for spelling in tokens:
            if spelling is not None:
                if not isinstance(spelling, bytes):
                    raise VocabularyError(f"token {id} is {spelling!r}; give bytes or None")
                data = <const uint8_t*>PyBytes_AS_STRING(spelling)
                length = PyBytes_GET_SIZE(spelling)
                if length > MAX_TOKEN_BYTES:
                    raise VocabularyError(f"token {id} is longer than {MAX_TOKEN_BYTES} bytes")
                self.spellings.insert(self.spellings.end(), data, data + length)
                self.longest = max(self.longest, <int>length)
                for i in range(length):
                    add_byte(&self.alphabet, data[i])
                if length:
                    order.push_back(id)
            self.spelling_start.push_back(self.spellings.size())
            id += 1
        self.twin.resize(id, NO_TOKEN)
        self.build(order)

    cdef inline int length(self, int32_t token) noexcept:
        if <size_t>token >= self.twin.size():
            return 0
        return self.spelling_start[token + 1] - self.spelling_start[token]

    cdef inline const uint8_t* spelling(self, int32_t token) noexcept:
        return self.spellings.data() + self.spelling_start[token]

    cdef int32_t child(self, int32_t node, uint8_t byte) noexcept:
        """0 if there is none."""
        cdef uint8_t* end = self.label.data() + self.first_child[node + 1]
        cdef uint8_t* found = lower_bound(self.label.data() + self.first_child[node], end, byte)
        return <int32_t>(found - self.label.data()) if found < end and found[0] == byte else 0

    cdef int build(self, vector[int64_t]& order) except -1:
        """Sort the tokens a byte at a time; each run with a shared prefix is a node."""
        cdef vector[int64_t] runs
        cdef int32_t node = 0, level_end = 1, depth = 0, start, end, i, token, byte
        runs.push_back(pack(0, order.size()))
        self.add_node(0, 0)
        while node < <int32_t>runs.size():
            if node == level_end:
                depth, level_end = depth + 1, runs.size()
            start, end = high_of(runs[node]), low_of(runs[node])
            for i in range(start, end):
                token = low_of(order[i])
                byte = self.spelling(token)[depth] if depth < self.length(token) else -1
                order[i] = pack(byte + 1, token)
            sort(order.begin() + start, order.begin() + end)
            self.first_child.push_back(runs.size())
            while start < end:
                i = start + 1
                while i < end and high_of(order[i]) == high_of(order[start]):
                    i += 1
                if high_of(order[start]):
                    runs.push_back(pack(start, i))
                    self.add_node(node, high_of(order[start]) - 1)
                else:
                    self.token[node] = low_of(order[start])
                    for token in range(start + 1, i):
                        self.twin[low_of(order[token - 1])] = low_of(order[token])
                        self.has_twins = True
                start = i
            node += 1
        self.first_child.push_back(runs.size())
        return 0

    cdef inline int add_node(self, int32_t parent, uint8_t byte) except -1:
        if self.label.size() >= 1 << NODE_BITS:
            raise VocabularyError(f"the tokens have more than {1 << NODE_BITS:,} distinct prefixes")
        self.label.push_back(byte)
        self.parent.push_back(parent)
        self.token.push_back(NO_TOKEN)
        return 0
