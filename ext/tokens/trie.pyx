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
    NODE_BITS = 23  # An `Edge` has a node in these bits, and a byte above them.
    MAX_TOKEN_BYTES = 1000  # Some recursions follow a token's bytes.

cdef struct Node:
    NodeId first_child
    int32_t start, end  # The ranks of the tokens in its subtree. Its own come first.
    uint8_t plainness  # Of all the text below it. See plain_text.pyx.
    uint8_t height


@cython.final
@cython.internal
cdef class Trie:
    cdef vector[uint8_t] label
    cdef vector[Node] nodes  # With one more at the end, where the last one's children end.
    cdef Ids parent
    cdef Ids by_rank  # The tokens in the order of their bytes.
    cdef vector[uint8_t] spellings
    cdef Ids spelling_start
    cdef ByteSet alphabet
    cdef int longest

    def __cinit__(self, list tokens):
        """`tokens` holds None for each id that is not text."""
        cdef const uint8_t* data
        cdef Py_ssize_t length, i
        cdef vector[int64_t] order
        cdef TokenId id = 0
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
        self.build(order)
        self.describe_subtrees()

    cdef size_t memory_bytes(self) noexcept:
        cdef size_t per_node = sizeof(Node) + sizeof(uint8_t) + sizeof(int32_t)
        return per_node * self.nodes.size() + self.spellings.size() + 8 * self.by_rank.size()

    cdef inline int length(self, TokenId token) noexcept:
        if <size_t>token + 1 >= self.spelling_start.size():
            return 0
        return self.spelling_start[token + 1] - self.spelling_start[token]

    cdef inline const uint8_t* spelling(self, TokenId token) noexcept:
        return self.spellings.data() + self.spelling_start[token]

    cdef inline NodeId children_end(self, NodeId node) noexcept:
        return self.nodes[node + 1].first_child

    cdef inline int32_t own_end(self, NodeId node) noexcept:
        """One past the last rank of the tokens that end at `node`. Several can share a spelling."""
        cdef Node* here = &self.nodes[node]
        return self.nodes[here.first_child].start if here.height else here.end

    cdef inline TokenId token_at(self, NodeId node) noexcept:
        cdef int32_t rank = self.nodes[node].start
        return self.by_rank[rank] if rank < self.own_end(node) else NO_TOKEN

    cdef NodeId child(self, NodeId node, uint8_t byte) noexcept:
        """The child for `byte`, or 0 if there is none."""
        cdef uint8_t* labels = self.label.data()
        cdef uint8_t* end = labels + self.children_end(node)
        cdef uint8_t* found = lower_bound(labels + self.nodes[node].first_child, end, byte)
        return <int32_t>(found - labels) if found < end and found[0] == byte else 0

    cdef inline NodeId next_child(
        self, NodeId node, NodeId child, const ByteSet* bytes
    ) noexcept:
        """The first child from `child` on that has one of `bytes`, or 0."""
        cdef int32_t end = self.children_end(node)
        while child < end and not has_byte(bytes, self.label[child]):
            child += 1
        return child if child < end else 0

    cdef int build(self, vector[int64_t]& order) except -1:
        """Sort the tokens a byte at a time; each run with a shared prefix is a node."""
        cdef NodeId node = 0
        cdef int32_t level_end = 1, depth = 0, start, end, i, byte
        cdef TokenId token
        self.add_node(0, 0, 0, order.size())
        while node < <int32_t>self.nodes.size():
            if node == level_end:
                depth, level_end = depth + 1, self.nodes.size()
            start, end = self.nodes[node].start, self.nodes[node].end
            for i in range(start, end):
                token = low_of(order[i])
                byte = self.spelling(token)[depth] if depth < self.length(token) else -1
                order[i] = pack(byte + 1, token)
            if end - start > 1:
                sort(order.begin() + start, order.begin() + end)
            self.nodes[node].first_child = self.nodes.size()
            while start < end:
                i = start + 1
                while i < end and high_of(order[i]) == high_of(order[start]):
                    i += 1
                if high_of(order[start]):
                    self.add_node(node, high_of(order[start]) - 1, start, i)
                start = i
            node += 1
        self.nodes.push_back(Node(self.nodes.size(), 0, 0, 0, 0))
        self.nodes.shrink_to_fit()
        for i in range(<int32_t>order.size()):
            self.by_rank.push_back(low_of(order[i]))
        return 0

    cdef inline int add_node(self, NodeId parent, int byte, int32_t start, int32_t end) except -1:
        if self.label.size() >= 1 << NODE_BITS:
            raise VocabularyError(f"the tokens have more than {1 << NODE_BITS:,} distinct prefixes")
        self.label.push_back(byte)
        self.parent.push_back(parent)
        self.nodes.push_back(Node(0, start, end, 0, 0))
        return 0

    cdef int describe_subtrees(self) except -1:
        cdef int32_t count = self.label.size(), phase
        cdef NodeId node
        cdef Node* here
        cdef Node* above
        for node in range(1, count):
            phase = self.nodes[self.parent[node]].plainness
            self.nodes[node].plainness = next_phase(phase, self.label[node])
        for node in range(count - 1, 0, -1):
            here, above = &self.nodes[node], &self.nodes[self.parent[node]]
            above.height = max(<int>above.height, min(here.height + 1, 255))
            if here.plainness == NOT_PLAIN or above.plainness == NOT_PLAIN:
                above.plainness = NOT_PLAIN
            else:
                above.plainness = widened(above.plainness, here.plainness, self.label[node])
        return 0
