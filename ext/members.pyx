# Positions inside an `ir.Members`: entries that each come at most once, between separators.
#
# In the declared order, "which listed entries are used up" is the index of the next one. In the
# other orders it is an interned bit set. That no unlisted key repeats is up to the parser. Here
# they are only counted, so that no separator is offered once their texts have run out.
#
# An object with n optional keys has 2**n such sets, so most texts reach positions that are new.
# Making one must therefore be cheap: the keys that may come next are offered as a trie, a few
# branches at a time, and the position after an entry is made only once its key has been read.

from libc.stdint cimport int32_t, int64_t, uint32_t
from libcpp.algorithm cimport sort
from libcpp.string cimport string
from libcpp.utility cimport pair
from libcpp.vector cimport vector

cdef enum:  # The orders of `ir.Members`.
    DECLARED_ORDER
    REQUIRED_ORDER
    ANY_ORDER

cdef struct Listed:
    int32_t entry
    bint is_required
    bint holds_back  # Whether later entries must wait for this one.

ctypedef pair[string, int32_t] ListedKey  # The literal text that begins an entry, and its index.

cdef struct Collection:
    vector[Listed] listed
    vector[ListedKey] keys  # Sorted. An entry that begins with no literal has an empty key.
    int32_t unlisted  # A list of (entry, how many texts its key has) pairs.
    int32_t separator, low, high, order

cdef struct Progress:  # What is left to write after a NEXT_MEMBER or an opening MEMBERS position.
    int32_t position
    int32_t last_allowed  # No listed entry with a higher index may come next.
    int32_t required_count
    int64_t required_length  # With one separator for each.


cdef inline bint is_used_up(Positions ps, Position* node, int32_t index) noexcept:
    if ps.collections[node.a].order == DECLARED_ORDER:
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
    cdef IdList* unlisted = ps.lists.at(members.unlisted)
    cdef int32_t i, length = 0, entries = 0, spare_length
    cdef int32_t spares = unlisted_left(ps, node, &spare_length)
    cdef int32_t due = max(members.low - node.c, <int32_t>(node.kind == NEXT_MEMBER))
    cdef bint after_entry = node.kind == MEMBERS and node.c > 0
    cdef Ids optional
    spend(members.listed.size() // 8)
    for i in range(<int32_t>members.listed.size()):
        if not is_used_up(ps, node, i):
            ps.absorb(made, members.listed[i].entry)
            if members.listed[i].is_required:
                length = add_lengths(length, ps.at(members.listed[i].entry).shortest)
                entries += 1
            elif entries < due:
                keep_shortest(optional, ps.at(members.listed[i].entry).shortest, due)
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


cdef inline int keep_shortest(Ids& lengths, int32_t length, int32_t wanted) except -1:
    """Nearly always only one length is wanted, and then there is no need to keep the others."""
    if wanted == 1 and not lengths.empty():
        lengths[0] = min(lengths[0], length)
    else:
        lengths.push_back(length)
    return 0


cdef Progress progress_at(Positions ps, int32_t id) noexcept:
    cdef Position* node = ps.at(id)
    cdef Collection* members = &ps.collections[node.a]
    cdef Progress progress = Progress(id, members.listed.size(), 0, 0)
    cdef int32_t i
    for i in range(<int32_t>members.listed.size()):
        if members.listed[i].is_required and not is_used_up(ps, node, i):
            if members.listed[i].holds_back:
                progress.last_allowed = min(progress.last_allowed, i)
            progress.required_count += 1
            progress.required_length += ps.at(members.listed[i].entry).shortest
            progress.required_length += ps.at(members.separator).shortest
    return progress


cdef inline int32_t count_after_entry(Collection* members, Position* node) noexcept:
    """Without a maximum, counting past the minimum would only make states that behave alike."""
    return min(node.c + 1, max(members.low, 1)) if members.high == INFINITE else node.c + 1


cdef int32_t after_listed(Positions ps, Position* node, int32_t index) except -1:
    cdef Collection* members = &ps.collections[node.a]
    cdef int32_t used = index + 1
    cdef Ids bits
    if members.order != DECLARED_ORDER:
        extend(bits, ps.lists.at(node.b))
        bits.resize(members.listed.size() // 32 + 1)
        allow(bits.data(), index)
        used = ps.lists.intern_list(bits)
    return ps.node(MEMBERS, node.a, used, count_after_entry(members, node), node.d)


cdef inline int32_t shortest_through(Positions ps, Progress* progress, int32_t index) except -1:
    """The least length of a listed entry and all that follows it; INFINITE if it cannot be next."""
    cdef Position* node = ps.at(progress.position)
    if index > progress.last_allowed or is_used_up(ps, node, index):
        return INFINITE
    cdef Collection* members = &ps.collections[node.a]
    cdef int32_t own = ps.at(members.listed[index].entry).shortest
    cdef int32_t count = node.c + progress.required_count + (not members.listed[index].is_required)
    cdef int64_t rest = progress.required_length
    if count > members.high:
        return INFINITE
    if count < members.low:
        return add_lengths(own, ps.at(after_listed(ps, node, index)).shortest)
    if members.listed[index].is_required:
        rest -= <int64_t>own + ps.at(members.separator).shortest
    return add_lengths(own, min(rest, <int64_t>INFINITE - 1))


cdef int expand_members(Positions ps, int32_t id, int32_t rest, vector[int64_t]& ways) except -1:
    """Add each way on from a position of this file, as an expression and what follows it."""
    cdef Position* node = ps.at(id)
    cdef Progress progress
    cdef int32_t after
    if node.kind == AFTER_LISTED_KEY:
        after = ps.then(after_listed(ps, ps.at(node.a), node.b), rest)
        id = ps.collections[ps.at(node.a).a].listed[node.b].entry
        ways.push_back(pack(ps.at(id).b, after))
    elif node.kind == IN_LISTED_KEY:
        progress = progress_at(ps, node.a)
        offer_keys(ps, &progress, node.b, node.c, node.d, rest, ways)
    elif node.kind == MEMBERS and node.c > 0:
        after = ps.node(NEXT_MEMBER, node.a, node.b, node.c, node.d)
        ways.push_back(pack(ps.collections[node.a].separator, ps.then(after, rest)))
        if ps.at(ps.collections[node.a].separator).shortest == 0:
            ways.push_back(pack(after, rest))
    else:
        progress = progress_at(ps, id)
        offer_keys(ps, &progress, 0, ps.collections[node.a].keys.size(), 0, rest, ways)
        offer_unlisted(ps, &progress, rest, ways)
    return 0


cdef int offer_keys(
    Positions ps, Progress* progress, int32_t start, int32_t end, size_t depth, int32_t rest,
    vector[int64_t]& ways,
) except -1:
    """Add a way for each branch of the trie of the keys from `start` to `end`, in sorted order.

    Their first `depth` bytes, which they share, have been read.
    """
    cdef Position* node = ps.at(progress.position)
    cdef Collection* members = &ps.collections[node.a]
    cdef ListedKey* keys = members.keys.data()
    cdef int32_t last, shortest, length, other
    spend(members.listed.size() // 8)
    while start < end:
        shortest, last, other = shortest_through(ps, progress, keys[start].second), start, start + 1
        while (
            shortest != INFINITE and other < end and share_byte(keys + start, keys + other, depth)
        ):
            length = shortest_through(ps, progress, keys[other].second)
            if length != INFINITE:
                shortest, last = min(shortest, length), other
            other += 1
        if last > start:
            offer_branch(ps, progress, start, last, depth, shortest, rest, ways)
        elif shortest != INFINITE:
            offer_entry(ps, progress, keys + start, depth, shortest, rest, ways)
        start = other
    return 0


cdef inline bint share_byte(ListedKey* first, ListedKey* second, size_t depth) noexcept:
    """A key's last byte is never shared, so that each entry has a branch of its own."""
    return (
        depth + 1 < min(first.first.size(), second.first.size())
        and first.first[depth] == second.first[depth]
    )


cdef int offer_branch(
    Positions ps, Progress* progress, int32_t start, int32_t last, size_t depth, int32_t shortest,
    int32_t rest, vector[int64_t]& ways,
) except -1:
    cdef ListedKey* keys = ps.collections[ps.at(progress.position).a].keys.data()
    cdef ByteSet first = no_bytes()
    cdef size_t shared = depth
    cdef int32_t i
    while share_byte(keys + start, keys + last, shared):
        shared += 1
    for i in range(start, last + 1):
        add_byte(&first, <unsigned char>keys[i].first[shared])
    cdef const unsigned char* text = <const unsigned char*>keys[start].first.data()
    cdef int32_t branch = ps.node(TERMINAL, ps.rx.literal(text + depth, shared - depth))
    cdef int32_t below = ps.node(IN_LISTED_KEY, progress.position, start, last + 1, shared)
    ps.describe(below, shortest - shared, ps.rx.bytes.intern(first), progress.position)
    ways.push_back(pack(branch, ps.then(below, rest)))
    return 0


cdef int offer_entry(
    Positions ps, Progress* progress, ListedKey* key, size_t depth, int32_t shortest, int32_t rest,
    vector[int64_t]& ways,
) except -1:
    cdef Position* node = ps.at(progress.position)
    cdef int32_t entry = ps.collections[node.a].listed[key.second].entry
    if key.first.empty():
        ways.push_back(pack(entry, ps.then(after_listed(ps, node, key.second), rest)))
        return 0
    cdef int32_t unread = ps.at(ps.at(entry).a).a, value = ps.at(entry).b, after
    for _ in range(depth):
        unread = ps.rx.at(unread).b
    if ps.at(value).shortest == 0:
        after = ps.then(value, after_listed(ps, node, key.second))
    else:
        after = ps.node(AFTER_LISTED_KEY, progress.position, key.second)
        ps.describe(after, shortest - key.first.size(), ps.at(value).first, progress.position)
    ways.push_back(pack(ps.node(TERMINAL, unread), ps.then(after, rest)))
    return 0


cdef int offer_unlisted(
    Positions ps, Progress* progress, int32_t rest, vector[int64_t]& ways
) except -1:
    """Unlisted entries wait for the required ones, so a model cannot put those off for ever."""
    cdef Position* node = ps.at(progress.position)
    cdef Collection* members = &ps.collections[node.a]
    cdef IdList* unlisted = ps.lists.at(members.unlisted)
    cdef int32_t shortest, used = node.b, i
    cdef int32_t spares = unlisted_left(ps, node, &shortest)
    if spares == 0 or progress.required_count and members.order != ANY_ORDER:
        return 0
    if members.order == DECLARED_ORDER:
        for i in range(<int32_t>members.listed.size()):
            if members.listed[i].is_required:
                used = members.listed.size()
    cdef int32_t count = count_after_entry(members, node)
    cdef int32_t after = ps.node(MEMBERS, node.a, used, count, node.d + (spares != INFINITE))
    for i in range(0, unlisted.count, 2):
        ways.push_back(pack(unlisted.items[i], ps.then(after, rest)))
    return 0
