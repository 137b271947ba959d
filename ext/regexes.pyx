# Terminals: hash-consed regular expressions over bytes, and their normalising constructors.
#
# A regex is also an automaton state: what is left to match (Owens, Reppy and Turon, "Regular-
# expression derivatives re-examined", 2009). Constructors normalise, so that states repeat.
#
# With lookahead, "can it end here?" has no yes-or-no answer. The answer is a *guard*: a regex that
# all the rest of the text must match. ANYTHING means yes and NOTHING means no.

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport binary_search, sort
from libcpp.vector cimport vector

cdef enum:  # Kinds. The first three have one regex each, whose id is the kind.
    NOTHING
    EPSILON
    ANYTHING
    BYTES  # One byte of set a.
    CONCAT  # a, which is never a CONCAT, then b.
    UNION  # Any one of list a.
    PREFER  # The same, in order of priority.
    REPEAT  # a, from b to c times.
    LAZY_REPEAT
    BOTH  # All of list a.
    NOT
    AHEAD  # No text, under guard a.
    BEHIND  # No text, if a can end here. Each byte read steps a, even before this is reached.
    FULL  # a, as if the text ended with it.
    FIRST  # List a holds the ways on, by priority; ends where a backtracking matcher would.
    CUT_SHORT  # FIRST a, or wherever it would end if its match were cut short.
    EXCEPT_GUARDS  # a, but never ending under a guard of list b.
    FOLLOW  # AHEAD, last in a terminal, with a guard that the grammar implies anyway.
    MULTIPLE  # Digits: divisor a, remainder b, c decimals (after the point: -1 - those left).

cdef enum:  # Flags. They pass from a part to the whole, unless the kind rules that out.
    INDIRECT = 1  # It may be dead without being NOTHING.
    LOOKS_AHEAD = 2
    LOOKS_BEHIND = 4
    BRANCHES = 8  # Priority may matter.
    WIDE = 16  # It has a loop that many tokens fit.
    COUNTED = 32  # It has such a loop with a bound.
    OPEN_ENDED = 64  # It can end within such a loop.

cdef enum:
    WIDE_BYTES = 24  # Hex digits stay below this; the letters do not.

cdef struct Regex:
    int32_t flags, depth
    int32_t guard
    int32_t first  # Bytes it may start with.
    int32_t cuts  # Bytes between two neighbouring cuts have the same derivative.
    int32_t shortest, longest  # Bounds on its length; exact unless INDIRECT.
    int32_t row  # Offset of its transitions; while it has none, minus the steps taken from it.
    int32_t alive[2]  # By goal: CAN_END, CAN_MATCH.
    int32_t key_words
    int32_t kind, a, b, c


@cython.final
@cython.internal
cdef class Regexes:
    cdef Interner nodes, lists
    cdef ByteSets bytes
    cdef Meter meter
    cdef int32_t alphabet  # Bytes that no token holds are left out of every class.
    cdef int32_t continuation  # The regex for any byte inside a UTF-8 character.
    cdef int32_t single_byte[256]
    cdef Memo derivatives, shifts, ways, outlooks, plain_guards
    cdef Ids rows

    def __cinit__(self, Meter meter, Trie trie):
        self.meter = meter
        self.nodes = new_interner(meter, sizeof(Regex) // 4 - 5)
        self.lists = new_lists(meter)
        self.bytes = ByteSets(meter)
        self.derivatives, self.shifts = new_memo(meter), new_memo(meter)
        self.ways, self.outlooks = new_memo(meter), new_memo(meter)
        self.plain_guards = new_memo(meter)
        self.rows.resize(256, UNKNOWN)
        self.alphabet = self.bytes.meet(
            self.bytes.intern(trie.alphabet), self.bytes.intern(byte_range(0, 0xF4))
        )
        cdef int i
        for i in range(NOTHING, ANYTHING + 1):
            self.node(i, 0, 0, 0)
        for i in range(256):
            self.single_byte[i] = self.any_of(byte_range(i, i))
        self.continuation = self.any_of(byte_range(0x80, 0xBF))

    cdef inline Regex* at(self, int32_t id) noexcept:
        return <Regex*>self.nodes.record(id)

    cdef inline IdList* parts(self, int32_t id) noexcept:
        return self.lists.at(self.at(id).a)

    cdef inline bint always_nullable(self, int32_t id) noexcept:
        return self.at(id).guard == ANYTHING and not self.at(id).flags & LOOKS_BEHIND

    cdef bint matches_at_end(self, int32_t id) noexcept:
        """Whether it can end here if no text follows."""
        id = self.at(id).guard
        while id != NOTHING and id != ANYTHING:
            id = self.at(id).guard
        return id == ANYTHING

    cdef int32_t node(self, int32_t kind, int32_t a, int32_t b, int32_t c) except -1:
        cdef Regex made = Regex(
            0, 0, NOTHING, NO_BYTES, NO_BYTES, 0, 0, 0, [0, 0], 4, kind, a, b, c
        )
        cdef int32_t id = self.nodes.find(&made.kind, 4)
        if id != UNKNOWN:
            return id
        spend(24)
        describe_regex(self, &made)
        check_nesting(made.depth)
        if made.guard > ANYTHING and self.at(made.guard).kind == BOTH:
            made.guard = by_first_byte(self, made.guard)
        if not made.flags & LOOKS_BEHIND:
            if made.first == NO_BYTES and kind > ANYTHING and kind != AHEAD and kind != FOLLOW:
                return self.ahead(made.guard)
            if made.guard == NOTHING:
                made.shortest = max(made.shortest, 1)
        id = self.nodes.intern(&made.kind, 4)
        memcpy(self.at(id), &made, sizeof(Regex))
        return id

    cdef int32_t any_of(self, ByteSet bytes) except -1:
        return self.node(BYTES, self.bytes.meet(self.bytes.intern(bytes), self.alphabet), 0, 0)

    cdef int32_t literal(self, const unsigned char* text, Py_ssize_t length) except -1:
        cdef int32_t rest = EPSILON
        cdef Py_ssize_t i
        for i in range(length - 1, -1, -1):
            rest = self.concat(self.single_byte[text[i]], rest)
        return rest

    cdef int32_t concat(self, int32_t head, int32_t tail) except -1:
        if head == NOTHING or tail == NOTHING:
            return NOTHING
        if head == EPSILON or tail == EPSILON:
            return tail if head == EPSILON else head
        cdef Regex* front = self.at(head)
        cdef Regex* back = self.at(tail)
        if front.kind == CONCAT:
            return self.concat_chain(head, tail)
        if front.kind == AHEAD and tail == ANYTHING:  # This is a guard, on all the rest.
            return front.a
        if front.kind == AHEAD and back.kind == CONCAT and self.at(back.a).kind == AHEAD:
            return self.concat(self.ahead(self.both(front.a, self.at(back.a).a)), back.b)
        return self.node(CONCAT, head, tail, 0)

    cdef int32_t concat_chain(self, int32_t chain, int32_t tail) except -1:
        cdef Ids links
        while self.at(chain).kind == CONCAT:
            links.push_back(self.at(chain).a)
            chain = self.at(chain).b
        spend(links.size())
        tail = self.concat(chain, tail)
        while not links.empty():
            tail = self.concat(links.back(), tail)
            links.pop_back()
        return tail

    cdef int32_t repeat(self, int32_t kind, int32_t item, int32_t low, int32_t high) except -1:
        if high == 0 or item == EPSILON or item == NOTHING:
            return NOTHING if item == NOTHING and low > 0 else EPSILON
        return item if low == 1 and high == 1 else self.node(kind, item, low, high)

    cdef inline int32_t repeat_rest(self, Regex* loop, int32_t low) except -1:
        """What is left of `loop` after one item, if `low` items were still due before it."""
        cdef int32_t high = loop.c if loop.c == INFINITE else loop.c - 1
        return self.repeat(loop.kind, loop.a, max(low - 1, 0), high)

    cdef int32_t of_list(self, int32_t kind, Ids& items) except -1:
        if items.size() <= 1:
            return items[0] if items.size() else ANYTHING if kind == BOTH else NOTHING
        spend(items.size())
        return self.node(kind, self.lists.intern_list(items), 0, 0)

    cdef int flatten(self, int32_t kind, Ids& items, int32_t neutral, Ids& flat) except -1:
        cdef int32_t item
        for item in items:
            if self.at(item).kind == kind:
                extend(flat, self.parts(item))
            elif item != neutral:
                flat.push_back(item)
        return 0

    cdef int32_t union_of(self, Ids& items) except -1:
        if items.size() == 1:
            return items[0]
        cdef Ids flat
        cdef int32_t item, bytes = NO_BYTES
        cdef size_t kept = 0
        self.flatten(UNION, items, NOTHING, flat)
        for item in flat:
            if item == ANYTHING:
                return ANYTHING
            if self.at(item).kind == BYTES:
                bytes = self.bytes.join(bytes, self.at(item).a)
            else:
                flat[kept] = item
                kept += 1
        flat.resize(kept)
        if bytes != NO_BYTES:
            flat.push_back(self.node(BYTES, bytes, 0, 0))
        make_set(flat)
        return self.of_list(UNION, flat)

    cdef int32_t either(self, int32_t first, int32_t second) except -1:
        if first == NOTHING or second == NOTHING or first == second:
            return max(first, second)
        cdef Ids items = two_ids(first, second)
        return self.union_of(items)

    cdef int32_t branch(self, vector[int64_t]& branches) except -1:
        """Each is what follows a byte, packed with it. Bytes with the same rest share a way."""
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

    cdef int32_t prefer(self, Ids& items) except -1:
        cdef Ids flat
        self.flatten(PREFER, items, NOTHING, flat)
        return self.of_list(PREFER, flat)

    cdef int32_t intersection(self, Ids& items) except -1:
        cdef Ids flat
        cdef int32_t item
        self.flatten(BOTH, items, ANYTHING, flat)
        make_set(flat)
        for item in flat:
            if item == NOTHING or self.at(item).kind == NOT and binary_search(
                flat.begin(), flat.end(), self.at(item).a
            ):
                return NOTHING
        return self.of_list(BOTH, flat)

    cdef int32_t both(self, int32_t first, int32_t second) except -1:
        if first == NOTHING or second == NOTHING:
            return NOTHING
        if first == ANYTHING or second == ANYTHING or first == second:
            return second if first == ANYTHING else first
        cdef Ids items = two_ids(first, second)
        return self.intersection(items)

    cdef int32_t negate(self, int32_t id) except -1:
        if id == NOTHING or id == ANYTHING:
            return ANYTHING if id == NOTHING else NOTHING
        return self.at(id).a if self.at(id).kind == NOT else self.node(NOT, id, 0, 0)

    cdef inline int32_t without(self, int32_t keep, int32_t drop) except -1:
        return self.both(keep, self.negate(drop))

    cdef int32_t ahead(self, int32_t guard) except -1:
        if guard == NOTHING or guard == ANYTHING:
            return EPSILON if guard == ANYTHING else NOTHING
        return self.node(AHEAD, guard, 0, 0)

    cdef int32_t behind(self, int32_t tracker) except -1:
        if tracker == NOTHING or tracker == ANYTHING:
            return self.ahead(tracker)
        return self.node(BEHIND, tracker, 0, 0)

    cdef int32_t followed_by(self, int32_t item, int32_t bytes) except -1:
        """`item`, which need not report that it ends before any byte but `bytes`."""
        cdef ByteSet others = self.bytes.at(bytes)[0]
        cdef int i
        for i in range(8):
            others.words[i] = ~others.words[i]
        cdef int32_t guard = self.negate(self.concat(self.any_of(others), ANYTHING))
        return item if guard == ANYTHING else self.concat(item, self.node(FOLLOW, guard, 0, 0))

    cdef int32_t wrap(self, int32_t kind, int32_t item) except -1:
        """FULL or CUT_SHORT, which change only a regex that looks around."""
        if self.at(item).flags & (LOOKS_AHEAD | LOOKS_BEHIND):
            return self.node(kind, item, 0, 0)
        return item

    cdef int32_t except_guards(self, int32_t item, int32_t guards) except -1:
        return item if guards == NO_IDS else self.node(EXCEPT_GUARDS, item, guards, 0)

    cdef int32_t under_guard(self, int32_t guard, int32_t item) except -1:
        """Terminal `item`, begun where the one before ended under `guard`."""
        if guard == ANYTHING:
            return item
        if self.at(item).kind == EXCEPT_GUARDS:  # What is left of `guard` joins its own guards.
            return self.except_guards(self.under_guard(guard, self.at(item).a), self.at(item).b)
        return self.concat(self.ahead(guard), item)

    cdef int32_t starts_with(self, int32_t id) except -1:
        """The guard that the text goes on with `id`, cut to the part that decides it."""
        cdef Ids items
        cdef int32_t item, rest = ANYTHING
        cdef Regex* regex = self.at(id)
        if id == NOTHING:
            return NOTHING
        if self.always_nullable(id) or id == self.continuation:  # The text is valid UTF-8.
            return ANYTHING
        if regex.kind == UNION or regex.kind == PREFER:
            for item in self.parts(id).items[:self.parts(id).count]:
                items.push_back(self.starts_with(item))
            return self.union_of(items)
        if (regex.kind == REPEAT or regex.kind == LAZY_REPEAT) and regex.b == 1:
            return self.starts_with(regex.a)
        if regex.kind != CONCAT:
            return self.concat(id, ANYTHING)
        while self.at(id).kind == CONCAT:
            items.push_back(self.at(id).a)
            id = self.at(id).b
        items.push_back(id)
        while not items.empty():
            item = items.back()
            items.pop_back()
            rest = self.starts_with(item) if rest == ANYTHING else self.concat(item, rest)
        return rest


cdef inline Ids two_ids(int32_t first, int32_t second) except *:
    cdef Ids ids
    ids.reserve(2)
    ids.push_back(first)
    ids.push_back(second)
    return ids
