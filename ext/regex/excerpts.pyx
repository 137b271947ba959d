# Any stretch of a fixed text, for quotes.
#
# A state is the set of starts from which the text agrees with the bytes read so far. In a suffix
# array that set is a range. The array is sorted lazily, as in a radix sort: a new state orders its
# own range by the one byte that comes next. So loading takes linear time, and a step never more.

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from cfgdecode import ir

cdef enum:
    NO_WAY_ON = 0xFF  # In place of a byte after which no end can be reached.
    FAR_END = (1 << 22) - 1  # Ends that are farther away count as this far.


cdef inline int32_t excerpt_cell(int32_t distance_to_end, int byte) noexcept:
    return distance_to_end << 8 | byte


cdef RegexId load_excerpt(Regexes rx, bytes text, bytes marks) except -1:
    if len(marks) != len(text) + 1 or rx.excerpt_text.size() + len(marks) >= INFINITE:
        raise ValueError("an excerpt needs one mark before each byte, and one after the last")
    cdef int32_t offset = rx.excerpt_text.size(), first = rx.excerpt_starts.size()
    cdef int32_t size = len(text), distance = FAR_END, byte, i
    cdef uint8_t may_start = ir.Excerpt.START, may_end = ir.Excerpt.END
    cdef bint can_end = False
    rx.excerpt_text.resize(offset + size + 1)
    rx.excerpt_reach.resize(offset + size + 1)  # The distance to the last end within reach.
    for i in range(size, -1, -1):
        can_end = can_end and rx.bytes.has(rx.alphabet, <uint8_t>text[i])
        byte = <uint8_t>text[i] if can_end else NO_WAY_ON
        distance = min(distance + 1, <int32_t>FAR_END) if can_end else FAR_END
        rx.excerpt_reach[offset + i] = rx.excerpt_reach[offset + i + 1] + 1 if can_end else 0
        if can_end and marks[i] & may_start:
            rx.excerpt_starts.push_back(offset + i)
        if marks[i] & may_end:
            can_end, distance = True, 0
        rx.excerpt_text[offset + i] = excerpt_cell(distance, byte)
    rx.meter.bytes += 4 * (2 * size + rx.excerpt_starts.size() - first)
    return rx.node(EXCERPT, first, rx.excerpt_starts.size(), 0)


cdef int describe_excerpt(Regexes rx, Regex* made) except -1:
    """This also sorts the state's range, which the states after it rely on."""
    cdef Excerpt excerpt = made.of.excerpt
    cdef const int32_t* cells = rx.excerpt_text.data() + excerpt.depth
    cdef int32_t* starts = rx.excerpt_starts.data() + excerpt.first
    cdef int32_t count = excerpt.end - excerpt.first, cell, byte, i
    cdef ByteSet first = no_bytes(), cuts = no_bytes()
    cdef bint is_sorted = True
    made.shortest = FAR_END
    for i in range(count):
        cell = cells[starts[i]]
        byte = cell & 0xFF
        is_sorted &= i == 0 or cells[starts[i - 1]] & 0xFF <= byte
        # An excerpt is never empty, so its first byte is due even where another could end.
        made.shortest = min(
            made.shortest, cell >> 8 if excerpt.depth else 1 + (cells[starts[i] + 1] >> 8)
        )
        made.longest = max(made.longest, rx.excerpt_reach[starts[i] + excerpt.depth])
        if byte != NO_WAY_ON:
            add_byte(&first, byte)
            add_byte(&cuts, byte)
            add_byte(&cuts, byte + 1)
    if not is_sorted:
        sort_by_next_byte(starts, count, cells)
    made.guard = ANYTHING if made.shortest == 0 else NOTHING
    made.first, made.cuts = rx.bytes.intern(first), rx.bytes.intern(cuts)
    return 0


cdef int sort_by_next_byte(int32_t* starts, int32_t count, const int32_t* cells) except -1:
    cdef int32_t places[257]
    cdef int32_t start, byte
    cdef Ids ordered
    ordered.resize(count)
    memset(places, 0, sizeof(places))
    for start in starts[:count]:
        places[(cells[start] & 0xFF) + 1] += 1
    for byte in range(256):
        places[byte + 1] += places[byte]
    for start in starts[:count]:
        ordered[places[cells[start] & 0xFF]] = start
        places[cells[start] & 0xFF] += 1
    memcpy(starts, ordered.data(), 4 * count)
    return 0


cdef RegexId derive_excerpt(Regexes rx, Excerpt excerpt, int byte) except -1:
    cdef int32_t first = first_start_from(rx, excerpt, byte)
    cdef int32_t end = first_start_from(rx, excerpt, byte + 1)
    spend((end - first) // 8)
    return rx.node(EXCERPT, first, end, excerpt.depth + 1)


cdef int32_t first_start_from(Regexes rx, Excerpt excerpt, int byte) noexcept:
    """A binary search for the first start whose next byte is at least `byte`."""
    cdef int32_t middle
    while excerpt.first < excerpt.end:
        middle = (excerpt.first + excerpt.end) // 2
        if rx.excerpt_text[rx.excerpt_starts[middle] + excerpt.depth] & 0xFF < byte:
            excerpt.first = middle + 1
        else:
            excerpt.end = middle
    return excerpt.first


cdef int32_t narrowed_excerpt_verdict(Regexes rx, RegexId id) except -1:
    """If `id` opens with an excerpt that other patterns narrow, whether it can match any text.

    A search would make a state for each byte on the way from each start. This runs only the
    other patterns' automaton along the text.
    """
    cdef Ids others, starts
    cdef RegexId item, found = NOTHING
    cdef int32_t start
    if rx.at(id).flags & (LOOKS_AHEAD | LOOKS_BEHIND | COUNTS_TOKENS):
        return UNDECIDED
    if rx.at(id).kind == CONCAT and not rx.at(rx.tail(id)).flags & INDIRECT:
        id = rx.head(id)
    if rx.at(id).kind != BOTH:
        return UNDECIDED
    for item in rx.parts(id).items[:rx.parts(id).count]:
        if found == NOTHING and rx.at(item).kind == EXCERPT:
            found = item
        else:
            others.push_back(item)
    if found == NOTHING:
        return UNDECIDED
    if rx.matches_at_end(id):
        return ALIVE
    item = rx.intersection(others)
    cdef Excerpt excerpt = rx.at(found).of.excerpt
    for start in range(excerpt.first, excerpt.end):  # A copy, as the other patterns may sort them.
        starts.push_back(rx.excerpt_starts[start])
    for start in starts:
        if reaches_an_end(rx, start + excerpt.depth, item):
            return ALIVE
    return DEAD


cdef bint reaches_an_end(Regexes rx, int32_t place, RegexId state) except -1:
    """Whether `state` matches the text from `place` to a later end.

    Each place remembers its last state and answer, so runs from different starts merge.
    """
    cdef Ids path
    cdef bint is_reached = False
    cdef size_t i = rx.excerpt_text.size() - rx.excerpt_answers.size()
    if i:
        rx.meter.bytes += 4 * i
        rx.excerpt_answers.resize(rx.excerpt_text.size(), UNKNOWN)
    cdef int32_t first = place
    while not is_reached and state != NOTHING and rx.excerpt_text[place] & 0xFF != NO_WAY_ON:
        if rx.excerpt_answers[place] >> 1 == state:
            is_reached = rx.excerpt_answers[place] & 1
            break
        path.push_back(state)
        state = step(rx, state, rx.excerpt_text[place] & 0xFF)
        place += 1
        is_reached = rx.excerpt_text[place] >> 8 == 0 and rx.matches_at_end(state)
    for i in range(path.size()):
        rx.excerpt_answers[first + i] = path[i] << 1 | is_reached
    spend(1 + path.size() // 4)
    return is_reached
