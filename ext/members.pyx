# Positions inside an `ir.Members`: entries that each come at most once, between separators.
#
# In a fixed order, "which listed entries are used up" is the index of the next one; in any order it
# is an interned bit set. That no unlisted key repeats is up to the parser. Here they are only
# counted, so that no separator is offered once their texts have run out.

from libc.stdint cimport int32_t, int64_t, uint32_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

cdef struct Collection:
    int32_t listed  # A list of (entry, is required) pairs.
    int32_t unlisted  # A list of (entry, how many texts its key has) pairs.
    int32_t separator, low, high
    bint ordered, interleaved


cdef inline bint is_used_up(Positions ps, Position* node, int32_t index) noexcept:
    if ps.collections[node.a].ordered:
        return index < node.b
    cdef IdList* used = ps.lists.at(node.b)
    return index // 32 < used.count and <uint32_t>used.items[index // 32] >> index % 32 & 1


cdef int32_t unlisted_left(Positions ps, Position* node, int32_t* shortest) noexcept:
    cdef IdList* unlisted = ps.lists.at(ps.collections[node.a].unlisted)
    cdef int32_t i, texts = 0
    shortest[0] = INFINITE
    for i in range(0, unlisted.count, 2):
        if ps.at(unlisted.items[i]).shortest != INFINITE:
            shortest[0] = min(shortest[0], ps.at(unlisted.items[i]).shortest)
            texts = add_lengths(texts, unlisted.items[i + 1])
    return texts if texts == INFINITE else texts - node.d


cdef int measure_members(Positions ps, Position* node, Position* made) except -1:
    cdef Collection* members = &ps.collections[node.a]
    cdef IdList* listed = ps.lists.at(members.listed)
    cdef IdList* unlisted = ps.lists.at(members.unlisted)
    cdef int32_t i, length = 0, entries = 0, spare_length
    cdef int32_t spares = unlisted_left(ps, node, &spare_length)
    cdef int32_t due = max(members.low - node.c, <int32_t>(node.kind == NEXT_MEMBER))
    cdef bint after_entry = node.kind == MEMBERS and node.c > 0
    cdef Ids optional
    for i in range(listed.count // 2):
        if not is_used_up(ps, node, i):
            ps.absorb(made, listed.items[2 * i])
            if listed.items[2 * i + 1]:
                length = add_lengths(length, ps.at(listed.items[2 * i]).shortest)
                entries += 1
            elif entries < due:
                optional.push_back(ps.at(listed.items[2 * i]).shortest)
    for i in range(0, unlisted.count, 2):
        ps.absorb(made, unlisted.items[i])
    if entries < due:
        sort(optional.begin(), optional.end())
        for i in optional:
            if entries < due and (i <= spare_length or due - entries > spares):
                length, entries = add_lengths(length, i), entries + 1
        if due - entries > spares:
            length = INFINITE
        length, entries = add_lengths(length, times_length(due - entries, spare_length)), due
    cdef Position* separator = ps.at(members.separator)
    cdef int32_t separators = max(entries - 1 + after_entry, 0)
    length = add_lengths(length, times_length(separators, separator.shortest))
    made.shortest = length if node.c + entries <= members.high else INFINITE
    made.guarded |= separator.guarded
    if after_entry:
        made.first = NO_BYTES if separator.shortest else made.first
        made.first = ps.rx.bytes.join(separator.first, made.first)
    return 0


cdef int expand_members(
    Positions ps, Position* node, int32_t rest, vector[int64_t]& ways
) except -1:
    """Add each way on from `node`, as an expression and what follows it."""
    cdef Collection members = ps.collections[node.a]
    cdef IdList* listed = ps.lists.at(members.listed)
    cdef IdList* unlisted = ps.lists.at(members.unlisted)
    cdef int32_t i, used, after, shortest, count = node.c + 1
    cdef bint skips_required = False
    cdef Ids bits
    if node.kind == MEMBERS and node.c > 0:
        after = ps.node(NEXT_MEMBER, node.a, node.b, node.c, node.d)
        ways.push_back(pack(ps.then(members.separator, after), rest))
        return 0
    if members.high == INFINITE:  # Counting on would only make states that behave alike.
        count = min(count, max(members.low, 1))
    spend(listed.count)
    for i in range(listed.count // 2):
        if is_used_up(ps, node, i) or skips_required:
            continue
        used = i + 1
        if members.ordered:
            skips_required = listed.items[2 * i + 1]
        else:
            bits.clear()
            extend(bits, ps.lists.at(node.b))
            bits.resize(listed.count // 64 + 1)
            bits[i // 32] |= <int32_t>(<uint32_t>1 << i % 32)
            used = ps.lists.intern_list(bits)
        after = ps.node(MEMBERS, node.a, used, count, node.d)
        ways.push_back(pack(listed.items[2 * i], ps.then(after, rest)))
    cdef int32_t spares = unlisted_left(ps, node, &shortest)
    cdef bint ends_listed = members.ordered and not members.interleaved
    if spares > 0 and not (ends_listed and skips_required):
        used = listed.count // 2 if ends_listed else node.b
        after = ps.node(MEMBERS, node.a, used, count, node.d + (spares != INFINITE))
        for i in range(0, unlisted.count, 2):
            ways.push_back(pack(unlisted.items[i], ps.then(after, rest)))
    return 0
