# Wide loops with bounds, such as `maxLength` or `[^,]{1,40}`.
#
# Each count is a new state, so a walk for each would mean a walk at every step. Instead the loop
# is walked once without bounds. Its items are characters, so a bound then only compares lengths.
# lengths.pyx does that comparison where the loop is intersected with a pattern.

cimport cython
from libc.stdint cimport int32_t, uint8_t
from libcpp.algorithm cimport reverse
from libcpp.vector cimport vector

cdef enum:
    MAX_ESCAPE_BYTES = 12

cdef struct Bounded:  # The texts of `unbounded` that have from `low` to `high` characters.
    RegexId unbounded, character
    int32_t low, high

cdef struct Counted:  # How many characters come before each edge of a frontier.
    int32_t least, most
    const int32_t* by_edge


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
    cdef int32_t known = rx.characters.get(item, 0)
    return known if known != UNKNOWN else rx.characters.put(item, 0, reads_one_character(rx, item))


cdef bint reads_one_character(Regexes rx, RegexId item) except -1:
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
            and has_one_end(rx, derivative(rx, item, byte), MAX_ESCAPE_BYTES)
        ):
            return False
        byte = next_class(rx, item, byte)
    return True


cdef bint has_one_end(Regexes rx, RegexId id, int length) except -1:
    """Whether each text of `id` has at most `length` bytes, and none begins another."""
    cdef int byte = next_class(rx, id, -1)
    if rx.at(id).shortest == 0 or rx.at(id).longest > length:
        return id == EPSILON or id == NOTHING
    while byte < 256:
        spend(1)
        if not has_one_end(rx, derivative(rx, id, byte), length - 1):
            return False
        byte = next_class(rx, id, byte)
    return True


cdef int count_items(
    Regexes rx, RegexId item, const uint8_t* text, size_t length, RegexId* due=NULL
) except -1:
    """How many items `text` begins. `due` is set to what is left of the last one."""
    cdef RegexId state = EPSILON
    cdef int32_t count = 0
    cdef size_t i
    for i in range(length):
        if state == EPSILON:
            state, count = item, count + 1
        state = step(rx, state, text[i])
    if due:
        due[0] = state
    return count


cdef Bounded as_bounded(Regexes rx, RegexId id) except *:
    """Its `character` is NOTHING unless `id` is a bounded run of characters, or is within one."""
    cdef Bounded bounded = Bounded(NOTHING, NOTHING, 0, INFINITE)
    cdef Ids parts
    cdef Repeat run
    cdef size_t i
    if rx.at(id).kind == BOTH:
        extend(parts, rx.parts(id))
    else:
        parts.push_back(id)
    for i in range(parts.size()):
        run = rx.at(parts[i]).of.repeat
        if rx.at(parts[i]).kind != REPEAT or run.low <= 1 and run.high == INFINITE:
            continue
        if is_one_character(rx, run.item) and count_alike(rx, run.item, bounded.character):
            bounded.character = bounded.character or run.item
            bounded.low, bounded.high = max(bounded.low, run.low), min(bounded.high, run.high)
            parts[i] = rx.repeat(REPEAT, run.item, 0, INFINITE)
    bounded.unbounded = rx.intersection(parts)
    return bounded


cdef bint count_alike(Regexes rx, RegexId character, RegexId other) except -1:
    """Whether two kinds of character agree on where each escape ends."""
    cdef RegexId escape = derivative(rx, character, ESCAPE), rival = derivative(rx, other, ESCAPE)
    return not (
        is_alive(rx, rx.without(escape, rival), CAN_MATCH)
        and is_alive(rx, rx.without(rival, escape), CAN_MATCH)
    )


cdef Split split_counted(Walker walker, RegexId state) except *:
    """From ROOT, if `state` starts with such a loop; otherwise UNKNOWN."""
    cdef Regexes rx = walker.rx
    cdef RegexId head = state, tail = EPSILON
    cdef FrontierId frontier
    if rx.at(state).kind == CONCAT:
        head, tail = rx.head(state), rx.tail(state)
    cdef Regex* loop = rx.at(head)
    cdef Regex* rest = rx.at(tail)
    cdef Repeat repeat = loop.of.repeat
    if not loop.flags & COUNTED:
        return Split(UNKNOWN, UNKNOWN)
    if loop.flags & (LOOKS_AHEAD | LOOKS_BEHIND) or rest.flags & LOOKS_BEHIND:
        return Split(UNKNOWN, UNKNOWN)  # Lookaround can tell counts apart from any distance.
    if loop.kind == REPEAT and repeat.low > walker.trie.longest + 1 and rx.at(repeat.item).shortest:
        head = rx.repeat(REPEAT, repeat.item, walker.trie.longest + 1, INFINITE)
        return walker.split(ROOT, rx.concat(head, tail))  # No token reaches the minimum.
    if rest.first != NO_BYTES and (rest.shortest == 0 or rx.bytes.has(rest.first, c"e")):
        return Split(UNKNOWN, UNKNOWN)  # The loop could end at too many edges to list.
    cdef Bounded bounded = as_bounded(rx, head)
    if bounded.character == NOTHING:
        return Split(UNKNOWN, UNKNOWN)
    if rest.first == NO_BYTES:
        return split_by_count(walker, bounded, tail)
    cdef Split part = walker.split(ROOT, rx.followed_by(head, rest.first))
    cdef Ids starts, pieces, exits
    pieces.push_back(part.piece)
    extend(starts, rx.lists.at(part.exits))
    if rx.always_nullable(head):
        starts.push_back(ROOT)
    for frontier in starts:
        part = walker.split(frontier, tail)
        pieces.push_back(part.piece)
        extend(exits, rx.lists.at(part.exits))
    return Split(walker.pieces.join(pieces), rx.lists.intern_set(exits))


cdef Split split_by_count(Walker walker, Bounded bounded, RegexId end) except *:
    cdef Regexes rx = walker.rx
    cdef Frontiers frontiers = walker.frontiers
    cdef Split unbounded = walker.split(ROOT, rx.concat(bounded.unbounded, end))
    cdef PieceId piece = unbounded.piece
    cdef IdList* exits = rx.lists.at(unbounded.exits)
    cdef FrontierId id
    cdef Counted counted
    cdef int32_t i, count, least = INFINITE, most = 0
    if rx.at(bounded.unbounded).kind == BOTH:
        piece = tokens_within_pattern(walker, piece, bounded)
    elif bounded.high < walker.trie.longest:
        piece = tokens_within(walker, piece, bounded.character, bounded.high)
    for id in exits.items[:exits.count]:
        counted = items_before_edges(walker, id, bounded.character)
        least, most = min(least, counted.least), max(most, counted.most)
    if piece == UNKNOWN:
        return Split(UNKNOWN, UNKNOWN)
    if bounded.low <= least and most <= bounded.high:
        return Split(piece, unbounded.exits)
    frontiers.start()
    for id in exits.items[:exits.count if bounded.low <= most else 0]:
        counted = items_before_edges(walker, id, bounded.character)
        spend(frontiers.size(id) // 4)
        for i in range(frontiers.size(id)):
            count = counted.by_edge[i]
            if bounded.low <= count <= bounded.high:
                frontiers.under(frontiers.at(id).guard).push_back(frontiers.at(id).edges[i])
    return Split(piece, frontiers.finish())


cdef PieceId tokens_within_pattern(Walker walker, PieceId piece, Bounded bounded) except -2:
    cdef Pieces pieces = walker.pieces
    cdef Costs* costs = walker.lengths.costs_of(bounded.unbounded, bounded.character)
    if not costs.is_usable or bounded.low > costs.least and (
        walker.lengths.find_slack(costs, bounded.unbounded, bounded.character)
        > min(bounded.high - bounded.low, INFINITE - 1)
    ):
        return UNKNOWN
    if bounded.high >= costs.most:
        return piece
    cdef Ids mask
    cdef int32_t most
    cdef size_t i, words = pieces.mask_words
    mask.resize(words)
    for i in range(costs.groups.size()):
        most = min(bounded.high - costs.groups[i].extra, walker.trie.longest)
        if most >= 0:
            shorter = walker.counts.tokens_up_to(walker.trie, words, most)
            pieces.paint_where(costs.groups[i].piece, shorter, mask.data())
    paint_over(pieces.blank_canvas(), mask.data(), words)
    return pieces.of_draft()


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
            if count <= most:
                spared.push_back(token)
    for i in range(words):
        mask[i] &= shorter[i]
    for token in spared:
        set_bit(mask, token)
    return walker.pieces.of_draft()


cdef Counted items_before_edges(Walker walker, FrontierId id, RegexId item) except *:
    cdef ListId known = walker.counts.by_edge.get(id, item)
    cdef Edge edge
    cdef NodeId node
    cdef vector[uint8_t] text
    cdef Ids counts = two_ids(INFINITE, 0)  # The least and the most, and then one for each edge.
    if known == UNKNOWN:
        for edge in walker.frontiers.at(id).edges[:walker.frontiers.size(id)]:
            spend(1)
            text.clear()
            node = walker.trie.parent[edge_node(edge)]
            while node:
                text.push_back(walker.trie.label[node])
                node = walker.trie.parent[node]
            reverse(text.begin(), text.end())
            counts.push_back(count_items(walker.rx, item, text.data(), text.size()))
            counts[0], counts[1] = min(counts[0], counts.back()), max(counts[1], counts.back())
        known = walker.counts.by_edge.put(id, item, walker.rx.lists.intern_list(counts))
    cdef int32_t* listed = walker.rx.lists.at(known).items
    return Counted(listed[0], listed[1], listed + 2)


cdef size_t bytes_before_tail(Regexes rx, RegexId id, const uint8_t* text, size_t size) except -1:
    """If `id` starts with a counted part, how many bytes surely go to that part alone."""
    cdef Regex* regex = rx.at(id)
    if regex.kind != CONCAT or regex.flags & (LOOKS_AHEAD | LOOKS_BEHIND) or (
        not rx.at(rx.head(id)).flags & COUNTED
    ):
        return 0
    cdef Regex* tail = rx.at(rx.tail(id))
    cdef size_t i
    for i in range(size):
        if rx.bytes.has(tail.first, text[i]) or step(rx, tail.guard, text[i]) != NOTHING:
            return i
    return size


cdef RegexId after_text(Regexes rx, RegexId id, const uint8_t* text, size_t size) except -1:
    """The derivative by several bytes. Only the last count becomes a state, not each on the way."""
    cdef Repeat run = rx.at(id).of.repeat
    cdef RegexId part, due = EPSILON
    cdef uint8_t byte
    cdef Ids parts
    if rx.at(id).kind == BOTH:
        for part in rx.parts(id).items[:rx.parts(id).count]:
            parts.push_back(after_text(rx, part, text, size))
        return rx.intersection(parts)
    if rx.at(id).kind != REPEAT or not is_one_character(rx, run.item):
        for byte in text[:size]:
            id = derivative(rx, id, byte)
        return id
    cdef int32_t count = count_items(rx, run.item, text, size, &due)
    if count > run.high:
        return NOTHING
    id = rx.repeat(REPEAT, run.item, max(run.low - count, 0), lowered(run.high, count))
    return rx.concat(due, id)
