# Where a backtracking matcher such as `re.match` ends, found without backtracking.
#
# As in RE2, a state lists the *ways* to go on, in the order that the matcher would try them. A way
# either reads at least one byte or is an end. Taking an end is right only if no earlier way ever
# matches, and that condition becomes its guard. Once an end is passed, the later ways are dropped.

from libc.stdint cimport int32_t


cdef inline bint is_end(Regexes rx, RegexId way) noexcept:
    return rx.at(way).shortest == 0


cdef RegexId first_match(Regexes rx, RegexId id) except -1:
    cdef Ids ways
    extend(ways, ways_of(rx, id, 0))
    return first_match_of(rx, ways)


cdef RegexId first_match_of(Regexes rx, Ids& ways) except -1:
    cdef Ids kept
    cdef RegexId way
    cdef Memo seen = new_scratch()
    for way in ways:
        if way != NOTHING and seen.add(way, 0):
            kept.push_back(way)
        if way == EPSILON:
            break
    if kept.size() == 1 and rx.at(kept[0]).flags & BRANCHES:
        return rx.node(FIRST, rx.lists.intern_list(kept))
    return rx.of_list(FIRST, kept)


cdef Guard first_match_guard(Regexes rx, IdList* ways) except -1:
    cdef Ids earlier
    cdef Guard guard = NOTHING
    cdef int32_t last = ways.count
    cdef RegexId way
    while last and not is_end(rx, ways.items[last - 1]):
        last -= 1
    for way in ways.items[:last]:
        if not is_end(rx, way):
            earlier.push_back(rx.starts_with(way))
        else:
            guard = rx.either(guard, rx.without(rx.at(way).guard, rx.union_of(earlier)))
    return guard


cdef Guard cut_short_guard(Regexes rx, RegexId id) except -1:
    """A match may be cut here if it ends here or later."""
    cdef RegexId way
    if rx.at(id).kind == FIRST:
        for way in rx.parts(id).items[:rx.parts(id).count]:
            if is_end(rx, way) and rx.at(way).guard == ANYTHING:
                return ANYTHING
    return rx.concat(id, ANYTHING)


cdef RegexId derive_first_match(Regexes rx, IdList* ways, int byte) except -1:
    cdef Ids later
    cdef Guard guard = ANYTHING
    cdef RegexId way
    spend(ways.count)
    for way in ways.items[:ways.count]:
        if is_end(rx, way):
            guard = rx.without(guard, derivative(rx, rx.at(way).guard, byte))
        else:
            extend(later, ways_of(rx, rx.concat(rx.ahead(guard), derivative(rx, way, byte)), 0))
    return first_match_of(rx, later)


cdef IdList* ways_of(Regexes rx, RegexId id, int depth) except NULL:
    cdef ListId known = rx.ways.get(id, 0)
    cdef RegexId way
    cdef Ids ways, kept
    cdef Memo seen
    if known == UNKNOWN:
        check_nesting(depth)
        list_ways(rx, id, ways, depth + 1)
        spend(4 + ways.size())
        seen = new_scratch()
        for way in ways:
            if way != NOTHING and seen.add(way, 0):
                kept.push_back(way)
        known = rx.ways.put(id, 0, rx.lists.intern_list(kept))
    return rx.lists.at(known)


cdef int list_ways(Regexes rx, RegexId id, Ids& ways, int depth) except -1:
    cdef Regex* regex = rx.at(id)
    cdef RegexId item, rest
    if regex.kind == CONCAT:
        add_ways(rx, rx.head(id), rx.tail(id), rx.tail(id), ways, depth)
    elif regex.kind == PREFER:
        for item in rx.parts(id).items[:rx.parts(id).count]:
            extend(ways, ways_of(rx, item, depth))
    elif regex.kind == REPEAT or regex.kind == LAZY_REPEAT:
        if regex.of.repeat.low == 0 and regex.kind == LAZY_REPEAT:
            ways.push_back(EPSILON)
        # `re` leaves a loop after an item that matched nothing, once the count is met.
        rest = rx.repeat_rest(regex, regex.of.repeat.low)
        add_ways(rx, regex.of.item, rest, rest if regex.of.repeat.low else EPSILON, ways, depth)
        if regex.of.repeat.low == 0:
            ways.push_back(EPSILON)
    elif regex.shortest == 0 and regex.longest > 0:
        ways.push_back(rx.without(id, EPSILON))
        ways.push_back(rx.both(id, EPSILON))
    else:
        ways.push_back(id)
    return 0


cdef int add_ways(
    Regexes rx, RegexId head, RegexId after_text, RegexId after_nothing, Ids& ways, int depth
) except -1:
    cdef IdList* fronts = ways_of(rx, head, depth)
    cdef IdList* backs
    cdef RegexId front, back
    for front in fronts.items[:fronts.count]:
        if is_end(rx, front):
            backs = ways_of(rx, after_nothing, depth)
            for back in backs.items[:backs.count]:
                ways.push_back(rx.concat(front, back))
        else:
            ways.push_back(rx.concat(front, after_text))
    return 0
