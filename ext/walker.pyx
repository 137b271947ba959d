# The trie walker: which tokens fit inside a terminal, and where inside tokens it can end.
#
#     split(frontier, terminal) -> (tokens that end inside it, frontiers where it ends)
#
# No grammar enters into this, so all grammars of a vocabulary share the results. A walk of a wide
# terminal visits most of the trie, so two kinds are built from walks that are already known.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.algorithm cimport binary_search, lower_bound
from libcpp.vector cimport vector

cdef struct Split:
    int32_t piece
    int32_t exits  # A set of frontiers. Ending before the first byte does not count.

cdef struct Place:
    int32_t node, state

cdef struct PlacePair:
    int32_t node, state, known_state


@cython.final
cdef class Walker:
    """One generation of a vocabulary's tables."""

    cdef Meter meter
    cdef Trie trie
    cdef Regexes rx
    cdef Pieces pieces
    cdef Frontiers frontiers
    cdef Memo splits
    cdef vector[Place] queue
    cdef Ids tokens
    cdef object loaded  # Regex ids of IR nodes that are worth remembering.

    def __cinit__(self, Trie trie, int32_t mask_words, loaded):
        self.meter, self.trie, self.loaded = Meter(), trie, loaded
        self.rx = Regexes(self.meter, trie)
        self.pieces = Pieces(self.meter, mask_words)
        self.frontiers = Frontiers(self.rx, trie)
        self.splits = new_memo(self.meter)

    cdef inline Split split(self, int32_t frontier, int32_t terminal) except *:
        cdef Result known = self.splits.lookup(frontier, terminal)
        if known.value != UNKNOWN:
            return Split(known.value, known.other)
        return self.new_split(frontier, terminal)

    cdef Split new_split(self, int32_t frontier, int32_t terminal) except *:
        cdef int32_t state = self.rx.under_guard(self.frontiers.at(frontier).guard, terminal)
        cdef int32_t flags = self.rx.at(state).flags, known = NOTHING
        cdef Split result
        if not self.rx.bytes.overlap(self.frontiers.at(frontier).first, self.rx.at(state).first):
            return Split(NO_PIECE, NO_IDS)
        if flags & WIDE and flags & INDIRECT and state == terminal:
            known = self.known_neighbour(state)
        if flags & COUNTED and not flags & INDIRECT:
            result = self.split_by_parts(frontier, state)
        elif known != NOTHING and not self.frontiers.is_nested(frontier):
            result = self.split_beside(frontier, state, known)
        else:
            result = self.walk(frontier, state)
        self.splits.put(frontier, terminal, result.piece, result.exits)
        return result

    cdef inline int32_t tokens_below(self, int32_t frontier, int32_t start) except -1:
        """The tokens that go on from `frontier` with all of `start`, or end within it."""
        return self.split(frontier, self.rx.concat(start, ANYTHING)).piece

    cdef inline int32_t* edges_from(self, Frontier* frontier, int32_t* start, int byte) noexcept:
        cdef int32_t* end = &frontier.edges[0] + frontier.words - 2
        return end if byte == 256 else lower_bound(start, end, <int32_t>byte << NODE_BITS)

    cdef Split walk(self, int32_t id, int32_t state) except *:
        cdef Regexes rx = self.rx
        cdef Frontiers exits = self.frontiers
        cdef const uint8_t* label = self.trie.label.data()
        cdef const int32_t* first_child = self.trie.first_child.data()
        cdef const int32_t* token_at = self.trie.token.data()
        cdef Frontier* frontier = exits.at(id)
        cdef int32_t* edge = &frontier.edges[0]
        cdef int32_t* end = edge + exits.size(id)
        cdef int32_t node, child, target
        cdef Regex* regex
        cdef size_t done = 0
        cdef int byte
        self.queue.clear()
        self.tokens.clear()
        exits.start()
        while edge < end:
            byte = edge_byte(edge[0])
            if not rx.bytes.has(rx.at(state).first, byte):
                byte = next_byte(rx.bytes.at(rx.at(state).first), byte)
                edge = self.edges_from(frontier, edge, byte)
                continue
            target = step(rx, state, byte)
            if target != NOTHING:
                self.queue.push_back(Place(edge_node(edge[0]), target))
            edge += 1
        while done < self.queue.size():
            node, state = self.queue[done].node, self.queue[done].state
            done += 1
            if token_at[node] != NO_TOKEN:
                self.tokens.push_back(token_at[node])
            regex = rx.at(state)
            if regex.guard != NOTHING:
                exits.gather_children(node, regex.guard)
            if regex.row > 0:
                for child in range(first_child[node], first_child[node + 1]):
                    target = step(rx, state, label[child])
                    if target != NOTHING:
                        self.queue.push_back(Place(child, target))
            elif regex.first != NO_BYTES:
                self.queue_sparse_children(node, state)
        spend(16 + done // 2)
        self.add_twins(self.tokens)
        return Split(self.pieces.of_tokens(self.tokens), exits.finish())

    cdef int queue_sparse_children(self, int32_t node, int32_t state) except -1:
        cdef const ByteSet* first = self.rx.bytes.at(self.rx.at(state).first)
        cdef int32_t child, target
        for child in range(self.trie.first_child[node], self.trie.first_child[node + 1]):
            if has_byte(first, self.trie.label[child]):
                target = step(self.rx, state, self.trie.label[child])
                if target != NOTHING:
                    self.queue.push_back(Place(child, target))
        return 0

    cdef int add_twins(self, Ids& tokens) except -1:
        cdef size_t i = 0
        while self.trie.has_twins and i < tokens.size():
            if self.trie.twin[tokens[i]] != NO_TOKEN:
                tokens.push_back(self.trie.twin[tokens[i]])
            i += 1
        return 0

    # Counted loops. Each count is a new state, but the item is the same at every count: chain its
    # splits, which are walked once and then serve every bound.

    cdef Split split_by_parts(self, int32_t frontier, int32_t state) except *:
        cdef Regexes rx = self.rx
        cdef Regex* regex = rx.at(state)
        cdef Ids pieces, exits, places, later
        cdef int32_t part, count = 0, low, high
        places.push_back(frontier)
        if regex.kind == CONCAT:
            while state != EPSILON and not places.empty():
                regex = rx.at(state)
                if regex.kind == CONCAT and regex.flags & COUNTED:
                    part, state = regex.a, regex.b
                else:
                    part, state = state, EPSILON
                later.clear()
                self.split_each(places, part, pieces, later)
                if rx.at(state).shortest == 0:
                    exits.insert(exits.end(), later.begin(), later.end())
                if rx.at(part).shortest == 0:
                    later.insert(later.end(), places.begin(), places.end())
                make_set(later)
                places.swap(later)
        elif regex.kind == REPEAT or regex.kind == LAZY_REPEAT:
            # No token can tell a bound that lies further off than its length.
            low = 0 if rx.at(regex.a).shortest == 0 else min(regex.b, self.trie.longest + 1)
            high = INFINITE if regex.c >= self.trie.longest else regex.c
            if low != regex.b or high != regex.c:
                return self.split(frontier, rx.repeat(REPEAT, regex.a, low, high))
            while count < high and not places.empty():
                later.clear()
                self.split_each(places, regex.a, pieces, later)
                make_set(later)
                places.swap(later)
                count += 1
                if count >= low:
                    exits.insert(exits.end(), places.begin(), places.end())
        else:
            for part in rx.parts(state).items[:rx.parts(state).count]:
                self.split_each(places, part, pieces, exits)
        return Split(self.pieces.join(pieces), self.frontiers.merge(exits))

    cdef int split_each(self, Ids& frontiers, int32_t terminal, Ids& pieces, Ids& exits) except -1:
        cdef Split result
        cdef int32_t frontier
        spend(2 * frontiers.size())
        for frontier in frontiers:
            result = self.split(frontier, terminal)
            if result.piece != NO_PIECE:
                pieces.push_back(result.piece)
            extend(exits, self.rx.lists.at(result.exits))
        return 0

    # "Any name but these". The state differs from plain "any name" along a few paths only: walk
    # the two side by side until they meet, and patch the plain one's result.

    cdef int32_t known_neighbour(self, int32_t state) noexcept:
        cdef Regex* regex = self.rx.at(state)
        if regex.kind == CONCAT and self.rx.at(regex.a).kind == AHEAD:
            state = regex.b
        return infinite_part(self.rx, state)

    cdef ByteSet differing_bytes(self, int32_t state, int32_t known) noexcept:
        cdef Regexes rx = self.rx
        cdef ByteSet bytes = no_bytes()
        cdef int32_t part, i
        if rx.at(state).kind != BOTH or infinite_part(rx, state) != known:
            return rx.bytes.at(rx.at(known).first)[0]
        for part in rx.parts(state).items[:rx.parts(state).count]:
            if part != known:
                for i in range(8):
                    bytes.words[i] |= rx.bytes.at(rx.at(rx.at(part).a).first).words[i]
        return bytes

    cdef Split split_beside(self, int32_t id, int32_t state, int32_t known) except *:
        cdef Split base = self.split(id, known)
        cdef Regexes rx = self.rx
        cdef Frontier* frontier = self.frontiers.at(id)
        cdef vector[PlacePair] pending
        cdef vector[int64_t] new_ends  # Nodes where the two end differently, with our guard.
        cdef PlacePair place
        cdef Ids lost
        cdef ByteSet differing = self.differing_bytes(state, known)
        cdef int32_t edge, child, start, end
        for edge in frontier.edges[:frontier.words - 2]:
            if has_byte(&differing, edge_byte(edge)):
                self.step_both(PlacePair(edge_node(edge), state, known), pending)
        while not pending.empty():
            place = pending.back()
            pending.pop_back()
            start, end = self.trie.first_child[place.node], self.trie.first_child[place.node + 1]
            spend(4)
            if place.state == NOTHING and self.trie.token[place.node] != NO_TOKEN:
                lost.push_back(self.trie.token[place.node])
            if start < end and rx.at(place.state).guard != rx.at(place.known_state).guard:
                new_ends.push_back(pack(place.node, rx.at(place.state).guard))
            differing = self.differing_bytes(place.state, place.known_state)
            for child in range(start, end):
                if has_byte(&differing, self.trie.label[child]):
                    self.step_both(PlacePair(child, place.state, place.known_state), pending)
        self.add_twins(lost)
        return Split(self.pieces.without(base.piece, lost), self.patch_exits(base.exits, new_ends))

    cdef inline int step_both(self, PlacePair place, vector[PlacePair]& pending) except -1:
        place.state = step(self.rx, place.state, self.trie.label[place.node])
        place.known_state = step(self.rx, place.known_state, self.trie.label[place.node])
        if place.state != place.known_state:
            pending.push_back(place)
        return 0

    cdef int32_t patch_exits(self, int32_t exits, vector[int64_t]& new_ends) except -1:
        if new_ends.empty():
            return exits
        cdef Frontiers frontiers = self.frontiers
        cdef Ids changed
        cdef int64_t end
        cdef int32_t id, edge, parent
        frontiers.start()
        for end in new_ends:
            changed.push_back(high_of(end))
            if low_of(end) != NOTHING:
                frontiers.gather_children(high_of(end), low_of(end))
        make_set(changed)
        for id in self.rx.lists.at(exits).items[:self.rx.lists.at(exits).count]:
            for edge in frontiers.at(id).edges[:frontiers.size(id)]:
                parent = self.trie.parent[edge_node(edge)]
                if not binary_search(changed.begin(), changed.end(), parent):
                    frontiers.under(frontiers.at(id).guard).push_back(edge)
        return frontiers.finish()
