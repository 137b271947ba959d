# Patterns that last a limited number of tokens.
#
# A limit has no effect inside a token. The parser counts down between tokens, by *shifting* each
# lexeme over a pseudo-byte, and takes the counts out before it asks for a mask. So all counts share
# one walk. When a count runs out, the pattern must end in as few bytes as it can.

from libc.stdint cimport int32_t

cdef enum:  # The pseudo-bytes of `shift`.
    COUNT_TOKEN = 256
    DROP_COUNTS


cdef RegexId shift_limited(Regexes rx, Limited limited, RegexId item, int change) except -1:
    if change == DROP_COUNTS:
        return item
    if limited.tokens > 1:
        return rx.node(LIMITED, item, limited.tokens - 1, True)
    if not is_alive(rx, item, CAN_END):
        return NOTHING
    cdef RegexId any_byte = rx.node(BYTES, rx.alphabet), soonest
    cdef int32_t length = rx.at(item).shortest
    while True:
        soonest = rx.both(item, rx.repeat(REPEAT, any_byte, 0, length))
        if is_alive(rx, soonest, CAN_END):
            return soonest
        length += 1


cdef inline RegexId after_one_token(Regexes rx, RegexId lexeme) except -1:
    """If the rest of the terminal does not let the pattern end now, it gets another token."""
    cdef RegexId counted = shift(rx, lexeme, COUNT_TOKEN)
    return counted if is_alive(rx, counted, CAN_END) else lexeme
