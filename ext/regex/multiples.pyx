# How soon some digits can make a multiple that the rest of a number's pattern allows, if at all.
#
# A search of the automaton would visit up to one state per remainder. But for each count of
# further digits, arithmetic gives the few endings that make a multiple, and those can be tried.

from libc.stdint cimport int32_t, int64_t

cdef enum:
    MAX_ENDINGS = 8  # With more to try, the search takes a digit and asks again.
    MAX_NUMBER_LENGTH = 400


cdef int describe_multiples(Regexes rx, Regex* made) except -1:
    """For an intersection with a MULTIPLE, find its least length, and whether it can match."""
    cdef Multiple number = Multiple(0, 0, 0, False)
    cdef Ids others, spellings, level, later
    cdef int32_t whole_digits, byte, least = INFINITE, length
    cdef RegexId part, pattern
    cdef int64_t scale, ending
    cdef bint can_stop
    for part in rx.lists.at(made.of.parts).items[:rx.lists.at(made.of.parts).count]:
        if rx.at(part).kind == MULTIPLE and not number.divisor:
            number = rx.at(part).of.multiple
        else:
            others.push_back(part)
            if rx.at(part).kind != NOT and rx.at(part).kind != MULTIPLE:
                spellings.push_back(part)  # Other divisors would bring a state for each remainder.
    if not number.divisor or made.longest > MAX_NUMBER_LENGTH:
        return 0
    pattern = rx.intersection(others)
    level.push_back(rx.intersection(spellings))  # Where they are after `whole_digits` more digits.
    for whole_digits in range(1 if number.has_point else made.longest + 1):
        if level.empty() or whole_digits >= least:
            break
        can_stop = number.has_point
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
            for _ in range(whole_digits + number.decimals):
                scale, ending = min(10 * scale, <int64_t>1 << 40), 10 * ending % number.divisor
            ending = (number.divisor - ending) % number.divisor
            for _ in range(MAX_ENDINGS):
                if ending < scale and least > whole_digits:
                    length = length_of_ending(rx, pattern, ending, whole_digits, number)
                    least = min(least, length)
                    made.alive[CAN_END] |= ALIVE if length != INFINITE else UNDECIDED
                ending += number.divisor
            if ending < scale:
                least = min(least, whole_digits)
    if least == INFINITE:
        made.alive[CAN_END] = DEAD
    else:
        made.shortest = max(made.shortest, least)
    made.alive[CAN_MATCH] = made.alive[CAN_END]
    return 0


cdef int32_t length_of_ending(
    Regexes rx, RegexId state, int64_t ending, int whole_digits, Multiple number
) except -1:
    """The length in which `state` takes the digits of `ending`, and maybe zeros; or INFINITE."""
    cdef Ids digits  # The last one comes first.
    cdef int32_t length = 0, needed = 0  # Zeros at the end of the decimals may be left out.
    for _ in range(whole_digits + number.decimals):
        digits.push_back(ending % 10)
        needed += needed > 0 or digits.back() > 0 or <int>digits.size() > number.decimals
        ending //= 10
    while state != NOTHING and (needed or not rx.matches_at_end(state)):
        spend(4)
        if length == whole_digits and not number.has_point:
            state = derivative(rx, state, c".")
        else:
            state = derivative(rx, state, c"0" + (0 if digits.empty() else digits.back()))
            digits.resize(max(<int>digits.size() - 1, 0))
            needed = max(needed - 1, 0)
        length += 1
    return INFINITE if state == NOTHING else length
