# Terminals: hash-consed regular expressions over bytes, and their normalising constructors.
#
# A regex is also an automaton state: what is left to match (Owens, Reppy and Turon, "Regular-
# expression derivatives re-examined", 2009). Constructors normalise, so that states repeat.
#
# With lookahead, "can it end here?" has no yes-or-no answer. The answer is a *guard*: a regex that
# all the rest of the text must match. ANYTHING means yes and NOTHING means no.

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t
from libc.string cimport memset
from libcpp.algorithm cimport binary_search, sort
from libcpp.vector cimport vector

cdef enum:  # Kinds. Only one regex has each of the first three, and its id is that number too.
    NOTHING
    EPSILON
    ANYTHING
    BYTES  # One byte of `bytes`.
    CONCAT  # The head, which is never a CONCAT, and then the tail.
    UNION  # Any one of `parts`.
    PREFER  # The same, in order of priority.
    REPEAT
    LAZY_REPEAT
    BOTH  # All of `parts`.
    NOT
    AHEAD  # No text, under the guard `item`.
    BEHIND  # No text, if `item` can end here. Every byte steps it, even before this is reached.
    FULL  # `item`, as if the text ended with it.
    FIRST  # `parts` has the ways to go on, by priority. It ends where backtracking would end.
    CUT_SHORT  # A FIRST `item`, which may also end wherever it would if its match were cut short.
    EXCEPT_GUARDS  # An item that never ends under one of some guards.
    FOLLOW  # An AHEAD at the end of a terminal, whose guard the grammar implies anyway.
    MULTIPLE  # Digits whose value is a multiple of a divisor.
    EXCERPT  # A stretch of a fixed text.
    LIMITED  # An item that lasts a limited number of tokens.

cdef enum:  # Flags. They pass from a part to the whole, unless the kind rules that out.
    INDIRECT = 1  # It may match no text even though it is not NOTHING.
    LOOKS_AHEAD = 2
    LOOKS_BEHIND = 4
    BRANCHES = 8  # Priority may matter.
    WIDE = 16  # It has a loop whose item can start with many different bytes.
    COUNTED = 32  # It has a bounded loop that is wide, or that has a wide one inside.
    OPEN_ENDED = 64  # It can end within such a loop.
    COUNTS_TOKENS = 128  # It has a LIMITED part that has begun.

cdef enum:
    WIDE_BYTES = 24  # Hex digits stay below this; the letters do not.
    MAX_MERGED = 64  # Merging the items of a union compares every pair.

cdef struct Concat:
    RegexId head, tail

cdef struct Repeat:
    RegexId item
    int32_t low, high

cdef struct ExceptGuards:
    RegexId item
    ListId guards

cdef struct Multiple:
    int32_t divisor, remainder
    int16_t decimals  # How many more digits after the point count.
    int16_t has_point

cdef struct Excerpt:
    int32_t first, end  # A range of `excerpt_starts`.
    int32_t depth  # The bytes read so far.

cdef struct Limited:
    RegexId item
    int32_t tokens, has_begun

cdef union Operands:  # The kind says which member is in use.
    ByteSetId bytes
    ListId parts
    RegexId item  # For every kind that wraps one regex, the structs with an item included.
    Concat concat
    Repeat repeat
    ExceptGuards excepting
    Multiple multiple
    Excerpt excerpt
    Limited limited
    int32_t words[3]

cdef struct RegexKey:
    int32_t kind
    Operands of

cdef struct Regex:
    int32_t flags, depth
    Guard guard
    ByteSetId first  # The bytes that it may start with.
    ByteSetId cuts  # Bytes between two neighbouring cuts have the same derivative.
    int32_t shortest, longest  # Bounds on its length, which are exact unless it is INDIRECT.
    int32_t row  # The offset of its transitions in `rows`, or 0 while it has none.
    int16_t steps_taken  # Counted until it earns a row.
    int8_t alive[2]  # For each goal: CAN_END and CAN_MATCH.
    int32_t key_words
    int32_t kind  # From here on, this is a `RegexKey`.
    Operands of


@cython.final
@cython.internal
cdef class Regexes:
    cdef Interner nodes, lists
    cdef ByteSets bytes
    cdef Meter meter
    cdef ByteSetId alphabet  # Bytes that no token holds are left out of every class.
    cdef RegexId continuation  # The regex for any byte inside a UTF-8 character.
    cdef int32_t single_byte[256]
    cdef Memo derivatives, shifts, ways, outlooks, plain_guards, characters, spans, counts
    cdef Ids rows
    cdef Ids excerpt_text, excerpt_reach, excerpt_starts  # Of all excerpts. See excerpts.pyx.
    cdef Ids excerpt_answers  # See `reaches_an_end`.
    cdef bint has_token_limits

    def __cinit__(self, Meter meter, Trie trie):
        self.meter = meter
        cdef Regex layout
        self.nodes = new_interner(meter, &layout, &layout.key_words)
        self.lists = new_lists(meter)
        self.bytes = ByteSets(meter)
        self.derivatives, self.shifts = new_memo(meter), new_memo(meter)
        self.ways, self.outlooks = new_memo(meter), new_memo(meter)
        self.plain_guards, self.characters = new_memo(meter), new_memo(meter)
        self.spans, self.counts = new_memo(meter), new_memo(meter)
        self.rows.resize(256, UNKNOWN)
        self.alphabet = self.bytes.meet(
            self.bytes.intern(trie.alphabet), self.bytes.intern(byte_range(0, 0xF4))
        )
        cdef int i
        for i in range(NOTHING, ANYTHING + 1):
            self.node(i, 0)
        for i in range(256):
            self.single_byte[i] = self.any_of(byte_range(i, i))
        self.continuation = self.any_of(byte_range(0x80, 0xBF))

    cdef inline Regex* at(self, RegexId id) noexcept:
        return <Regex*>self.nodes.record(id)

    cdef inline IdList* parts(self, RegexId id) noexcept:
        return self.lists.at(self.at(id).of.parts)

    cdef inline RegexId item(self, RegexId id) noexcept:
        return self.at(id).of.item

    cdef inline RegexId head(self, RegexId id) noexcept:
        return self.at(id).of.concat.head

    cdef inline RegexId tail(self, RegexId id) noexcept:
        return self.at(id).of.concat.tail

    cdef inline bint always_nullable(self, RegexId id) noexcept:
        return self.at(id).guard == ANYTHING and not self.at(id).flags & LOOKS_BEHIND

    cdef bint matches_at_end(self, RegexId id) noexcept:
        """Whether it can end here if no text follows."""
        id = self.at(id).guard
        while id != NOTHING and id != ANYTHING:
            id = self.at(id).guard
        return id == ANYTHING

    cdef inline RegexId node(self, int kind, int word, int second=0, int third=0) except -1:
        """The regex of a kind, given the words of its operands in order."""
        cdef RegexKey key
        key.kind, key.of.words = kind, [word, second, third]
        return self.intern(key)

    cdef inline RegexId multiple(self, Multiple number) except -1:
        cdef RegexKey key
        key.kind, key.of.multiple = MULTIPLE, number
        return self.intern(key)

    cdef RegexId intern(self, RegexKey key) except -1:
        cdef int32_t kind = key.kind, key_words = sizeof(RegexKey) // sizeof(int32_t)
        cdef RegexId id = self.nodes.find(&key.kind, key_words)
        if id != UNKNOWN:
            return id
        spend(24)
        cdef Regex made
        memset(&made, 0, sizeof(Regex))
        made.key_words, made.kind, made.of = key_words, kind, key.of
        describe_regex(self, &made)
        check_nesting(made.depth)
        if made.guard > ANYTHING and self.at(made.guard).kind == BOTH:
            made.guard = by_first_byte(self, made.guard)
        if not made.flags & LOOKS_BEHIND:
            if made.first == NO_BYTES and kind > ANYTHING and kind != AHEAD and kind != FOLLOW:
                return self.ahead(made.guard)
            if made.guard == NOTHING:
                made.shortest = max(made.shortest, 1)
        id = self.nodes.intern(&key.kind, key_words)
        self.at(id)[0] = made
        return id

    cdef RegexId any_of(self, ByteSet bytes) except -1:
        return self.node(BYTES, self.bytes.meet(self.bytes.intern(bytes), self.alphabet))

    cdef RegexId literal(self, const unsigned char* text, Py_ssize_t length) except -1:
        cdef RegexId rest = EPSILON
        cdef Py_ssize_t i
        for i in range(length - 1, -1, -1):
            rest = self.concat(self.single_byte[text[i]], rest)
        return rest

    cdef RegexId concat(self, RegexId head, RegexId tail) except -1:
        if head == NOTHING or tail == NOTHING:
            return NOTHING
        if head == EPSILON or tail == EPSILON:
            return tail if head == EPSILON else head
        cdef Regex* front = self.at(head)
        cdef Regex* back = self.at(tail)
        if front.kind == CONCAT:
            return self.concat_chain(head, tail)
        if front.kind == AHEAD and tail == ANYTHING:  # This is a guard, on all the rest.
            return front.of.item
        if front.kind == AHEAD and back.kind == CONCAT and self.at(self.head(tail)).kind == AHEAD:
            head = self.ahead(self.both(front.of.item, self.item(self.head(tail))))
            return self.concat(head, self.tail(tail))
        return self.node(CONCAT, head, tail)

    cdef RegexId concat_chain(self, RegexId chain, RegexId tail) except -1:
        cdef Ids links
        while self.at(chain).kind == CONCAT:
            links.push_back(self.head(chain))
            chain = self.tail(chain)
        spend(links.size())
        tail = self.concat(chain, tail)
        while not links.empty():
            tail = self.concat(links.back(), tail)
            links.pop_back()
        return tail

    cdef RegexId repeat(self, int32_t kind, RegexId item, int32_t low, int32_t high) except -1:
        if high == 0 or item == EPSILON or item == NOTHING:
            return NOTHING if item == NOTHING and low > 0 else EPSILON
        return item if low == 1 and high == 1 else self.node(kind, item, low, high)

    cdef inline RegexId repeat_rest(self, Regex* loop, int32_t low) except -1:
        """What is left of `loop` after one item, if `low` items were still due before it."""
        cdef int32_t high = lowered(loop.of.repeat.high, 1)
        return self.repeat(loop.kind, loop.of.item, max(low - 1, 0), high)

    cdef RegexId of_list(self, int32_t kind, Ids& items) except -1:
        if items.size() <= 1:
            return items[0] if items.size() else ANYTHING if kind == BOTH else NOTHING
        spend(items.size())
        return self.node(kind, self.lists.intern_list(items))

    cdef int flatten(self, int32_t kind, Ids& items, RegexId neutral, Ids& flat) except -1:
        cdef RegexId item
        for item in items:
            if self.at(item).kind == kind:
                extend(flat, self.parts(item))
            elif item != neutral:
                flat.push_back(item)
        return 0

    cdef RegexId union_of(self, Ids& items) except -1:
        if items.size() == 1:
            return items[0]
        cdef Ids flat
        cdef ByteSetId bytes = NO_BYTES
        cdef RegexId item
        cdef size_t kept = 0, counted = 0
        self.flatten(UNION, items, NOTHING, flat)
        for item in flat:
            if item == ANYTHING:
                return ANYTHING
            if self.at(item).kind == BYTES:
                bytes = self.bytes.join(bytes, self.at(item).of.bytes)
            else:
                counted += self.at(item).flags & COUNTED != 0
                flat[kept] = item
                kept += 1
        flat.resize(kept)
        if bytes != NO_BYTES:
            flat.push_back(self.node(BYTES, bytes))
        make_set(flat)
        if counted > 1 and flat.size() <= MAX_MERGED:
            self.merge_counts(flat)
        return self.of_list(UNION, flat)

    cdef int merge_counts(self, Ids& items) except -1:
        """Join items that differ only in the counts of their first loop, where those touch."""
        cdef Repeat one, other
        cdef size_t i = 0, j
        cdef RegexId tail
        while i < items.size():
            for j in range(items.size()):
                if i == j or not self.start_with_same_loop(items[i], items[j]):
                    continue
                one = self.at(self.head(items[i])).of.repeat
                other, tail = self.at(self.head(items[j])).of.repeat, self.tail(items[j])
                if one.low <= other.high + 1 and other.low <= one.high + 1:
                    one.low, one.high = min(one.low, other.low), max(one.high, other.high)
                    items[j] = self.concat(self.repeat(REPEAT, one.item, one.low, one.high), tail)
                    items.erase(items.begin() + i)
                    break
            else:
                i += 1
        return make_set(items)

    cdef inline bint start_with_same_loop(self, RegexId first, RegexId second) noexcept:
        if self.at(first).kind != CONCAT or self.at(second).kind != CONCAT:
            return False
        cdef Regex* one = self.at(self.head(first))
        cdef Regex* other = self.at(self.head(second))
        return one.kind == other.kind == REPEAT and one.of.item == other.of.item and (
            self.tail(first) == self.tail(second)
        )

    cdef RegexId either(self, RegexId first, RegexId second) except -1:
        if first == NOTHING or second == NOTHING or first == second:
            return max(first, second)
        cdef Ids items = two_ids(first, second)
        return self.union_of(items)

    cdef RegexId branch(self, vector[int64_t]& branches) except -1:
        """A union by first byte. Each branch is the regex after a byte, packed with that byte."""
        cdef ByteSet bytes = no_bytes()
        cdef Ids ways
        cdef size_t i
        sort(branches.begin(), branches.end())
        for i in range(branches.size()):
            add_byte(&bytes, low_of(branches[i]))
            if i + 1 == branches.size() or high_of(branches[i + 1]) != high_of(branches[i]):
                ways.push_back(self.concat(self.any_of(bytes), high_of(branches[i])))
                bytes = no_bytes()
        return self.union_of(ways)

    cdef RegexId prefer(self, Ids& items) except -1:
        cdef Ids flat
        self.flatten(PREFER, items, NOTHING, flat)
        return self.of_list(PREFER, flat)

    cdef RegexId intersection(self, Ids& items) except -1:
        cdef Ids flat
        cdef RegexId item
        self.flatten(BOTH, items, ANYTHING, flat)
        make_set(flat)
        for item in flat:
            if item == NOTHING or self.at(item).kind == NOT and binary_search(
                flat.begin(), flat.end(), self.item(item)
            ):
                return NOTHING
        return self.of_list(BOTH, flat)

    cdef RegexId both(self, RegexId first, RegexId second) except -1:
        if first == NOTHING or second == NOTHING:
            return NOTHING
        if first == ANYTHING or second == ANYTHING or first == second:
            return second if first == ANYTHING else first
        cdef Ids items = two_ids(first, second)
        return self.intersection(items)

    cdef RegexId negate(self, RegexId id) except -1:
        if id == NOTHING or id == ANYTHING:
            return ANYTHING if id == NOTHING else NOTHING
        return self.item(id) if self.at(id).kind == NOT else self.node(NOT, id)

    cdef inline RegexId without(self, RegexId keep, RegexId drop) except -1:
        return self.both(keep, self.negate(drop))

    cdef RegexId ahead(self, Guard guard) except -1:
        if guard == NOTHING or guard == ANYTHING:
            return EPSILON if guard == ANYTHING else NOTHING
        return self.node(AHEAD, guard)

    cdef RegexId behind(self, RegexId tracker) except -1:
        if tracker == NOTHING or tracker == ANYTHING:
            return self.ahead(tracker)
        return self.node(BEHIND, tracker)

    cdef RegexId followed_by(self, RegexId item, ByteSetId bytes) except -1:
        """`item`, which need not report that it ends before any byte but `bytes`."""
        cdef ByteSet others = self.bytes.at(bytes)[0]
        cdef int i
        for i in range(8):
            others.words[i] = ~others.words[i]
        cdef Guard guard = self.negate(self.concat(self.any_of(others), ANYTHING))
        return item if guard == ANYTHING else self.concat(item, self.node(FOLLOW, guard))

    cdef RegexId wrap(self, int32_t kind, RegexId item) except -1:
        """FULL or CUT_SHORT, which change only a regex that looks around."""
        cdef Regex* regex = self.at(item)
        if not regex.flags & (LOOKS_AHEAD | LOOKS_BEHIND):
            return item
        if kind == FULL and regex.kind == CONCAT and self.at(self.head(item)).kind == AHEAD:
            # A lookahead at the start is an intersection, which has more fast paths.
            item = self.wrap(FULL, self.item(self.head(item)))
            return self.both(item, self.wrap(FULL, regex.of.concat.tail))
        return self.node(kind, item)

    cdef RegexId except_guards(self, RegexId item, ListId guards) except -1:
        return item if guards == NO_IDS else self.node(EXCEPT_GUARDS, item, guards)

    cdef RegexId under_guard(self, Guard guard, RegexId item) except -1:
        """Terminal `item`, begun where the one before ended under `guard`."""
        cdef ListId guards
        if guard == ANYTHING:
            return item
        if self.at(item).kind == EXCEPT_GUARDS:  # What is left of `guard` joins its own guards.
            guards = self.at(item).of.excepting.guards
            return self.except_guards(self.under_guard(guard, self.item(item)), guards)
        return self.concat(self.ahead(guard), item)

    cdef Guard starts_with(self, RegexId id) except -1:
        """The guard that the text goes on with `id`, cut to the part that decides it."""
        cdef Ids items
        cdef RegexId rest = ANYTHING, item
        cdef Regex* regex = self.at(id)
        if id == NOTHING:
            return NOTHING
        if self.always_nullable(id) or id == self.continuation:  # The text is valid UTF-8.
            return ANYTHING
        if regex.kind == UNION or regex.kind == PREFER:
            for item in self.parts(id).items[:self.parts(id).count]:
                items.push_back(self.starts_with(item))
            return self.union_of(items)
        if (regex.kind == REPEAT or regex.kind == LAZY_REPEAT) and regex.of.repeat.low == 1:
            return self.starts_with(regex.of.item)
        if regex.kind != CONCAT:
            return self.concat(id, ANYTHING)
        while self.at(id).kind == CONCAT:
            items.push_back(self.head(id))
            id = self.tail(id)
        items.push_back(id)
        while not items.empty():
            item = items.back()
            items.pop_back()
            rest = self.starts_with(item) if rest == ANYTHING else self.concat(item, rest)
        return rest


cdef inline Ids two_ids(RegexId first, RegexId second) except *:
    cdef Ids ids
    ids.reserve(2)
    ids.push_back(first)
    ids.push_back(second)
    return ids
