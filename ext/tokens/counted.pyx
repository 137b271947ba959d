# Wide loops with bounds, such as `maxLength` or `[^,]{1,40}`.
#
# Each count is a new state, so a walk for each would mean a walk at every step. Instead the loop
# is walked once without bounds. Its items are characters, so a bound then only compares lengths.

cimport cython
from libc.stdint cimport int32_t, uint8_t
from libcpp.algorithm cimport reverse
from libcpp.vector cimport vector

cdef enum:
    ESCAPE = 0x5C  # The one byte that may begin an item of several characters.
    AMBIGUOUS = -1


@cython.final
@cython.internal
cdef class Counts:
    cdef vector[Ids] up_to  # By number of characters: a bitmap of the tokens with no more.
    cdef Ids escaped  # The tokens that hold ESCAPE.
    cdef Memo by_edge  # By frontier and item: a list of the items before each edge.
    cdef Meter meter

    def __cinit__(self, Meter meter):
        self.meter, self.by_edge = meter, new_memo(meter)

    cdef const int32_t* tokens_up_to(self, Trie trie, size_t words, int32_t count) except NULL:
        cdef vector[Ids] bitmaps
        cdef TokenId token
        cdef int32_t i, characters
        cdef const uint8_t* spelling
        if self.up_to.empty():
            bitmaps.resize(trie.longest + 1, Ids(words))
            self.escaped.clear()
            for token in range(<int32_t>trie.spelling_start.size() - 1):
                spelling, characters = trie.spelling(token), 0
                for i in range(trie.length(token)):
                    characters += spelling[i] & 0xC0 != 0x80
                    if spelling[i] == ESCAPE:
                        self.escaped.push_back(token)
                set_bit(bitmaps[characters].data(), token)
            for i in range(trie.longest):
                paint_over(bitmaps[i + 1].data(), bitmaps[i].data(), words)
            make_set(self.escaped)
            self.meter.bytes += 4 * words * bitmaps.size()
            self.up_to.swap(bitmaps)
        return self.up_to[count].data()


cdef bint is_one_character(Regexes rx, RegexId item) except -1:
    cdef int byte, due
    cdef Regex* rest
    if rx.at(item).flags & INDIRECT or rx.at(item).shortest == 0:
        return False
    byte = next_class(rx, item, -1)
    while byte < 256:
        rest = rx.at(derivative(rx, item, byte))
        due = (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0)
        if not rest.shortest == rest.longest == due and not (
            byte == ESCAPE and next_byte(rx.bytes.at(rx.at(item).cuts), byte + 1) == byte + 1
        ):
            return False
        byte = next_class(rx, item, byte)
    return True


cdef int count_items(Regexes rx, RegexId item, const uint8_t* text, size_t length) except -2:
    """How many items `text` begins."""
    cdef RegexId state = EPSILON
    cdef int32_t count = 0
    cdef size_t i
    for i in range(length):
        if state == EPSILON:
            state, count = item, count + 1
        elif rx.at(state).shortest == 0:
            return AMBIGUOUS
        state = derivative(rx, state, text[i])
    return AMBIGUOUS if state != EPSILON and rx.at(state).shortest == 0 else count


cdef Split split_counted(Walker walker, RegexId state) except *:
    """From ROOT, if `state` starts with such a loop; else UNKNOWN."""
    cdef Regexes rx = walker.rx
    cdef RegexId head = state, tail = EPSILON
    cdef FrontierId frontier
    if rx.at(state).kind == CONCAT:
        head, tail = rx.head(state), rx.tail(state)
    cdef Regex* loop = rx.at(head)
    cdef Regex* rest = rx.at(tail)
    cdef Repeat repeat = loop.of.repeat
    if loop.kind != REPEAT or not loop.flags & WIDE or repeat.low <= 1 and repeat.high == INFINITE:
        return Split(UNKNOWN, UNKNOWN)
    if loop.flags & (LOOKS_AHEAD | LOOKS_BEHIND) or rest.flags & LOOKS_BEHIND:
        return Split(UNKNOWN, UNKNOWN)  # Lookaround can tell counts apart from any distance.
    # No token can tell a bound that lies further off than its length.
    cdef int32_t low = min(repeat.low, walker.trie.longest + 1)
    cdef int32_t high = INFINITE if repeat.high >= walker.trie.longest else repeat.high
    if (low != repeat.low or high != repeat.high) and rx.at(repeat.item).shortest:
        return walker.split(ROOT, rx.concat(rx.repeat(REPEAT, repeat.item, low, high), tail))
    if rest.first != NO_BYTES and (rest.shortest == 0 or rx.bytes.has(rest.first, c"e")):
        return Split(UNKNOWN, UNKNOWN)  # The loop could end at too many edges to list.
    if not is_one_character(rx, repeat.item):
        return Split(UNKNOWN, UNKNOWN)
    if rest.first == NO_BYTES:
        return split_by_count(walker, repeat, tail)
    cdef Split part = walker.split(ROOT, rx.followed_by(head, rest.first))
    cdef Ids starts, pieces, exits
    pieces.push_back(part.piece)
    extend(starts, rx.lists.at(part.exits))
    if low == 0:
        starts.push_back(ROOT)
    for frontier in starts:
        part = walker.split(frontier, tail)
        pieces.push_back(part.piece)
        extend(exits, rx.lists.at(part.exits))
    return Split(walker.pieces.join(pieces), rx.lists.intern_set(exits))


cdef Split split_by_count(Walker walker, Repeat repeat, RegexId end) except *:
    cdef Regexes rx = walker.rx
    cdef Frontiers frontiers = walker.frontiers
    cdef RegexId star = rx.repeat(REPEAT, repeat.item, 0, INFINITE)
    cdef Split unbounded = walker.split(ROOT, rx.concat(star, end))
    cdef PieceId piece = unbounded.piece
    cdef FrontierId id
    cdef int32_t i
    cdef IdList* counts
    if repeat.high != INFINITE:
        piece = tokens_within(walker, piece, repeat.item, repeat.high)
        if piece == UNKNOWN:
            return Split(UNKNOWN, UNKNOWN)
    frontiers.start()
    for id in rx.lists.at(unbounded.exits).items[:rx.lists.at(unbounded.exits).count]:
        counts = items_before_edges(walker, id, repeat.item)
        spend(counts.count // 4)
        for i in range(counts.count):
            if counts.items[i] == AMBIGUOUS:
                return Split(UNKNOWN, UNKNOWN)
            if repeat.low <= counts.items[i] <= repeat.high:
                frontiers.under(frontiers.at(id).guard).push_back(frontiers.at(id).edges[i])
    return Split(piece, frontiers.finish())


cdef PieceId tokens_within(Walker walker, PieceId piece, RegexId item, int32_t most) except -2:
    cdef Trie trie = walker.trie
    cdef int32_t words = walker.pieces.mask_words, count, i
    cdef TokenId token
    cdef const int32_t* shorter = walker.counts.tokens_up_to(trie, words, most)
    cdef int32_t* mask = walker.pieces.draft(piece)
    cdef Ids spared
    for token in walker.counts.escaped:
        if has_bit(mask, token) and not has_bit(shorter, token):
            count = count_items(walker.rx, item, trie.spelling(token), trie.length(token))
            if count == AMBIGUOUS:
                return UNKNOWN
            if count <= most:
                spared.push_back(token)
    for i in range(words):
        mask[i] &= shorter[i]
    for token in spared:
        set_bit(mask, token)
    return walker.pieces.of_draft()


cdef IdList* items_before_edges(Walker walker, FrontierId id, RegexId item) except NULL:
    cdef ListId known = walker.counts.by_edge.get(id, item)
    cdef Edge edge
    cdef NodeId node
    cdef vector[uint8_t] text
    cdef Ids counts
    if known == UNKNOWN:
        for edge in walker.frontiers.at(id).edges[:walker.frontiers.size(id)]:
            text.clear()
            node = walker.trie.parent[edge_node(edge)]
            while node:
                text.push_back(walker.trie.label[node])
                node = walker.trie.parent[node]
            reverse(text.begin(), text.end())
            counts.push_back(count_items(walker.rx, item, text.data(), text.size()))
        known = walker.counts.by_edge.put(id, item, walker.rx.lists.intern_list(counts))
    return walker.rx.lists.at(known)
