# Counters anywhere in a state, such as the number of words in `(\S+\s+){0,49}\S+`.
#
# Each count is a new state, though few tokens hold enough words to tell most counts apart. Lowering
# every maximum to a cap can only lose texts, and removing them can only add texts. Both states are
# the same for every count above the cap. Wherever the two agree, so does the state between them,
# which then needs to be walked only along the few paths where they differ.

cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport binary_search, lower_bound, sort
from libcpp.deque cimport deque
from libcpp.vector cimport vector

cdef enum:
    FEW_GROUPS = 4  # Real vocabularies have some twenty tokens with more words than this,
    FEW_CHARACTERS = 32  # and some two hundred with more characters.
    ROOM_TO_FINISH = 32  # In characters, beyond the longest token.
    NEVER_READ = 0xFE  # A byte that UTF-8 does not have.

cdef struct Caps:
    int32_t groups, characters  # For loops over longer items, and over single characters.
    RegexId character  # If not NOTHING, no text has more of these than the caps.

cdef struct Unsettled:  # A trie node on a path where the two states differ.
    NodeId node
    int32_t parent  # An index into the same list.
    bint for_tokens, for_exits

cdef struct Disagreement:
    Split agreed  # Its piece is UNKNOWN if they differ too much for this to pay.
    vector[Unsettled] nodes  # Parents come first, beginning with the root.


@cython.final
@cython.internal
cdef class Sandwiches:
    cdef deque[Disagreement] disagreements  # Unlike a vector, it never moves them.
    cdef Memo by_states

    def __cinit__(self, Meter meter):
        self.by_states = new_memo(meter)


cdef Split split_with_counts(Walker walker, RegexId state) except *:
    """From ROOT, by the cheapest method that applies; UNKNOWN if none does."""
    cdef RegexId simpler = without_far_bounds(walker, state)
    if simpler == state:
        simpler = without_idle_counts(walker, state)
    if simpler != state:
        return walker.split(ROOT, simpler)
    cdef int32_t any_length = walker.trie.longest + ROOM_TO_FINISH
    cdef Caps caps = Caps(max(walker.trie.longest // 2 + 1, FEW_GROUPS), any_length, NOTHING)
    cdef Split result = split_by_sandwich(walker, state, caps, True)
    if result.piece == UNKNOWN and has_long_runs_under_bound(walker, state):
        caps = Caps(FEW_CHARACTERS, FEW_CHARACTERS, NOTHING)  # The narrow state's counts are idle.
        result = split_by_sandwich(walker, state, caps, False)
    if result.piece == UNKNOWN and has_count_above(walker, state, FEW_GROUPS, INFINITE):
        result = split_by_sandwich(walker, state, Caps(FEW_GROUPS, any_length, NOTHING), False)
    if result.piece == UNKNOWN:
        result = split_counted(walker, state)
    if result.piece == UNKNOWN:
        result = split_by_sandwich(walker, state, Caps(FEW_GROUPS, FEW_CHARACTERS, NOTHING), False)
    return result


cdef inline RegexId first_part(Regexes rx, RegexId id) noexcept:
    return rx.head(id) if rx.at(id).kind == CONCAT else id


cdef inline RegexId with_first_part(Regexes rx, RegexId id, RegexId part) except -1:
    return rx.concat(part, rx.tail(id)) if rx.at(id).kind == CONCAT else part


cdef RegexId without_far_bounds(Walker walker, RegexId state) except -1:
    """If `state` starts with a pattern whose bounds on length no token can break, drops those."""
    cdef Regexes rx = walker.rx
    cdef Measured found = as_measured(rx, first_part(rx, state))
    if rx.at(state).flags & LOOKS_BEHIND:  # What follows may need a certain length.
        return state
    if found.span.due == NOTHING or found.low > found.span.least or (
        found.high < min(found.span.most, add_lengths(walker.trie.longest, found.span.worst_need))
    ):
        return state
    return with_first_part(rx, state, found.pattern)


cdef RegexId without_idle_counts(Walker walker, RegexId state) except -1:
    """If `state` starts with a bound on length, drops the other maximums that lie beyond it."""
    cdef Regexes rx = walker.rx
    cdef RegexId head = first_part(rx, state), bound = NOTHING, part
    cdef Caps caps = Caps(INFINITE, INFINITE, NOTHING)
    cdef Repeat run
    cdef Ids parts
    if rx.at(head).kind != BOTH or rx.at(head).flags & (LOOKS_AHEAD | LOOKS_BEHIND):
        return state
    for part in rx.parts(head).items[:rx.parts(head).count]:
        run = rx.at(part).of.repeat
        if rx.at(part).kind == REPEAT and run.high < caps.groups and is_one_character(rx, run.item):
            bound, caps = part, Caps(run.high, run.high, run.item)
    if bound == NOTHING:
        return state
    for part in rx.parts(head).items[:rx.parts(head).count]:
        parts.push_back(part if part == bound else with_caps(walker, part, caps, True, False, 0))
    return with_first_part(rx, state, rx.intersection(parts))


cdef bint has_long_runs_under_bound(Walker walker, RegexId state) except -1:
    """Such a pattern would need a full walk for each count of each run."""
    cdef RegexId head = first_part(walker.rx, state)
    if walker.rx.at(head).kind != BOTH:
        return False
    cdef Bounded bounded = as_bounded(walker.rx, head)
    return FEW_CHARACTERS < bounded.high < INFINITE and (
        has_count_above(walker, bounded.unbounded, INFINITE, FEW_CHARACTERS)
    )


cdef bint has_count_above(Walker walker, RegexId id, int32_t groups, int32_t characters) except -1:
    return with_caps(walker, id, Caps(groups, characters, NOTHING), False, False, 0) != id


cdef Split split_by_sandwich(Walker walker, RegexId state, Caps caps, bint must_agree) except *:
    cdef bint is_direct = not walker.rx.at(state).flags & INDIRECT
    cdef RegexId lower = with_caps(walker, state, caps, False, is_direct, 0)
    if lower == state or lower == NOTHING:
        return Split(UNKNOWN, UNKNOWN)
    cdef RegexId upper = with_caps(walker, state, caps, True, is_direct, 0)
    cdef Disagreement* differing = disagreement_of(walker, lower, upper)
    if differing.nodes.empty():
        return differing.agreed
    return Split(UNKNOWN, UNKNOWN) if must_agree else settle(walker, state, differing)


cdef RegexId with_caps(
    Walker walker, RegexId id, Caps caps, bint widens, bint with_minimums, int depth
) except -1:
    """`id` with each maximum above its cap removed if `widens`, and otherwise lowered to the cap.

    With `with_minimums`, a minimum above the cap is lowered to it too. The narrow state then stops
    there, at a byte that never comes. That is right only for a state that is not INDIRECT.
    """
    cdef Regexes rx = walker.rx
    cdef Regex* regex = rx.at(id)
    cdef Repeat repeat = regex.of.repeat
    cdef RegexId part
    cdef Ids parts
    if not regex.flags & COUNTED or depth > MAX_NESTING:
        return id
    spend(4)
    depth += 1
    if regex.kind == CONCAT:
        part = with_caps(walker, rx.tail(id), caps, widens, with_minimums, depth)
        return rx.concat(with_caps(walker, rx.head(id), caps, widens, with_minimums, depth), part)
    if regex.kind == UNION or regex.kind == BOTH:
        for part in rx.parts(id).items[:rx.parts(id).count]:
            parts.push_back(with_caps(walker, part, caps, widens, with_minimums, depth))
        return rx.union_of(parts) if regex.kind == UNION else rx.intersection(parts)
    if regex.kind == NOT:
        return rx.negate(with_caps(walker, regex.of.item, caps, not widens, False, depth))
    if regex.kind == FULL:
        return rx.wrap(FULL, with_caps(walker, regex.of.item, caps, widens, False, depth))
    if regex.kind != REPEAT:  # Where priority matters, a larger count can lose texts.
        return id
    part = with_caps(walker, repeat.item, caps, widens, with_minimums, depth)
    cdef int32_t cap = caps.characters if is_one_character(rx, repeat.item) else caps.groups
    cdef Span span
    if caps.character != NOTHING:
        if cap <= repeat.high != INFINITE:
            span = span_of(rx, repeat.item, EPSILON, caps.character, 0)
            repeat.high = INFINITE if span.due == EPSILON else repeat.high
    elif repeat.low > cap and with_minimums:
        if widens:
            return rx.repeat(REPEAT, part, cap, INFINITE)
        id = rx.node(BYTES, rx.bytes.intern(byte_range(NEVER_READ, NEVER_READ)))
        return rx.concat(rx.repeat(REPEAT, part, cap, cap), id)
    elif repeat.low <= cap < repeat.high and repeat.high != INFINITE:
        repeat.high = INFINITE if widens else cap
    return rx.repeat(REPEAT, part, repeat.low, repeat.high)


cdef Disagreement* disagreement_of(Walker walker, RegexId lower, RegexId upper) except NULL:
    cdef Sandwiches known = walker.sandwiches
    cdef int32_t index = known.by_states.get(lower, upper)
    cdef Disagreement made
    if index == UNKNOWN:
        compare_splits(walker, walker.split(ROOT, lower), walker.split(ROOT, upper), &made)
        known.disagreements.push_back(made)
        walker.meter.bytes += made.nodes.size() * sizeof(Unsettled)
        index = known.by_states.put(lower, upper, known.disagreements.size() - 1)
    return &known.disagreements[index]


cdef int compare_splits(Walker walker, Split fewer, Split more, Disagreement* made) except -1:
    cdef Trie trie = walker.trie
    cdef Ids tokens, token_nodes, exit_nodes, nodes
    cdef vector[int64_t] removed
    cdef NodeId node
    cdef TokenId token
    list_differing_tokens(walker.pieces, fewer.piece, more.piece, tokens)
    list_differing_exits(walker, fewer.exits, more.exits, exit_nodes)
    made.agreed = Split(UNKNOWN, UNKNOWN)
    if tokens.size() + exit_nodes.size() > max(trie.by_rank.size() // 64, <size_t>1000):
        return 0
    for token in tokens:
        node = 0
        for byte in trie.spelling(token)[:trie.length(token)]:
            node = trie.child(node, byte)
        token_nodes.push_back(node)
    make_set(token_nodes)
    nodes = token_nodes
    for node in exit_nodes:
        nodes.push_back(node)
        removed.push_back(pack(node, NOTHING))
    cdef Memo listed = new_scratch()
    cdef size_t done = 0
    while done < nodes.size():
        node = nodes[done]
        done += 1
        if node and listed.add(node, 0):
            nodes.push_back(trie.parent[node])
    make_set(nodes)
    for node in nodes:
        made.nodes.push_back(Unsettled(
            node,
            lower_bound(nodes.begin(), nodes.end(), trie.parent[node]) - nodes.begin(),
            binary_search(token_nodes.begin(), token_nodes.end(), node),
            binary_search(exit_nodes.begin(), exit_nodes.end(), node),
        ))
    made.agreed.exits = patch_exits(walker, more.exits, removed)
    made.agreed.piece = walker.pieces.without(more.piece, tokens)
    return 0


cdef int list_differing_tokens(Pieces pieces, PieceId one, PieceId other, Ids& tokens) except -1:
    cdef Ids first, second
    cdef int32_t i
    if one != other:
        first.resize(pieces.mask_words)
        second.resize(pieces.mask_words)
        pieces.paint_leaves(one, first.data())
        pieces.paint_leaves(other, second.data())
        for i in range(pieces.mask_words):
            list_word(first[i] ^ second[i], i, tokens)
    return 0


cdef int list_differing_exits(Walker walker, ListId one, ListId other, Ids& nodes) except -1:
    """The set of nodes below which the two sets of frontiers do not have the same edges."""
    if one == other:
        return 0
    cdef vector[int64_t] edges  # Each with its guard.
    cdef ListId[2] both = [walker.frontiers.merged(one), walker.frontiers.merged(other)]
    cdef ListId exits
    cdef FrontierId id
    cdef Edge edge
    cdef size_t i = 0
    for exits in both[:0 if both[0] == both[1] else 2]:
        for id in walker.rx.lists.at(exits).items[:walker.rx.lists.at(exits).count]:
            for edge in walker.frontiers.at(id).edges[:walker.frontiers.size(id)]:
                edges.push_back(pack(edge, walker.frontiers.at(id).guard))
    spend(edges.size())
    sort(edges.begin(), edges.end())
    while i < edges.size():
        if i + 1 < edges.size() and edges[i] == edges[i + 1]:
            i += 1
        else:
            nodes.push_back(walker.trie.parent[edge_node(high_of(edges[i]))])
        i += 1
    return make_set(nodes)


cdef Split settle(Walker walker, RegexId state, Disagreement* differing) except *:
    """Walks `state` along the paths of a disagreement, and adds what it finds to the rest."""
    cdef Regexes rx = walker.rx
    cdef Trie trie = walker.trie
    cdef Ids states, tokens, exits
    cdef Unsettled at
    cdef int32_t rank
    cdef size_t i
    spend(differing.nodes.size() // 4)
    states.resize(differing.nodes.size(), state)
    walker.frontiers.start()
    for i in range(1, differing.nodes.size()):
        at = differing.nodes[i]
        state = states[i] = derivative(rx, states[at.parent], trie.label[at.node])
        if at.for_tokens and is_alive(rx, state, CAN_END):
            for rank in range(trie.nodes[at.node].start, trie.own_end(at.node)):
                tokens.push_back(trie.by_rank[rank])
        if at.for_exits and rx.at(state).guard != NOTHING:
            walker.frontiers.gather_children(at.node, rx.at(state).guard)
    extend(exits, rx.lists.at(walker.frontiers.finish()))
    extend(exits, rx.lists.at(differing.agreed.exits))
    tokens = two_ids(walker.pieces.of_tokens(tokens), differing.agreed.piece)
    return Split(walker.pieces.join(tokens), rx.lists.intern_set(exits))
