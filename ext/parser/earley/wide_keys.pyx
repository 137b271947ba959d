# Steps and summaries inside the listed keys of a wide object.
#
# Every entry leads to new positions, and one token can reach hundreds of keys, so a position for
# each branch of their trie would cost too much. Which tokens fit which keys never changes, though.
# That is listed once, and a summary only asks which of those keys may still come.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy
from libcpp.algorithm cimport sort
from libcpp.bit cimport countr_zero
from libcpp.vector cimport vector

cdef enum:
    REACHES_PER_GROUP = 64
    FEW_GROUPS_OF_REACHES = 4

cdef struct KeyReach:  # The keys from `start` to `end` all have the bytes that lead to `node`.
    NodeId node
    int32_t start, end, depth

cdef struct ReachGroup:  # Most groups keep their piece from one entry to the next.
    vector[KeyReach] reaches  # In the order of their first keys.
    PieceId piece
    Ids offered  # The words of `offered_keys` that the piece was made for.
    int32_t first_word

cdef struct Reaches:
    vector[ReachGroup] groups
    vector[KeyReach] past_ends  # Single keys that end at a node with children.


cdef inline bint is_in_wide_keys(Positions ps, Position* node) noexcept:
    return node.kind == IN_LISTED_KEY and collection_of(ps, ps.at(node.of.in_key.before)).is_indexed


cdef Moves* wide_key_moves(Positions ps, InKey in_key, int byte) except NULL:
    """Only the moves that begin with `byte`."""
    cdef ListedKey* keys = collection_of(ps, ps.at(in_key.before)).keys.data()
    cdef KeyReach reach = KeyReach(0, in_key.start, in_key.end, in_key.depth)
    cdef int32_t start = first_key_from(keys, reach, byte)
    cdef Progress progress = progress_at(ps, in_key.before)
    cdef vector[int64_t] ways
    offer_keys(ps, &progress, start, first_key_from(keys, reach, byte + 1), reach.depth, DONE, ways)
    return <Moves*>ps.lists.at(ps.join_moves(ways))


cdef int compose_wide_keys(Summaries summaries, Exit exit, InKey in_key) except -1:
    cdef Positions ps = summaries.ps
    cdef Walker walker = summaries.walker
    cdef Reaches* reaches = reaches_of(summaries, exit_id(exit), in_key)
    cdef Progress progress = progress_at(ps, in_key.before)
    cdef ListedKey* keys = collection_of(ps, ps.at(in_key.before)).keys.data()
    cdef const int32_t* offered = offered_keys(ps, &progress)
    cdef vector[int64_t] ways
    cdef KeyReach reach
    cdef size_t i
    cdef Exit later
    summaries.has_wide_keys |= reaches.groups.size() > FEW_GROUPS_OF_REACHES
    spend(8 + reaches.groups.size() + reaches.past_ends.size())
    for i in range(reaches.groups.size()):
        summaries.pieces.push_back(piece_of_group(walker, &reaches.groups[i], offered))
    for reach in reaches.past_ends:
        if has_bit(offered, reach.start):
            shortest = shortest_through(ps, &progress, keys[reach.start].second)
            offer_entry(ps, &progress, keys + reach.start, reach.depth - 1, shortest, DONE, ways)
            walker.frontiers.start()
            walker.frontiers.gather_children(reach.node, ANYTHING)
            summaries.between.clear()
            summaries.go_on_from(walker.frontiers.finish(), exit & AFTER_KEY)
            for later in summaries.between:
                summaries.gather(later, low_of(ways.back()), summaries.exits)
    return 0


cdef const int32_t* offered_keys(Positions ps, Progress* progress) except NULL:
    """A bit for each key in sorted order, which is set if the key may come next."""
    cdef Position* node = ps.at(progress.position)
    cdef Collection* members = collection_of(ps, node)
    if members.offered_at == progress.position:
        return members.offered.data()
    cdef IdList* used = ps.lists.at(node.of.members.used)
    cdef int32_t count = node.of.members.count + progress.required_count, index, i
    cdef uint32_t word
    members.offered_at = FAIL
    reset_bits(members.offered, members.used_words)
    if members.low > max(count, 1) or count >= members.high:  # The number of entries matters.
        for i in range(<int32_t>members.keys.size()):
            if shortest_through(ps, progress, members.keys[i].second) != INFINITE:
                set_bit(members.offered.data(), i)
    else:
        for i in range(min(progress.last_allowed // 32 + 1, members.used_words)):
            word = ~used.items[i] if used.count else ~0
            while word:
                index = 32 * i + countr_zero(word)
                word &= word - 1
                if index <= progress.last_allowed and members.ranks[index] != UNKNOWN:
                    set_bit(members.offered.data(), members.ranks[index])
    members.offered_at = progress.position
    return members.offered.data()


cdef PieceId piece_of_group(Walker walker, ReachGroup* group, const int32_t* offered) except -2:
    cdef size_t words = group.offered.size()
    offered += group.first_word
    if group.piece != UNKNOWN and same_words(group.offered.data(), offered, words):
        return group.piece
    cdef vector[int64_t] ranks
    cdef KeyReach reach
    cdef int32_t key = 0  # It moves on to the first offered key of each reach.
    for reach in group.reaches:
        key = max(key, reach.start - 32 * group.first_word)
        while key < reach.end - 32 * group.first_word and not has_bit(offered, key):
            key += 1
        if key < reach.end - 32 * group.first_word:
            ranks.push_back(
                pack(walker.trie.nodes[reach.node].start, walker.trie.own_end(reach.node))
            )
    group.piece = walker.pieces.of_ranks(ranks)
    memcpy(group.offered.data(), offered, 4 * words)
    return group.piece


cdef int group_reaches(
    Trie trie, ListedKey* keys, vector[KeyReach]& found, Reaches* made
) except -1:
    cdef KeyReach reach
    cdef ReachGroup* group = NULL
    cdef int32_t i
    sort(found.begin(), found.end(), reach_precedes)
    for reach in found:
        for i in range(reach.start, reach.end if trie.nodes[reach.node].height else 0):
            if keys[i].first.size() > <size_t>reach.depth:
                break
            made.past_ends.push_back(KeyReach(reach.node, i, i + 1, reach.depth))
        if trie.nodes[reach.node].start == trie.own_end(reach.node):
            continue
        if group == NULL or group.reaches.size() == REACHES_PER_GROUP:
            made.groups.resize(made.groups.size() + 1)
            group = &made.groups.back()
            group.piece, group.first_word = UNKNOWN, reach.start // 32
        group.reaches.push_back(reach)
        i = (reach.end + 31) // 32 - group.first_word
        group.offered.resize(max(group.offered.size(), <size_t>i))
    return 0


cdef Reaches* reaches_of(Summaries summaries, FrontierId frontier, InKey in_key) except NULL:
    cdef Positions ps = summaries.ps
    cdef Trie trie = summaries.walker.trie
    cdef Position* before = ps.at(in_key.before)
    cdef int32_t[4] key = [before.of.members.collection, in_key.start, in_key.end, in_key.depth]
    cdef int32_t range_id = ps.lists.intern(key, 4)
    cdef int32_t known = summaries.reach_indexes.get(frontier, range_id)
    if known != UNKNOWN:
        return &summaries.reaches[known]
    cdef ListedKey* keys = collection_of(ps, before).keys.data()
    cdef Frontiers frontiers = summaries.walker.frontiers
    cdef vector[KeyReach] reaches
    cdef KeyReach reach
    cdef Edge edge
    cdef NodeId child
    cdef size_t done = 0
    for edge in frontiers.at(frontier).edges[:frontiers.size(frontier)]:
        reach = KeyReach(edge_node(edge), in_key.start, in_key.end, in_key.depth)
        narrow_reach(keys, reach, edge_byte(edge), reaches)
    while done < reaches.size():
        reach = reaches[done]
        done += 1
        spend(8)
        for child in range(trie.nodes[reach.node].first_child, trie.children_end(reach.node)):
            reach.node = child
            narrow_reach(keys, reach, trie.label[child], reaches)
    summaries.reaches.resize(summaries.reaches.size() + 1)
    group_reaches(trie, keys, reaches, &summaries.reaches.back())
    summaries.reach_indexes.meter.bytes += sizeof(Reaches) + reaches.size() * sizeof(KeyReach)
    summaries.reach_indexes.put(frontier, range_id, summaries.reaches.size() - 1)
    return &summaries.reaches.back()


cdef bint reach_precedes(const KeyReach& one, const KeyReach& other) noexcept nogil:
    return one.start < other.start


cdef inline int narrow_reach(
    ListedKey* keys, KeyReach reach, int byte, vector[KeyReach]& reaches
) except -1:
    """Add the keys of `reach` that go on with `byte`, if there are any."""
    reach.start = first_key_from(keys, reach, byte)
    reach.end = first_key_from(keys, reach, byte + 1)
    reach.depth += 1
    if reach.start < reach.end:
        reaches.push_back(reach)
    return 0


cdef inline int32_t first_key_from(ListedKey* keys, KeyReach reach, int byte) noexcept:
    cdef int32_t middle
    while reach.start < reach.end:
        middle = (reach.start + reach.end) // 2
        if keys[middle].first.size() <= <size_t>reach.depth or (
            <uint8_t>keys[middle].first[reach.depth] < byte
        ):
            reach.start = middle + 1
        else:
            reach.end = middle
    return reach.start
