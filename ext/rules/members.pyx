# Positions inside an `ir.Members`: entries that each come at most once, between separators.
#
# A position has the set of listed entries that are used up. It is the parser that keeps unlisted
# keys from repeating. Here they are only counted, so that no separator follows the last of them.
#
# A *needed* entry is a required one with an unlisted key. It is kept after the listed entries, and
# one text of its key is held in reserve for it, so that the other entries cannot use them all up.
#
# An object with n optional keys has 2**n such sets, so most texts reach positions that are new.
# Making one must therefore be cheap: the keys that may come next are offered as a trie, a few
# branches at a time, and the position after an entry is made only once its key has been read.
# With many keys, nothing may even look at each of them, so such a collection gets an index.

from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.string cimport string
from libcpp.utility cimport pair
from libcpp.vector cimport vector

cdef enum:  # The orders of `ir.Members`.
    DECLARED_ORDER
    REQUIRED_ORDER
    ANY_ORDER

cdef enum:
    FEW_KEYS = 64  # With more, a collection is *wide*.
    FEW_IN_BRANCH = 8

cdef struct Listed:
    PositionId entry
    bint is_required
    bint holds_back  # Whether later entries must wait for this one.

cdef struct Unlisted:
    PositionId entry
    int32_t key_texts  # How many texts its key has, less those in reserve.
    int32_t tally  # If there is a reserve, the word of `used` that counts these entries; else 0.

ctypedef pair[string, int32_t] ListedKey  # The literal text that begins an entry, and its index.

cdef struct Progress:  # What is left to write after a NEXT_MEMBER or an opening MEMBERS position.
    PositionId position
    int32_t last_allowed  # No listed entry with a higher index may come next.
    int32_t required_count
    int64_t required_length  # With one separator for each.

cdef struct Collection:
    vector[Listed] listed  # Then the needed entries.
    Ids required  # Their indexes.
    vector[ListedKey] keys  # Sorted. An entry that begins with no literal has an empty key.
    vector[Unlisted] unlisted
    PositionId separator
    int32_t low, high, order
    int32_t used_words  # The length of a position's `used`: the bits, and then the tallies.
    Progress last_progress
    # The index. It is made once the grammar is loaded, and only for more than FEW_KEYS.
    bint is_indexed
    Ids optional_by_length
    Ids ranks  # By bit of `used`: the place of the entry's key in `keys`, if it can ever come.
    Ids offered  # What `offered_keys` last found, and for which position.
    PositionId offered_at
    Position any_entry  # Its `first` and `guarded` cover all the listed entries.


cdef inline Collection* collection_of(Positions ps, Position* node) noexcept:
    return &ps.collections[node.of.members.collection]


cdef inline bint is_used_up(Positions ps, Position* node, int32_t index) noexcept:
    cdef IdList* used = ps.lists.at(node.of.members.used)
    return index // 32 < used.count and has_bit(used.items, index)


cdef int32_t unlisted_left(Positions ps, Position* node, int32_t* shortest) noexcept:
    """How many more unlisted entries there can be. `shortest` is set to the least length of one."""
    cdef Unlisted unlisted
    cdef int32_t texts = 0
    shortest[0] = INFINITE
    for unlisted in collection_of(ps, node).unlisted:
        if unlisted.key_texts and ps.at(unlisted.entry).shortest != INFINITE:
            shortest[0] = min(shortest[0], ps.at(unlisted.entry).shortest)
            texts = add_lengths(texts, unlisted.key_texts)
    return lowered(texts, node.of.members.unlisted_count)


cdef int measure_members(Positions ps, Position* node, Position* made) except -1:
    cdef Collection* members = collection_of(ps, node)
    cdef Unlisted unlisted
    cdef int32_t count = node.of.members.count, length = 0, entries = 0, i, spare_length
    cdef int32_t spares = unlisted_left(ps, node, &spare_length)
    cdef int32_t due = max(members.low - count, <int32_t>(node.kind == NEXT_MEMBER))
    cdef bint follows_entry = node.kind == MEMBERS and count > 0
    cdef Ids optional
    spend(members.required.size() // 8)
    for i in members.required:
        if not is_used_up(ps, node, i):
            length = add_lengths(length, ps.at(members.listed[i].entry).shortest)
            entries += 1
    if members.is_indexed:
        made.first, made.guarded = members.any_entry.first, members.any_entry.guarded
        for i in members.optional_by_length:
            if entries + <int32_t>optional.size() >= due:
                break
            if not is_used_up(ps, node, i):
                optional.push_back(ps.at(members.listed[i].entry).shortest)
    else:
        spend(members.listed.size() // 8)
        for i in range(<int32_t>members.listed.size()):
            if not is_used_up(ps, node, i):
                ps.absorb(made, members.listed[i].entry)
                if entries < due and not members.listed[i].is_required:
                    keep_shortest(optional, ps.at(members.listed[i].entry).shortest, due)
    for unlisted in members.unlisted:
        ps.absorb(made, unlisted.entry)
    if entries < due:
        sort(optional.begin(), optional.end())
        for i in optional:
            if entries < due and (i <= spare_length or due - entries > spares):
                length, entries = add_lengths(length, i), entries + 1
        if due - entries > spares:
            length = INFINITE
        length, entries = add_lengths(length, times_length(due - entries, spare_length)), due
    cdef Position* separator = ps.at(members.separator)
    cdef int32_t separators = max(entries - 1 + follows_entry, 0)
    length = add_lengths(length, times_length(separators, separator.shortest))
    made.shortest = length if count + entries <= members.high else INFINITE
    made.guarded |= separator.guarded
    if follows_entry:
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


cdef Progress progress_at(Positions ps, PositionId id) noexcept:
    cdef Position* node = ps.at(id)
    cdef Collection* members = collection_of(ps, node)
    cdef Progress progress = Progress(id, members.listed.size(), 0, 0)
    cdef int32_t i
    if members.last_progress.position == id:  # Each branch of the keys' trie asks again.
        return members.last_progress
    for i in members.required:
        if not is_used_up(ps, node, i):
            if members.listed[i].holds_back:
                progress.last_allowed = min(progress.last_allowed, i)
            progress.required_count += 1
            progress.required_length += ps.at(members.listed[i].entry).shortest
            progress.required_length += ps.at(members.separator).shortest
    members.last_progress = progress
    return progress


cdef int index_if_wide(Positions ps, Collection* members) except -1:
    cdef vector[int64_t] optional
    cdef int64_t entry
    cdef int32_t i
    if members.is_indexed or members.keys.size() <= FEW_KEYS:
        return 0
    members.any_entry.first, members.any_entry.guarded = NO_BYTES, False
    for i in range(<int32_t>members.listed.size()):
        ps.absorb(&members.any_entry, members.listed[i].entry)
        if not members.listed[i].is_required:
            optional.push_back(pack(ps.at(members.listed[i].entry).shortest, i))
    sort(optional.begin(), optional.end())
    for entry in optional:
        members.optional_by_length.push_back(low_of(entry))
    members.ranks.resize(32 * members.used_words, UNKNOWN)
    for i in range(<int32_t>members.keys.size()):
        if ps.at(members.listed[members.keys[i].second].entry).shortest != INFINITE:
            members.ranks[members.keys[i].second] = i
    members.is_indexed, members.offered_at = True, FAIL
    return 0


cdef PositionId after_entry(
    Positions ps, Position* node, int32_t start, int32_t end, bint counts_key=False, int32_t mark=0
) except -1:
    """The position after one more entry, which uses up the listed ones from `start` to `end`.

    A positive `mark` is a tally to add to. A negative one is ~index of a needed entry to use up.
    """
    cdef Collection* members = collection_of(ps, node)
    cdef Members after = node.of.members
    cdef Ids bits
    if start < end or mark:
        extend(bits, ps.lists.at(after.used))
        bits.resize(members.used_words)
        set_bits(bits.data(), start, end)
        if mark > 0:
            bits[mark] += 1
        elif mark < 0:
            set_bits(bits.data(), ~mark, ~mark + 1)
        after.used = ps.lists.intern_list(bits)
    # Without a maximum, counting past the minimum would only make states that behave alike.
    after.count += members.high != INFINITE or after.count < max(members.low, 1)
    return ps.node(
        MEMBERS, after.collection, after.used, after.count, after.unlisted_count + counts_key
    )


cdef inline PositionId after_listed(Positions ps, Position* node, int32_t index) except -1:
    cdef bint passes_others = collection_of(ps, node).order == DECLARED_ORDER
    return after_entry(ps, node, 0 if passes_others else index, index + 1)


cdef inline int32_t shortest_through(Positions ps, Progress* progress, int32_t index) except -1:
    """The least length of a listed entry and all that follows it; INFINITE if it cannot be next."""
    cdef Position* node = ps.at(progress.position)
    if index > progress.last_allowed or is_used_up(ps, node, index):
        return INFINITE
    cdef Collection* members = collection_of(ps, node)
    cdef int32_t own = ps.at(members.listed[index].entry).shortest
    cdef int32_t count = node.of.members.count + progress.required_count
    count += not members.listed[index].is_required
    cdef int64_t rest = progress.required_length
    if count > members.high:
        return INFINITE
    if count < members.low:
        return add_lengths(own, ps.at(after_listed(ps, node, index)).shortest)
    if members.listed[index].is_required:
        rest -= <int64_t>own + ps.at(members.separator).shortest
    return add_lengths(own, min(rest, <int64_t>INFINITE - 1))


cdef int expand_members(
    Positions ps, PositionId id, PositionId rest, vector[int64_t]& ways
) except -1:
    """Add each way to go on from such a position, as an expression and what follows it."""
    cdef Position* node = ps.at(id)
    cdef Progress progress
    cdef InKey in_key = node.of.in_key
    cdef Members members = node.of.members
    cdef PositionId after, separator
    if node.kind == AFTER_LISTED_KEY:
        before, index = ps.at(node.of.after_key.before), node.of.after_key.index
        after = ps.then(after_listed(ps, before, index), rest)
        id = collection_of(ps, before).listed[index].entry
        ways.push_back(pack(ps.at(id).of.then.tail, after))
    elif node.kind == IN_LISTED_KEY:
        progress = progress_at(ps, in_key.before)
        offer_keys(ps, &progress, in_key.start, in_key.end, in_key.depth, rest, ways)
    elif node.kind == MEMBERS and members.count > 0:
        separator = collection_of(ps, node).separator
        after = ps.node(
            NEXT_MEMBER, members.collection, members.used, members.count, members.unlisted_count
        )
        ways.push_back(pack(ps.then(separator, after), rest))
    else:
        index_if_wide(ps, collection_of(ps, node))
        progress = progress_at(ps, id)
        offer_keys(ps, &progress, 0, collection_of(ps, node).keys.size(), 0, rest, ways)
        offer_unlisted(ps, &progress, rest, ways)
    return 0


cdef int offer_keys(
    Positions ps, Progress* progress, int32_t start, int32_t end, size_t depth, PositionId rest,
    vector[int64_t]& ways,
) except -1:
    """Add a way for each branch of the trie of the keys from `start` to `end`, in sorted order.

    Their first `depth` bytes, which they share, have been read.
    """
    cdef Position* node = ps.at(progress.position)
    cdef Collection* members = collection_of(ps, node)
    cdef ListedKey* keys = members.keys.data()
    cdef int32_t last, shortest, length, other
    while start < end:
        other = start + (FEW_IN_BRANCH if members.is_indexed else FEW_KEYS)
        if other < end and end_of_branch(keys, start, other + 1, depth) > other:
            other = end_of_branch(keys, start, end, depth)
            shortest = shortest_in_range(ps, progress, start, other)
            if shortest != INFINITE:
                offer_branch(ps, progress, start, other - 1, depth, shortest, rest, ways)
            start = other
            continue
        spend(2)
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


cdef int32_t end_of_branch(ListedKey* keys, int32_t start, int32_t end, size_t depth) noexcept:
    """The end of the run of keys that share the next byte with the one at `start`."""
    cdef int32_t low = start + 1, middle
    while low < end:
        middle = (low + end) // 2
        if share_byte(keys + start, keys + middle, depth):
            low = middle + 1
        else:
            end = middle
    return low


cdef int32_t shortest_in_range(
    Positions ps, Progress* progress, int32_t start, int32_t end
) except -1:
    """The least `shortest_through` of many keys. They are tried in the order of what they add."""
    cdef Position* node = ps.at(progress.position)
    cdef Collection* members = collection_of(ps, node)
    cdef int32_t[3] key = [node.of.members.collection, start, end]
    cdef int32_t range_id = ps.lists.intern(key, 3), shortest = INFINITE, i
    cdef ListId known = ps.key_orders.get(range_id, 0)
    cdef vector[int64_t] costs
    cdef Listed listed
    cdef Ids order
    if known == UNKNOWN:
        spend(end - start)
        for i in range(start, end):
            listed = members.listed[members.keys[i].second]
            shortest = 0 if listed.is_required else ps.at(listed.entry).shortest
            costs.push_back(pack(shortest, members.keys[i].second))
        sort(costs.begin(), costs.end())
        for i in range(end - start):
            order.push_back(low_of(costs[i]))
        known = ps.key_orders.put(range_id, 0, ps.lists.intern_list(order))
    for i in ps.lists.at(known).items[:end - start]:
        shortest = shortest_through(ps, progress, i)
        if shortest != INFINITE:
            break
    return shortest


cdef int offer_branch(
    Positions ps, Progress* progress, int32_t start, int32_t last, size_t depth, int32_t shortest,
    PositionId rest, vector[int64_t]& ways,
) except -1:
    cdef ListedKey* keys = collection_of(ps, ps.at(progress.position)).keys.data()
    cdef ByteSet first = no_bytes()
    cdef size_t shared = depth
    cdef int32_t i
    while share_byte(keys + start, keys + last, shared):
        shared += 1
    i = start
    while i <= last:
        add_byte(&first, <unsigned char>keys[i].first[shared])
        i = end_of_branch(keys, i, last + 1, shared)
    cdef const unsigned char* text = <const unsigned char*>keys[start].first.data()
    cdef PositionId branch = ps.node(TERMINAL, ps.rx.literal(text + depth, shared - depth))
    cdef PositionId below = ps.node(IN_LISTED_KEY, progress.position, start, last + 1, shared)
    ps.describe(below, shortest - shared, ps.rx.bytes.intern(first), progress.position)
    ways.push_back(pack(branch, ps.then(below, rest)))
    return 0


cdef int offer_entry(
    Positions ps, Progress* progress, ListedKey* key, size_t depth, int32_t shortest,
    PositionId rest, vector[int64_t]& ways,
) except -1:
    cdef Position* node = ps.at(progress.position)
    cdef PositionId entry = collection_of(ps, node).listed[key.second].entry
    if key.first.empty():
        ways.push_back(pack(entry, ps.then(after_listed(ps, node, key.second), rest)))
        return 0
    cdef RegexId unread = ps.at(ps.at(entry).of.then.head).of.regex
    cdef PositionId value = ps.at(entry).of.then.tail, after
    for _ in range(depth):
        unread = ps.rx.tail(unread)
    if ps.at(value).shortest == 0:
        after = ps.then(value, after_listed(ps, node, key.second))
    else:
        after = ps.node(AFTER_LISTED_KEY, progress.position, key.second)
        ps.describe(after, shortest - key.first.size(), ps.at(value).first, progress.position)
    ways.push_back(pack(ps.node(TERMINAL, unread), ps.then(after, rest)))
    return 0


cdef int offer_unlisted(
    Positions ps, Progress* progress, PositionId rest, vector[int64_t]& ways
) except -1:
    """Unlisted entries wait for those that hold others back, so a model cannot put those off."""
    cdef Position* node = ps.at(progress.position)
    cdef Collection* members = collection_of(ps, node)
    cdef IdList* used = ps.lists.at(node.of.members.used)
    cdef Unlisted unlisted
    cdef PositionId after, offered = FAIL
    cdef int32_t first_needed = members.keys.size(), passed = 0, shortest, i
    if progress.last_allowed < first_needed:
        return 0
    if members.order == DECLARED_ORDER and not members.required.empty():
        passed = first_needed if members.required[0] < first_needed else 0
    for i in range(first_needed, <int32_t>members.listed.size()):
        # Equal entries are used up in order, or there would be a position for each subset.
        if not is_used_up(ps, node, i) and members.listed[i].entry != offered:
            offered, after = members.listed[i].entry, after_entry(ps, node, 0, passed, False, ~i)
            ways.push_back(pack(offered, ps.then(after, rest)))
    cdef int32_t spares = unlisted_left(ps, node, &shortest)
    if spares == 0:
        return 0
    for unlisted in members.unlisted:
        i = used.items[unlisted.tally] if unlisted.tally and used.count else 0
        if i < unlisted.key_texts:
            after = after_entry(ps, node, 0, passed, spares != INFINITE, unlisted.tally)
            ways.push_back(pack(unlisted.entry, ps.then(after, rest)))
    return 0
