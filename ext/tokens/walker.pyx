# The trie walker: which tokens fit inside a terminal, and where inside tokens it can end.
#
#     split(frontier, terminal) -> (tokens that end inside it, frontiers where it ends)
#
# No grammar enters into this, so all grammars of a vocabulary share the results. A wide terminal
# fits most of the trie. The walk takes whole subtrees where it can (plain_text.pyx), and several
# kinds of state are worked out from walks that are already known (the files after this one).

cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport lower_bound
from libcpp.vector cimport vector

cdef struct Split:
    PieceId piece
    ListId exits  # A set of frontiers. Ending before the first byte does not count.

cdef struct Place:
    NodeId node
    RegexId state


@cython.final
@cython.internal
cdef class Walker:
    """One generation of a vocabulary's tables."""

    cdef Meter meter
    cdef Trie trie
    cdef Regexes rx
    cdef Pieces pieces
    cdef Frontiers frontiers
    cdef Memo splits, comma_tokens
    cdef vector[Place] queue
    cdef vector[int64_t] ranks  # Ranges of the tokens found.
    cdef PlainText plain_text
    cdef Counts counts
    cdef Sandwiches sandwiches
    cdef Lengths lengths
    cdef object stamp  # Marks the regex ids that IR nodes remember as this generation's.

    def __cinit__(self, Trie trie, int32_t mask_words):
        self.meter, self.trie, self.stamp = Meter(), trie, object()
        self.rx = Regexes(self.meter, trie)
        self.pieces = Pieces(self.meter, trie, mask_words)
        self.frontiers = Frontiers(self.rx, trie)
        self.splits, self.comma_tokens = new_memo(self.meter), new_memo(self.meter)
        self.sandwiches = Sandwiches(self.meter)
        self.lengths = Lengths(self.rx, self.pieces)
        self.plain_text, self.counts = PlainText(self.rx, None), Counts(self.meter)

    cdef inline Split split(self, FrontierId frontier, RegexId terminal) except *:
        cdef Result known = self.splits.lookup(frontier, terminal)
        if known.value != UNKNOWN:
            return Split(known.value, known.other)
        return self.new_split(frontier, terminal)

    cdef Split new_split(self, FrontierId frontier, RegexId terminal) except *:
        cdef RegexId state = self.rx.under_guard(self.frontiers.at(frontier).guard, terminal)
        cdef Split result = Split(UNKNOWN, UNKNOWN)
        if not self.rx.bytes.overlap(self.frontiers.at(frontier).first, self.rx.at(state).first):
            return Split(NO_PIECE, NO_IDS)
        if frontier == ROOT and self.rx.at(state).flags & COUNTED:
            result = split_with_counts(self, state)
        if result.piece == UNKNOWN and state == terminal and self.rx.at(state).flags & INDIRECT:
            result = split_beside_neighbour(self, frontier, state)
        if result.piece == UNKNOWN:
            result = self.walk(frontier, state)
        self.splits.put(frontier, terminal, result.piece, result.exits)
        return result

    cdef inline PieceId tokens_below(self, FrontierId frontier) except -1:
        return self.split(frontier, ANYTHING).piece

    cdef PieceId tokens_near_repeat(self, FrontierId id, RegexId key, RegexId seen) except -1:
        """The tokens that go on from a frontier with `key`, and may end it as a text of `seen`, or
        leave it no other. For `seen`, ANYTHING stands for a finite set that is not known.
        """
        cdef Regexes rx = self.rx
        cdef Trie trie = self.trie
        cdef vector[Difference] pending
        cdef vector[int64_t] ranks
        cdef Difference place
        cdef Node* node
        step_from_frontier(self, Difference(0, key, seen, ANYTHING), id, pending)
        while not pending.empty():
            spend(2)
            place = pending.back()
            pending.pop_back()
            node = &trie.nodes[place.node]
            if rx.at(place.known).guard != NOTHING and rx.at(place.dropped).guard != NOTHING:
                ranks.push_back(pack(node.start, node.end))
                continue
            if not outlasts(rx, place.known, place.dropped) and (
                known_text_count(rx, place.known) <= count_words(rx, place.dropped)
            ):
                ranks.push_back(pack(node.start, trie.own_end(place.node)))
            step_to_children(self, place, pending)
        return self.pieces.of_ranks(ranks)

    cdef inline int32_t* next_edge(
        self, Frontier* frontier, int32_t* edge, const ByteSet* bytes
    ) noexcept:
        """The first edge from `edge` on that has one of `bytes`, or NULL."""
        cdef int32_t* end = edges_end(frontier)
        cdef int byte
        while edge < end and not has_byte(bytes, edge_byte(edge[0])):
            byte = next_byte(bytes, edge_byte(edge[0]))
            edge = end if byte == 256 else lower_bound(edge, end, <int32_t>byte << NODE_BITS)
        return edge if edge < end else NULL

    cdef Split walk(self, FrontierId id, RegexId state) except *:
        cdef Regexes rx = self.rx
        cdef Trie trie = self.trie
        cdef Frontier* frontier = self.frontiers.at(id)
        cdef const ByteSet* first = rx.bytes.at(rx.at(state).first)
        cdef int32_t* edge = self.next_edge(frontier, &frontier.edges[0], first)
        cdef Place place
        cdef size_t done = 0
        self.queue.clear()
        self.ranks.clear()
        self.frontiers.start()
        self.plain_text.refuel()
        while edge:
            self.enter(edge_node(edge[0]), step(rx, state, edge_byte(edge[0])))
            edge = self.next_edge(frontier, edge + 1, first)
        while done < self.queue.size():
            place = self.queue[done]
            done += 1
            if done + 4 < self.queue.size():  # The paths left to walk are far apart in memory.
                prefetch(&trie.nodes[trie.nodes[self.queue[done + 4].node].first_child])
            if trie.nodes[place.node].start < trie.own_end(place.node):
                self.ranks.push_back(pack(trie.nodes[place.node].start, trie.own_end(place.node)))
            if rx.at(place.state).guard != NOTHING:
                self.frontiers.gather_children(place.node, rx.at(place.state).guard)
            if rx.at(place.state).first != NO_BYTES:
                self.enter_children(place)
        spend(16 + done + self.ranks.size() // 2)
        return Split(self.pieces.of_ranks(self.ranks), self.frontiers.finish())

    cdef inline int enter(self, NodeId node, RegexId state) except -1:
        cdef Node* here = &self.trie.nodes[node]
        if state == NOTHING:
            return 0
        cdef bint is_wide = self.rx.at(state).flags & WIDE
        if here.height and not (is_wide and self.plain_text.fits(state, here)):
            self.queue.push_back(Place(node, state))
        elif not self.ranks.empty() and low_of(self.ranks.back()) == here.start:
            self.ranks[self.ranks.size() - 1] += here.end - here.start
        else:
            self.ranks.push_back(pack(here.start, here.end))
        return 0

    cdef inline int enter_children(self, Place place) except -1:
        cdef const ByteSet* first = self.rx.bytes.at(self.rx.at(place.state).first)
        cdef NodeId child = self.trie.nodes[place.node].first_child
        child = self.trie.next_child(place.node, child, first)
        while child:
            self.enter(child, step(self.rx, place.state, self.trie.label[child]))
            child = self.trie.next_child(place.node, child + 1, first)
        return 0
