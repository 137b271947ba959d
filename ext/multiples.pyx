# Whether some digits can still make a multiple that the rest of a number's pattern allows.
#
# A search of the automaton would visit up to one state a remainder. But for each count of further
# digits, arithmetic gives the few endings that make a multiple, and those can simply be tried.

from libc.stdint cimport int32_t, int64_t

cdef enum:
    MAX_ENDINGS = 8  # With more to try, the search takes a digit and asks again.
    MAX_NUMBER_LENGTH = 400


cdef int32_t decide_multiple(Regexes rx, int32_t id) except -1:
    """UNDECIDED unless `id` is a MULTIPLE intersected with other patterns."""
    cdef Regex* number = NULL
    cdef Ids others, level, later
    cdef int32_t part, whole_digits, decimals, result = DEAD, byte
    cdef int64_t scale, ending
    cdef bint has_point, can_stop
    if rx.at(id).kind != BOTH or rx.at(id).longest > MAX_NUMBER_LENGTH:
        return UNDECIDED
    for part in rx.parts(id).items[:rx.parts(id).count]:
        if rx.at(part).kind == MULTIPLE and number == NULL:
            number = rx.at(part)
        elif rx.at(part).kind != MULTIPLE:
            others.push_back(part)
    if number == NULL:
        return UNDECIDED
    has_point = number.c < 0
    decimals = -1 - number.c if has_point else number.c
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
            scale, ending = 1, number.b
            for _ in range(whole_digits + decimals):
                scale, ending = min(10 * scale, <int64_t>1 << 40), 10 * ending % number.a
            ending = (number.a - ending) % number.a
            for _ in range(MAX_ENDINGS):
                if ending < scale and ends_with(rx, id, ending, whole_digits, decimals, has_point):
                    return ALIVE
                ending += number.a
            if ending < scale:
                result = UNDECIDED
        if level.empty():
            break
    return result


cdef bint ends_with(
    Regexes rx, int32_t state, int64_t ending, int whole_digits, int decimals, bint has_point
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
