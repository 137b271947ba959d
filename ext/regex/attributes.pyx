# What is known of a regex when it is made: its guard, first bytes, byte classes and lengths.

from libc.stdint cimport int32_t, int64_t


cdef int describe_regex(Regexes rx, Regex* made) except -1:
    """Work out a new regex's attributes from those of its parts."""
    cdef int32_t kind = made.kind
    cdef int64_t remainder
    if kind == EPSILON or kind == ANYTHING:
        made.guard = ANYTHING
        if kind == ANYTHING:
            made.first, made.longest = rx.alphabet, INFINITE
            made.cuts = rx.bytes.boundaries(rx.alphabet)
    elif kind == BYTES:
        made.first, made.cuts, made.longest = made.of.bytes, rx.bytes.boundaries(made.of.bytes), 1
    elif kind == CONCAT:
        describe_concat(rx, made)
    elif kind == UNION or kind == PREFER or kind == BOTH or kind == FIRST:
        describe_list(rx, made)
    elif kind == MULTIPLE:
        made.flags, made.longest = INDIRECT, INFINITE
        made.first = rx.bytes.intern(byte_range(c".", c"9"))
        made.cuts = rx.bytes.intern(byte_range(c".", c"9" + 1))
        remainder = made.of.multiple.remainder
        for _ in range(min(made.of.multiple.decimals, 32)):  # More zeros add no useful factor.
            remainder = remainder * 10 % made.of.multiple.divisor
        made.guard = NOTHING if remainder else ANYTHING
    elif kind == EXCERPT:
        describe_excerpt(rx, made)
    elif kind != NOTHING:
        describe_wrapper(rx, made)
    return 0


cdef int describe_concat(Regexes rx, Regex* made) except -1:
    cdef Regex* head = rx.at(made.of.concat.head)
    cdef Regex* tail = rx.at(made.of.concat.tail)
    made.flags, made.depth = head.flags | tail.flags, max(head.depth + 1, tail.depth)
    if tail.shortest and not tail.flags & OPEN_ENDED:
        made.flags &= ~OPEN_ENDED
    made.guard, made.first, made.cuts = rx.both(head.guard, tail.guard), head.first, head.cuts
    made.shortest = add_lengths(head.shortest, tail.shortest)
    made.longest = add_lengths(head.longest, tail.longest)
    if head.shortest == 0:
        made.first = rx.bytes.join(head.first, tail.first)
    if head.shortest == 0 or tail.flags & LOOKS_BEHIND:
        made.cuts = rx.bytes.join(head.cuts, tail.cuts)
    return 0


cdef int describe_list(Regexes rx, Regex* made) except -1:
    cdef IdList* items = rx.lists.at(made.of.parts)
    cdef Regex* part
    cdef RegexId item
    cdef ByteSet first = no_bytes(), cuts = no_bytes()
    if made.kind == BOTH:
        made.guard, made.first, made.longest = ANYTHING, rx.alphabet, INFINITE
    else:
        made.shortest = INFINITE
    for item in items.items[:items.count]:
        part = rx.at(item)
        made.flags |= part.flags
        made.depth = max(made.depth, part.depth + 1)
        add_bytes(&cuts, rx.bytes.at(part.cuts))
        if made.kind == BOTH:
            made.guard = rx.both(made.guard, part.guard)
            made.first = rx.bytes.meet(made.first, part.first)
            made.shortest = max(made.shortest, part.shortest)
            made.longest = min(made.longest, part.longest)
        else:
            made.guard = rx.either(made.guard, part.guard)
            add_bytes(&first, rx.bytes.at(part.first))
            made.shortest = min(made.shortest, part.shortest)
            made.longest = max(made.longest, part.longest)
    made.cuts = rx.bytes.intern(cuts)
    if made.kind != BOTH:
        made.first = rx.bytes.intern(first)
    if made.kind == PREFER:
        made.flags |= BRANCHES
    elif made.kind == BOTH:
        made.flags |= INDIRECT
        describe_multiples(rx, made)
    elif made.kind == FIRST:
        made.flags |= INDIRECT | LOOKS_AHEAD
        made.guard = first_match_guard(rx, items)
    return 0


cdef int describe_wrapper(Regexes rx, Regex* made) except -1:
    cdef Regex* item = rx.at(made.of.item)
    cdef Repeat repeat = made.of.repeat
    cdef int32_t kind = made.kind
    made.flags, made.depth = item.flags | INDIRECT, item.depth + 1
    made.guard, made.first, made.cuts = item.guard, item.first, item.cuts
    made.shortest, made.longest = item.shortest, item.longest
    if kind == REPEAT or kind == LAZY_REPEAT:
        made.flags = item.flags | (BRANCHES if repeat.low != repeat.high else 0)
        made.guard = item.guard if repeat.low else ANYTHING
        made.shortest = times_length(repeat.low, item.shortest)
        made.longest = times_length(repeat.high, item.longest)
        if repeat.high > 1 and rx.bytes.count(item.first) >= WIDE_BYTES:
            made.flags |= WIDE | OPEN_ENDED
        if made.flags & WIDE and (repeat.low > 1 or 1 < repeat.high < INFINITE):
            made.flags |= COUNTED
    elif kind == NOT:
        made.guard, made.first = rx.negate(item.guard), rx.alphabet
        made.cuts = rx.bytes.join(item.cuts, rx.at(ANYTHING).cuts)
        made.shortest, made.longest = 0, INFINITE
    elif kind == AHEAD or kind == BEHIND:
        made.flags = item.flags & (LOOKS_AHEAD | LOOKS_BEHIND) | INDIRECT
        made.flags |= LOOKS_AHEAD if kind == AHEAD else LOOKS_BEHIND
        made.guard = made.of.item if kind == AHEAD else item.guard
        made.first, made.shortest, made.longest = NO_BYTES, 0, 0
    elif kind == FOLLOW:
        made.flags, made.guard = 0, made.of.item
        made.first, made.shortest, made.longest = NO_BYTES, 0, 0
    elif kind == LIMITED:
        made.flags = item.flags | (COUNTS_TOKENS if made.of.limited.has_begun else 0)
    elif kind == FULL:
        made.flags &= ~(LOOKS_AHEAD | LOOKS_BEHIND)
        made.guard = ANYTHING if rx.matches_at_end(made.of.item) else NOTHING
    elif kind == CUT_SHORT:
        if rx.matches_at_end(made.of.item):
            made.guard = cut_short_guard(rx, made.of.item)
    elif set_has(rx.lists.at(made.of.excepting.guards), item.guard):
        made.guard = NOTHING
    return 0
