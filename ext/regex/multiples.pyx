# Whether some digits can still make a multiple that the rest of a number's pattern allows.
#
# A search of the automaton would visit up to one state per remainder. But for each count of
# further digits, arithmetic gives the few endings that make a multiple, and those can be tried.

from libc.stdint cimport int32_t, int64_t

cdef enum:
    MAX_ENDINGS = 8  # With more to try, the search takes a digit and asks again.
    MAX_NUMBER_LENGTH = 400


cdef int32_t decide_multiple(Regexes rx, RegexId id) except -1:
    """UNDECIDED unless `id` is a MULTIPLE intersected with other patterns."""
    cdef Multiple* number = NULL
    cdef Ids others, level, later
    cdef int32_t result = DEAD, whole_digits, decimals, byte
    cdef RegexId part
    cdef int64_t scale, ending
    cdef bint has_point, can_stop
    if rx.at(id).kind != BOTH or rx.at(id).longest > MAX_NUMBER_LENGTH:
        return UNDECIDED
    for part in rx.parts(id).items[:rx.parts(id).count]:
        if rx.at(part).kind == MULTIPLE and number == NULL:
            number = &rx.at(part).of.multiple
        elif rx.at(part).kind != MULTIPLE:
            others.push_back(part)
    if number == NULL:
        return UNDECIDED
    has_point, decimals = number.has_point, number.decimals
    level.push_back(rx.intersection(others))  # Where the others are after `whole_digits` more.
    for whole_digits in range(1 if has_point else rx.at(id).longest + 1):
        can_stop = has_point
        later.clear()
        for part in level:
            spend(16)
            can_stop |= rx.matches_at_end(part) or derivative(rx, part, c".") != NOTHING
            byte = next_class(rx, part, -1)
            while byte <= c"9":
                later.push_back(derivative(rx, part, byte))
                byte = next_class(rx, part, byte)
        make_set(later)
        level.swap(later)
        if can_stop:
            scale, ending = 1, number.remainder
            for _ in range(whole_digits + decimals):
                scale, ending = min(10 * scale, <int64_t>1 << 40), 10 * ending % number.divisor
            ending = (number.divisor - ending) % number.divisor
            for _ in range(MAX_ENDINGS):
                if ending < scale and ends_with(rx, id, ending, whole_digits, decimals, has_point):
                    return ALIVE
                ending += number.divisor
            if ending < scale:
                result = UNDECIDED
        if level.empty():
            break
    return result


cdef bint ends_with(
    Regexes rx, RegexId state, int64_t ending, int whole_digits, int decimals, bint has_point
) except -1:
    """Try the digits of `ending`, with any number of zeros after them."""
    cdef Ids digits
    cdef int taken = 0, digit
    for _ in range(whole_digits + decimals):
        digits.push_back(ending % 10)
        ending //= 10
    while state != NOTHING and not rx.matches_at_end(state):
        spend(4)
        if taken == whole_digits and not has_point:
            state, has_point = derivative(rx, state, c"."), True
        else:
            taken += 1
            digit = digits[digits.size() - taken] if taken <= whole_digits + decimals else 0
            state = derivative(rx, state, c"0" + digit)
    return state != NOTHING
