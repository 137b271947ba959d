# Counters anywhere in a state, such as the number of words in `(\S+\s+){0,49}\S+`.
#
# Each count is a new state, though no token holds enough words to tell most counts apart. Lowering
# every maximum to a small cap can only lose texts, and removing them can only add texts. So if the
# two states that this gives have the same split, the state between them has it too. Both are the
# same for every count, so all the counts above the cap share two walks.

from libc.stdint cimport int32_t
from libc.string cimport memcmp

cdef enum:
    LEAST_CAP = 4
    CAP_FACTOR = 4


cdef Split split_by_sandwich(Walker walker, RegexId state) except *:
    """From ROOT; UNKNOWN if some token can tell the counts of `state` from larger ones."""
    cdef int32_t cap = LEAST_CAP
    cdef RegexId lower, upper
    while cap <= CAP_FACTOR * walker.trie.longest:
        lower = with_caps(walker, state, cap, False, 0)
        if lower == state:
            break
        upper = with_caps(walker, state, cap, True, 0)
        if lower != NOTHING and have_same_split(walker, lower, upper):
            return walker.split(ROOT, upper)
        cap *= CAP_FACTOR
    return Split(UNKNOWN, UNKNOWN)


cdef RegexId with_caps(Walker walker, RegexId id, int32_t cap, bint widens, int depth) except -1:
    """`id` with each maximum above `cap` removed if `widens`, and otherwise lowered to it."""
    cdef Regexes rx = walker.rx
    cdef Regex* regex = rx.at(id)
    cdef Repeat repeat = regex.of.repeat
    cdef RegexId part
    cdef Ids parts
    if not regex.flags & COUNTED or depth > MAX_NESTING:
        return id
    spend(4)
    depth += 1
    if regex.kind == CONCAT:
        part = with_caps(walker, rx.tail(id), cap, widens, depth)
        return rx.concat(with_caps(walker, rx.head(id), cap, widens, depth), part)
    if regex.kind == UNION or regex.kind == BOTH:
        for part in rx.parts(id).items[:rx.parts(id).count]:
            parts.push_back(with_caps(walker, part, cap, widens, depth))
        return rx.union_of(parts) if regex.kind == UNION else rx.intersection(parts)
    if regex.kind == NOT:
        return rx.negate(with_caps(walker, regex.of.item, cap, not widens, depth))
    if regex.kind == FULL:
        return rx.wrap(FULL, with_caps(walker, regex.of.item, cap, widens, depth))
    if regex.kind != REPEAT:  # Where priority matters, a larger count can lose texts.
        return id
    part = with_caps(walker, repeat.item, cap, widens, depth)
    if is_one_character(rx, repeat.item):  # Some tokens have very many characters.
        cap = 2 * walker.trie.longest
    if repeat.low <= cap < repeat.high and repeat.high != INFINITE:
        repeat.high = INFINITE if widens else cap
    return rx.repeat(REPEAT, part, repeat.low, repeat.high)


cdef bint have_same_split(Walker walker, RegexId lower, RegexId upper) except -1:
    cdef int32_t known = walker.same_splits.get(lower, upper)
    if known != UNKNOWN:
        return known
    cdef Split fewer = walker.split(ROOT, lower), more = walker.split(ROOT, upper)
    cdef Ids first, second
    cdef bint is_same = fewer.exits == more.exits or (
        walker.frontiers.merged(fewer.exits) == walker.frontiers.merged(more.exits)
    )
    if is_same and fewer.piece != more.piece:
        first.resize(walker.pieces.mask_words)
        second.resize(walker.pieces.mask_words)
        walker.pieces.paint_leaves(fewer.piece, first.data())
        walker.pieces.paint_leaves(more.piece, second.data())
        is_same = memcmp(first.data(), second.data(), 4 * first.size()) == 0
    return walker.same_splits.put(lower, upper, is_same)
