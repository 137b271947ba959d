# "Any name but these": states that differ from a well-known one along a few paths only.
#
# The two are walked side by side until they meet, and the known one's result is patched.

from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport binary_search
from libcpp.vector cimport vector

cdef struct Difference:  # At a trie node: `known` minus `dropped`, under `guard`.
    NodeId node
    RegexId known, dropped
    Guard guard


cdef inline const ByteSet* differing_bytes(Regexes rx, Difference place) noexcept:
    return rx.bytes.at(rx.at(place.dropped if place.guard == ANYTHING else place.known).first)


cdef inline int step_apart(
    Walker walker, Difference place, NodeId node, vector[Difference]& pending
) except -1:
    cdef int byte = walker.trie.label[node]
    place.node, place.known = node, step(walker.rx, place.known, byte)
    place.dropped = derivative(walker.rx, place.dropped, byte)
    place.guard = derivative(walker.rx, place.guard, byte)
    if place.known != NOTHING and (place.dropped != NOTHING or place.guard != ANYTHING):
        pending.push_back(place)
    return 0


cdef int step_from_frontier(
    Walker walker, Difference place, FrontierId id, vector[Difference]& pending
) except -1:
    cdef Frontier* frontier = walker.frontiers.at(id)
    cdef const ByteSet* differing = differing_bytes(walker.rx, place)
    cdef int32_t* edge = walker.next_edge(frontier, &frontier.edges[0], differing)
    walker.plain_text.refuel()
    while edge:
        step_apart(walker, place, edge_node(edge[0]), pending)
        edge = walker.next_edge(frontier, edge + 1, differing)
    return 0


cdef inline bint is_alike_below(Walker walker, Difference place, Node* node) except -1:
    """Whether no token below `node` reaches the end of a dropped text, or is left with no other."""
    cdef Regexes rx = walker.rx
    cdef Regex* known = rx.at(place.known)
    cdef Regex* dropped = rx.at(place.dropped)
    if known.kind == REPEAT and rx.at(known.of.item).kind == BYTES:  # As in a long number.
        return known.longest > dropped.longest and (
            node.height < min(dropped.shortest, <int32_t>ANY_LENGTH)
        )
    return walker.plain_text.never_ends(place.known, node)


cdef inline int step_to_children(
    Walker walker, Difference place, vector[Difference]& pending
) except -1:
    cdef const ByteSet* differing = differing_bytes(walker.rx, place)
    cdef Node* node = &walker.trie.nodes[place.node]
    if place.guard == ANYTHING and is_alike_below(walker, place, node):
        return 0
    cdef NodeId child = walker.trie.next_child(place.node, node.first_child, differing)
    while child:
        step_apart(walker, place, child, pending)
        child = walker.trie.next_child(place.node, child + 1, differing)
    return 0


cdef Difference as_difference(Regexes rx, RegexId state) except *:
    """Its `dropped` is NOTHING unless `state` is some regex minus finite ones."""
    cdef Difference parts = Difference(0, NOTHING, NOTHING, ANYTHING)
    cdef RegexId part
    cdef Ids kept
    if rx.at(state).kind == CONCAT and rx.at(rx.head(state)).kind == AHEAD:
        parts.guard, state = rx.item(rx.head(state)), rx.tail(state)
    if rx.at(state).kind == BOTH:
        for part in rx.parts(state).items[:rx.parts(state).count]:
            if drops_finite_set(rx, part):
                parts.dropped = rx.either(parts.dropped, rx.item(part))
            else:
                kept.push_back(part)
        parts.known = rx.intersection(kept)
    return parts


cdef Split split_beside_neighbour(Walker walker, FrontierId id, RegexId state) except *:
    """UNKNOWN if `state` has no such neighbour."""
    cdef Regexes rx = walker.rx
    cdef Trie trie = walker.trie
    cdef Difference place = as_difference(rx, state)
    if place.dropped == NOTHING or walker.frontiers.is_nested(id):  # Another edge may keep a token.
        return Split(UNKNOWN, UNKNOWN)
    cdef Split base = walker.split(id, place.known)
    cdef vector[Difference] pending
    cdef vector[int64_t] new_ends  # Nodes where the two end differently, with our guard.
    cdef Ids lost
    cdef int32_t i
    step_from_frontier(walker, place, id, pending)
    while not pending.empty():
        place = pending.back()
        pending.pop_back()
        spend(2)
        state = place.known  # Where `dropped` cannot matter, the two states act alike.
        if place.guard != ANYTHING or rx.at(place.dropped).guard != NOTHING or (
            not outlasts(rx, state, place.dropped)
        ):
            state = rx.under_guard(place.guard, rx.without(state, place.dropped))
        if not is_alive(rx, state, CAN_END):
            for i in range(trie.nodes[place.node].start, trie.own_end(place.node)):
                lost.push_back(trie.by_rank[i])
        if not trie.nodes[place.node].height:
            continue
        if rx.at(state).guard != rx.at(place.known).guard:
            new_ends.push_back(pack(place.node, rx.at(state).guard))
        step_to_children(walker, place, pending)
    return Split(walker.pieces.without(base.piece, lost), patch_exits(walker, base.exits, new_ends))


cdef ListId patch_exits(Walker walker, ListId exits, vector[int64_t]& new_ends) except -1:
    if new_ends.empty():
        return exits
    cdef Frontiers frontiers = walker.frontiers
    cdef Ids changed
    cdef int64_t end
    cdef FrontierId id
    cdef Edge edge
    cdef NodeId parent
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
