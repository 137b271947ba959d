# Frontiers: interned sets of trie edges, the places inside tokens where the next symbol may begin.
#
# A frontier also holds the guard under which the last terminal ended. Most guards are settled by
# the edge's own byte: that edge is then dropped, or joins the frontier that has no guard.

cimport cython
from libc.stdint cimport int32_t
from libcpp.algorithm cimport sort, unique
from libcpp.vector cimport vector

cdef enum:
    ROOT = 0  # The frontier before a token's first byte.

cdef struct Frontier:
    ByteSetId first
    int32_t is_nested  # Whether an edge lies below another, once known.
    int32_t key_words
    Guard guard
    int32_t takes_special  # Whether a special token may come here. That is only between tokens.
    Edge edges[1]  # They are sorted, which puts them in the order of their bytes.


cdef inline Edge* edges_end(Frontier* frontier) noexcept:
    return &frontier.guard + frontier.key_words


cdef inline int edge_byte(Edge edge) noexcept:
    return edge >> NODE_BITS


cdef inline NodeId edge_node(Edge edge) noexcept:
    return edge & ((1 << NODE_BITS) - 1)


cdef int sort_edges(Ids& edges) except -1:
    cdef Ids spare, starts
    cdef Edge edge
    cdef int32_t digit, total, shift
    if edges.size() < 1000:
        sort(edges.begin(), edges.end())
    else:  # A radix sort: a wide loop can end at nearly every edge of the trie.
        spare.resize(edges.size())
        for shift in range(0, 33, 11):
            starts.clear()
            starts.resize(2048)
            for edge in edges:
                starts[edge >> shift & 2047] += 1
            total = 0
            for digit in range(2048):
                starts[digit], total = total, total + starts[digit]
            for edge in edges:
                digit = edge >> shift & 2047
                spare[starts[digit]] = edge
                starts[digit] += 1
            edges.swap(spare)
    edges.erase(unique(edges.begin(), edges.end()), edges.end())
    return 0


@cython.final
@cython.internal
cdef class Frontiers:
    """The table of frontiers. To make new ones, call `start`, gather edges, and call `finish`."""

    cdef Interner frontiers
    cdef Trie trie
    cdef Regexes rx
    cdef Memo roots
    cdef Ids guards  # The first is ANYTHING.
    cdef vector[Ids] gathered  # By guard.

    def __cinit__(self, Regexes rx, Trie trie):
        self.rx, self.trie = rx, trie
        cdef Frontier layout
        self.frontiers = new_interner(rx.meter, &layout, &layout.key_words)
        self.roots = new_memo(rx.meter)
        self.before_token(ANYTHING)

    cdef inline Frontier* at(self, FrontierId id) noexcept:
        return <Frontier*>self.frontiers.record(id)

    cdef inline int32_t size(self, FrontierId id) noexcept:
        return edges_end(self.at(id)) - &self.at(id).edges[0]

    cdef int start(self) except -1:
        self.guards.resize(1, ANYTHING)
        self.gathered.resize(1)
        self.gathered[0].clear()
        return 0

    cdef inline Ids* under(self, Guard guard) except NULL:
        cdef size_t i
        for i in range(self.guards.size()):
            if self.guards[i] == guard:
                return &self.gathered[i]
        self.gathered.resize(self.guards.size() + 1)
        self.guards.push_back(guard)
        return &self.gathered.back()

    cdef inline int gather_children(self, NodeId node, Guard guard) except -1:
        """Add the edges below `node`, where a terminal ends under `guard`."""
        cdef NodeId child
        for child in range(self.trie.nodes[node].first_child, self.trie.children_end(node)):
            self.gather(<int32_t>self.trie.label[child] << NODE_BITS | child, guard)
        return 0

    cdef inline int gather(self, Edge edge, Guard guard) except -1:
        cdef Guard rest = guard if guard == ANYTHING else step(self.rx, guard, edge_byte(edge))
        if rest != NOTHING:
            self.under(rest if rest == ANYTHING else guard).push_back(edge)
        return 0

    cdef ListId guarded(self, FrontierId id, Guard guard) except -1:
        """The set of frontiers that is left of a frontier once `guard` must hold too."""
        cdef Edge edge
        guard = self.rx.both(guard, self.at(id).guard)
        spend(self.size(id))
        self.start()
        for edge in self.at(id).edges[:self.size(id)]:
            self.gather(edge, guard)
        return self.finish()

    cdef ListId merged(self, ListId frontiers) except -1:
        """A set with the same edges, and one frontier for each guard."""
        cdef FrontierId id
        cdef Ids* edges
        self.start()
        for id in self.rx.lists.at(frontiers).items[:self.rx.lists.at(frontiers).count]:
            edges = self.under(self.at(id).guard)
            edges.insert(edges.end(), &self.at(id).edges[0], edges_end(self.at(id)))
        return self.finish()

    cdef ListId finish(self, bint takes_special=False) except -1:
        """The set of frontiers that the gathered edges make."""
        cdef Ids ids
        cdef size_t i
        for i in range(self.guards.size()):
            if self.gathered[i].size() or takes_special:
                ids.push_back(self.intern(self.gathered[i], self.guards[i], takes_special))
            takes_special = False
        return self.rx.lists.intern_set(ids)

    cdef FrontierId intern(self, Ids& edges, Guard guard, bint takes_special) except -1:
        cdef ByteSet first = no_bytes()
        cdef Edge edge
        sort_edges(edges)
        cdef int32_t[2] fields = [guard, takes_special]
        edges.insert(edges.begin(), &fields[0], &fields[0] + 2)
        cdef FrontierId id = self.frontiers.intern_list(edges)
        if self.at(id).first == UNKNOWN:
            for edge in self.at(id).edges[:self.size(id)]:
                add_byte(&first, edge_byte(edge))
            if takes_special:
                add_byte(&first, SPECIAL_BYTE)
            self.at(id).first = self.rx.bytes.intern(first)
        return id

    cdef ListId before_token(self, Guard guard) except -1:
        """The set of frontiers for a terminal that ends, under `guard`, where a token begins."""
        cdef ListId known = self.roots.get(guard, 0)
        if known != UNKNOWN:
            return known
        self.start()
        self.gather_children(0, guard)
        return self.roots.put(guard, 0, self.finish(self.rx.matches_at_end(guard)))

    cdef bint is_nested(self, FrontierId id) except -1:
        cdef Frontier* frontier = self.at(id)
        cdef Memo nodes
        cdef Edge edge
        cdef NodeId node
        cdef bint nested = False
        if frontier.is_nested == UNKNOWN:
            nodes = new_scratch()
            for edge in frontier.edges[:self.size(id)]:
                nodes.add(edge_node(edge), 0)
            for edge in frontier.edges[:self.size(id)]:
                node = edge_node(edge)
                while node and not nested:
                    node = self.trie.parent[node]
                    nested = nodes.get(node, 0) != UNKNOWN
            frontier.is_nested = nested
        return frontier.is_nested
