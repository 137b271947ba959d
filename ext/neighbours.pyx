# "Any name but these": states that differ from a well-known one along a few paths only.
#
# The two are walked side by side until they meet, and the known one's result is patched.

from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport binary_search
from libcpp.vector cimport vector

cdef struct PlacePair:
    int32_t node, state, known


cdef ByteSet differing_bytes(Regexes rx, int32_t state, int32_t known) noexcept:
    cdef ByteSet bytes = no_bytes()
    cdef int32_t part, i
    if rx.at(state).kind != BOTH or infinite_part(rx, state) != known:
        return rx.bytes.at(rx.at(known).first)[0]
    for part in rx.parts(state).items[:rx.parts(state).count]:
        if part != known:
            for i in range(8):
                bytes.words[i] |= rx.bytes.at(rx.at(rx.at(part).a).first).words[i]
    return bytes


cdef inline int step_both(Walker walker, PlacePair place, vector[PlacePair]& pending) except -1:
    place.state = step(walker.rx, place.state, walker.trie.label[place.node])
    place.known = step(walker.rx, place.known, walker.trie.label[place.node])
    if place.state != place.known:
        pending.push_back(place)
    return 0


cdef Split split_beside_neighbour(Walker walker, int32_t id, int32_t state) except *:
    """UNKNOWN if `state` has no such neighbour."""
    cdef Regexes rx = walker.rx
    cdef Trie trie = walker.trie
    cdef bint has_rivals = rx.at(state).kind == CONCAT and rx.at(rx.at(state).a).kind == AHEAD
    cdef int32_t known = infinite_part(rx, rx.at(state).b if has_rivals else state), edge, i
    if known == NOTHING or walker.frontiers.is_nested(id):  # Another edge might keep a token.
        return Split(UNKNOWN, UNKNOWN)
    cdef Split base = walker.split(id, known)
    cdef Frontier* frontier = walker.frontiers.at(id)
    cdef vector[PlacePair] pending
    cdef vector[int64_t] new_ends  # Nodes where the two end differently, with our guard.
    cdef PlacePair place
    cdef Ids lost
    cdef ByteSet differing = differing_bytes(rx, state, known)
    for edge in frontier.edges[:frontier.words - 2]:
        if has_byte(&differing, edge_byte(edge)):
            step_both(walker, PlacePair(edge_node(edge), state, known), pending)
    while not pending.empty():
        place = pending.back()
        pending.pop_back()
        spend(4)
        if place.state == NOTHING:
            for i in range(trie.nodes[place.node].start, trie.own_end(place.node)):
                lost.push_back(trie.by_rank[i])
        if not trie.nodes[place.node].height:
            continue
        if rx.at(place.state).guard != rx.at(place.known).guard:
            new_ends.push_back(pack(place.node, rx.at(place.state).guard))
        differing = differing_bytes(rx, place.state, place.known)
        for i in range(trie.nodes[place.node].first_child, trie.children_end(place.node)):
            if has_byte(&differing, trie.label[i]):
                step_both(walker, PlacePair(i, place.state, place.known), pending)
    return Split(walker.pieces.without(base.piece, lost), patch_exits(walker, base.exits, new_ends))


cdef int32_t patch_exits(Walker walker, int32_t exits, vector[int64_t]& new_ends) except -1:
    if new_ends.empty():
        return exits
    cdef Frontiers frontiers = walker.frontiers
    cdef Ids changed
    cdef int64_t end
    cdef int32_t id, edge, parent
    frontiers.start()
    for end in new_ends:
        changed.push_back(high_of(end))
        if low_of(end) != NOTHING:
            frontiers.gather_children(high_of(end), low_of(end))
    make_set(changed)
    for id in walker.rx.lists.at(exits).items[:walker.rx.lists.at(exits).count]:
        for edge in frontiers.at(id).edges[:frontiers.size(id)]:
            parent = walker.trie.parent[edge_node(edge)]
            if not binary_search(changed.begin(), changed.end(), parent):
                frontiers.under(frontiers.at(id).guard).push_back(edge)
    return frontiers.finish()
