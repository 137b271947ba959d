# The lengths, in characters, that a pattern's texts can have.
#
# Whether a pattern can still end within `minLength` and `maxLength` is a question about those
# lengths alone. Searching the product of pattern and counter would take a state for every count.
# So the lengths are worked out from the pattern's structure, as a range with gaps of a known size.

from libc.stdint cimport int32_t

cdef struct Span:
    RegexId due  # What is left of the last character, or EPSILON; NOTHING if nothing is known.
    int32_t least, most  # Some texts have exactly these lengths.
    int32_t step  # An upper bound on the difference between two neighbouring lengths.
    int32_t worst_need  # No derivative of the pattern has a greater `least`.

cdef struct Measured:  # The texts of `pattern` that have from `low` to `high` characters.
    RegexId pattern
    int32_t low, high
    Span span


cdef Measured as_measured(Regexes rx, RegexId id) except *:
    """Its span is unknown unless `id` is one pattern intersected with a run of characters."""
    cdef Measured found = Measured(NOTHING, 0, 0, Span(NOTHING, 0, 0, 0, 0))
    cdef Regex* run
    cdef int i
    for i in range(2 if rx.at(id).kind == BOTH and rx.parts(id).count == 2 else 0):
        found.pattern, run = rx.parts(id).items[i], rx.at(rx.parts(id).items[1 - i])
        if run.kind == REPEAT and is_one_character(rx, run.of.item):
            found.low, found.high = run.of.repeat.low, run.of.repeat.high
            found.span = span_of(rx, found.pattern, EPSILON, run.of.item, 0)
            if found.span.due == EPSILON:
                return found
    found.span.due = NOTHING
    return found


cdef int32_t verdict_by_lengths(Regexes rx, RegexId id) except -1:
    cdef Measured found = as_measured(rx, id)
    cdef Span span = found.span
    cdef int32_t low = max(found.low, span.least), high = min(found.high, span.most)
    if span.due == NOTHING:
        return UNDECIDED
    if low > high:
        return DEAD
    if low == span.least or high == span.most or high - low + 1 >= span.step:
        return ALIVE
    return UNDECIDED


cdef Span span_of(Regexes rx, RegexId id, RegexId due, RegexId character, int depth) except *:
    """Known only if every text of `id` reads the rest of `due`, and then runs of `character`."""
    cdef Span span = Span(NOTHING, 0, 0, 1, 0)
    if rx.at(id).flags & (INDIRECT | COUNTS_TOKENS) or depth > MAX_NESTING:
        return span
    cdef int32_t[2] context = [due, character]
    cdef ListId context_id = rx.lists.intern(context, 2), known = rx.spans.get(id, context_id)
    if known != UNKNOWN:
        return (<Span*>rx.lists.at(known).items)[0]
    spend(8)
    cdef Regex* regex = rx.at(id)
    cdef RegexId part
    if id == EPSILON:
        span.due = due
    elif regex.kind == UNION and due == EPSILON and is_one_character(rx, id):
        if not is_alive(rx, rx.without(id, character), CAN_MATCH):
            span = Span(EPSILON, 1, 1, 1, 1)
    elif regex.kind == BYTES:
        span = span_of_bytes(rx, regex.of.bytes, due, character)
    elif regex.kind == CONCAT:
        span = span_of(rx, rx.head(id), due, character, depth + 1)
        if span.due != NOTHING:
            span = span_in_turn(span, span_of(rx, rx.tail(id), span.due, character, depth + 1))
    elif regex.kind == UNION:
        span = span_of(rx, rx.parts(id).items[0], due, character, depth + 1)
        for part in rx.parts(id).items[1:rx.parts(id).count]:
            span = span_of_either(span, span_of(rx, part, due, character, depth + 1))
    elif regex.kind == REPEAT and due == EPSILON:
        span = span_of_loop(span_of(rx, regex.of.item, due, character, depth + 1), regex.of.repeat)
    if span.least >= INFINITE - 1 or span.most == INFINITE - 1:  # A sum overflowed.
        span.due = NOTHING
    rx.spans.put(id, context_id, rx.lists.intern_struct(&span, sizeof(Span)))
    return span


cdef Span span_of_bytes(Regexes rx, ByteSetId bytes, RegexId due, RegexId character) except *:
    cdef int32_t begun = due == EPSILON
    cdef RegexId state = character if begun else due
    cdef int byte = next_byte(rx.bytes.at(bytes), 0)
    cdef Span span = Span(derivative(rx, state, byte), begun, begun, 1, begun)
    while byte < 256:
        if derivative(rx, state, byte) != span.due:
            span.due = NOTHING
        byte = next_byte(rx.bytes.at(bytes), byte + 1)
    return span


cdef Span span_in_turn(Span first, Span second) noexcept:
    """The lengths of each part fill the gaps between those of the other."""
    return Span(
        second.due,
        add_lengths(first.least, second.least),
        add_lengths(first.most, second.most),
        min(
            max(first.step, second.step - (first.most - first.least)),
            max(second.step, first.step - (second.most - second.least)),
        ),
        max(add_lengths(first.worst_need, second.least), second.worst_need),
    )


cdef Span span_of_either(Span one, Span other) noexcept:
    cdef int32_t apart = max(one.least, other.least) - min(one.most, other.most)
    return Span(
        one.due if one.due == other.due else <RegexId>NOTHING,
        min(one.least, other.least),
        max(one.most, other.most),
        max(one.step, other.step, apart),
        max(one.worst_need, other.worst_need),
    )


cdef Span span_of_loop(Span item, Repeat loop) noexcept:
    """The lengths of two counts are farthest apart for the lowest counts."""
    cdef int32_t least = times_length(loop.low, item.least)
    cdef int32_t apart = add_lengths(least, item.least) - times_length(loop.low, item.most)
    return Span(
        item.due if item.due == EPSILON else <RegexId>NOTHING,
        least,
        times_length(loop.high, item.most),
        max(item.step, apart) if loop.high > loop.low else item.step,
        add_lengths(item.worst_need, times_length(max(loop.low - 1, 0), item.least)),
    )
