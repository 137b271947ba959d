# The derivative of a regex by a byte: what is left to match after that byte.
#
# Lookaround needs two additions to Brzozowski's rules. Where the front of a concatenation ends
# under a guard, the guard's own derivative stays in front of the rest. And since a lookbehind
# follows all the text, the parts that are not yet reached are *shifted* over the byte.

from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector


cdef inline RegexId derivative(Regexes rx, RegexId id, int byte) except -1:
    cdef Regex* regex = rx.at(id)
    if not rx.bytes.has(regex.first, byte):
        return NOTHING
    if regex.kind == BYTES or regex.kind == ANYTHING:
        return EPSILON if regex.kind == BYTES else ANYTHING
    if regex.kind == CONCAT and rx.at(regex.of.concat.head).kind == BYTES:
        return shift(rx, regex.of.concat.tail, byte)
    byte = previous_byte(rx.bytes.at(regex.cuts), byte)
    cdef RegexId known = rx.derivatives.get(id, byte)
    return known if known != UNKNOWN else rx.derivatives.put(id, byte, derive(rx, id, byte))


cdef RegexId derive(Regexes rx, RegexId id, int byte) except -1:
    cdef Regex* regex = rx.at(id)
    cdef int32_t kind = regex.kind
    cdef RegexId item, rest
    cdef Ids items
    spend(4)
    if kind == CONCAT:
        return derive_concat(rx, id, byte)
    if kind == FIRST:
        return derive_first_match(rx, rx.parts(id), byte)
    if kind == MULTIPLE:
        return derive_multiple(rx, regex.of.multiple, byte)
    if kind == EXCERPT:
        return derive_excerpt(rx, regex.of.excerpt, byte)
    if kind == UNION or kind == PREFER or kind == BOTH:
        spend(rx.parts(id).count)
        for item in rx.parts(id).items[:rx.parts(id).count]:
            rest = derivative(rx, item, byte)
            if rest != NOTHING:
                items.push_back(rest)
            elif kind == BOTH:
                return NOTHING
        return rx.intersection(items) if kind == BOTH else rx.union_of(items)
    rest = derivative(rx, regex.of.item, byte)
    if kind == REPEAT or kind == LAZY_REPEAT:
        return derive_repeat(rx, regex, rest, byte)
    if kind == NOT:
        return rx.negate(rest)
    if kind == EXCEPT_GUARDS:
        return rx.except_guards(rest, regex.of.excepting.guards)
    if kind == LIMITED:
        return rx.node(LIMITED, rest, regex.of.limited.tokens, True)
    return rx.wrap(kind, rest)


cdef RegexId derive_concat(Regexes rx, RegexId id, int byte) except -1:
    cdef Guard guard = ANYTHING
    cdef RegexId result = NOTHING, head, tail, rest
    while guard != NOTHING:
        spend(1)
        head, tail = id, EPSILON
        if rx.at(id).kind == CONCAT:
            head, tail = rx.head(id), rx.tail(id)
        rest = derivative(rx, head, byte)
        if rest != NOTHING:
            rest = rx.concat(rx.ahead(guard), rx.concat(rest, shift(rx, tail, byte)))
            result = rx.either(result, rest)
        if tail == EPSILON:
            break
        guard, id = rx.both(guard, derivative(rx, rx.at(head).guard, byte)), tail
    return result


cdef RegexId derive_repeat(Regexes rx, Regex* loop, RegexId item_rest, int byte) except -1:
    cdef RegexId counted = NOTHING, free = NOTHING
    cdef int32_t low = loop.of.repeat.low
    # Where the item can be empty, empty items make up the count.
    cdef Guard empty = derivative(rx, rx.at(loop.of.item).guard, byte) if low > 1 else NOTHING
    if empty != ANYTHING:
        counted = rx.concat(item_rest, shift(rx, rx.repeat_rest(loop, low), byte))
    if empty != NOTHING:
        free = rx.concat(item_rest, shift(rx, rx.repeat_rest(loop, 0), byte))
    return rx.either(counted, rx.concat(rx.ahead(empty), free))


cdef RegexId derive_multiple(Regexes rx, Multiple number, int byte) except -1:
    cdef int digit = byte - c"0"
    if byte == c"." and not number.has_point:
        number.has_point = True
    elif digit < 0 or number.has_point and not number.decimals and digit > 0:
        return NOTHING
    elif number.decimals or not number.has_point:
        number.remainder = (<int64_t>number.remainder * 10 + digit) % number.divisor
        number.decimals -= number.has_point
    return rx.multiple(number)


cdef inline bint is_shifted_by(Regexes rx, RegexId id, int byte) noexcept:
    return rx.at(id).flags & (LOOKS_BEHIND if byte < COUNT_TOKEN else COUNTS_TOKENS)


cdef inline RegexId shift(Regexes rx, RegexId id, int byte) except -1:
    """`id`, not yet reached, once its lookbehinds have seen `byte` go by.

    token_limits.pyx passes two pseudo-bytes, which change the counts of tokens instead.
    """
    if not is_shifted_by(rx, id, byte):
        return id
    cdef RegexId known = rx.shifts.get(id, byte)
    return known if known != UNKNOWN else rx.shifts.put(id, byte, shift_parts(rx, id, byte))


cdef RegexId shift_parts(Regexes rx, RegexId id, int byte) except -1:
    cdef Regex* regex = rx.at(id)
    cdef int32_t kind = regex.kind
    cdef RegexId item
    cdef Ids items
    spend(4)
    if kind == BEHIND:
        return rx.behind(derivative(rx, regex.of.item, byte))
    if kind == CONCAT:
        while rx.at(id).kind == CONCAT and is_shifted_by(rx, id, byte):
            items.push_back(shift(rx, rx.head(id), byte))
            id = rx.tail(id)
        id = shift(rx, id, byte)
        while not items.empty():
            id = rx.concat(items.back(), id)
            items.pop_back()
        return id
    if kind == UNION or kind == PREFER or kind == BOTH or kind == FIRST:
        for item in rx.parts(id).items[:rx.parts(id).count]:
            items.push_back(shift(rx, item, byte))
        if kind == UNION or kind == BOTH:
            return rx.union_of(items) if kind == UNION else rx.intersection(items)
        return rx.prefer(items) if kind == PREFER else first_match_of(rx, items)
    item = shift(rx, regex.of.item, byte)
    if kind == REPEAT or kind == LAZY_REPEAT:
        return rx.repeat(kind, item, regex.of.repeat.low, regex.of.repeat.high)
    if kind == LIMITED and byte >= COUNT_TOKEN:
        return shift_limited(rx, regex.of.limited, item, byte)
    if kind == NOT or kind == AHEAD:
        return rx.negate(item) if kind == NOT else rx.ahead(item)
    return rx.node(kind, item, regex.of.words[1], regex.of.words[2])


cdef Guard by_first_byte(Regexes rx, Guard guard) except -1:
    """The same guard as a choice on its first byte, so that equivalent guards get the same id.

    A name that must not be a keyword ends under a different conjunction for each keyword prefix,
    though each of them only says that no letter follows.
    """
    cdef RegexId known = rx.plain_guards.get(guard, 0)
    if known != UNKNOWN:
        return known
    cdef const ByteSet* cuts = rx.bytes.at(rx.at(guard).cuts)
    cdef vector[int64_t] branches
    cdef RegexId rest
    cdef int byte = next_class(rx, guard, -1), same
    while byte < 256:
        rest = derivative(rx, guard, byte)
        if not is_alive(rx, rest, CAN_MATCH):
            rest = NOTHING
        for same in range(byte, next_byte(cuts, byte + 1)):
            branches.push_back(pack(rest, same))
        byte = next_class(rx, guard, byte)
    rest = rx.either(rx.branch(branches), EPSILON if rx.matches_at_end(guard) else NOTHING)
    return rx.plain_guards.put(guard, 0, rest)
