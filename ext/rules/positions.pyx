# Positions: what is left of a rule, as hash-consed expressions over symbols.
#
# A position is a state of the automaton of a rule's right-hand side. States are made when they are
# first reached, so one can carry a counter, or the set of an object's keys written so far.

cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

cdef enum:  # Kinds. Only one position has each of the first two, and its id is that number too.
    FAIL
    DONE
    TERMINAL  # A `regex`.
    KEY  # A `regex`, but not a text that an earlier KEY of this rule had.
    OPENER  # A `regex` that opens a set. See watched.pyx.
    SPECIAL  # One of some special tokens.
    CHECK  # No text, under a `guard`. It counts as one byte long, since it cannot just be skipped.
    CALL  # A `rule`. This and the five kinds above are the symbols.
    JUMP  # The body of a `rule`, in place of a call. It only ever comes last.
    NONEMPTY  # The texts of `item` but the empty one.
    THEN
    ONE_OF  # Any one of `parts`.
    LOOP
    MEMBERS  # Before the first entry of a collection, or after any. See members.pyx.
    NEXT_MEMBER  # After a separator.
    IN_LISTED_KEY
    AFTER_LISTED_KEY
    AVOID  # An item, whose followers cannot go on under some guards. See viability.pyx.

cdef struct Special:
    PieceId piece
    ListId tokens

cdef struct Then:
    PositionId head, tail

cdef struct Loop:
    PositionId item
    int32_t low, high

cdef struct Members:
    int32_t collection
    ListId used  # A bit vector of the listed entries that can no longer come, then any tallies.
    int32_t count, unlisted_count  # Of the entries so far, as far as they matter.

cdef struct InKey:
    PositionId before  # Where the key began.
    int32_t start, end, depth  # The sorted keys in this range share the `depth` bytes read so far.

cdef struct AfterKey:
    PositionId before
    int32_t index

cdef struct Avoid:
    PositionId item
    ListId guards

cdef union PositionOperands:  # The kind says which member is in use.
    RegexId regex
    Guard guard
    RuleId rule
    PositionId item  # For NONEMPTY, and for the two structs with an item.
    ListId parts
    Special special
    Then then
    Loop loop
    Members members
    InKey in_key
    AfterKey after_key
    Avoid avoid
    int32_t words[4]

cdef struct Position:
    int32_t shortest  # A lower bound in bytes. It is 0 only if nullable, and INFINITE only if dead.
    ByteSetId first
    int32_t guarded  # Whether a terminal in it may end under a guard.
    ListId moves
    int32_t key_words
    int32_t kind
    PositionOperands of

cdef struct Move:
    PositionId symbol, next

cdef struct Moves:
    int32_t key_words
    Move items[1]

cdef struct Rule:
    PositionId body
    int32_t rank  # Higher than that of any rule that it can start with.


cdef inline int32_t move_count(Moves* moves) noexcept:
    return structs_in(moves.key_words, sizeof(Move))


@cython.final
@cython.internal
cdef class Positions:
    cdef Interner nodes, lists
    cdef Regexes rx
    cdef vector[Rule] rules
    cdef vector[Collection] collections
    cdef Memo arrivals  # By move: the guards that its symbol can end under.
    cdef Memo outcomes  # By position and guard: the guards that it can end under.
    cdef Memo avoiding_rules
    cdef Memo key_orders  # For members.pyx.

    def __cinit__(self, Regexes rx, Meter meter):
        self.rx = rx
        cdef Position layout
        self.nodes = new_interner(meter, &layout, &layout.key_words)
        self.lists, self.key_orders = new_lists(meter), new_memo(meter)
        self.node(FAIL, 0)
        self.node(DONE, 0)

    cdef inline Position* at(self, PositionId id) noexcept:
        return <Position*>self.nodes.record(id)

    cdef inline IdList* parts(self, Position* node) noexcept:
        return self.lists.at(node.of.parts)

    cdef PositionId node(
        self, int kind, int word, int second=0, int third=0, int fourth=0
    ) except -1:
        """The position of a kind, given the words of its operands in order."""
        cdef Position key
        key.kind, key.of.words = kind, [word, second, third, fourth]
        cdef PositionId id = self.nodes.intern_struct(&key.kind, sizeof(key.kind) + sizeof(key.of))
        if self.at(id).guarded == UNKNOWN:
            self.measure(self.at(id))
        return id

    cdef inline PositionId then(self, PositionId first, PositionId second) except -1:
        if first == FAIL or second == FAIL:
            return FAIL
        if first == DONE or second == DONE:
            return second if first == DONE else first
        return self.node(THEN, first, second)

    cdef PositionId one_of(self, Ids& items) except -1:
        make_set(items)
        if items.size() <= 1:
            return items[0] if items.size() else FAIL
        return self.node(ONE_OF, self.lists.intern_list(items))

    cdef PositionId loop(self, PositionId item, int32_t low, int32_t high) except -1:
        if high == 0 or item == DONE:
            return DONE
        return item if low == 1 and high == 1 else self.node(LOOP, item, low, high)

    cdef RuleId new_rule(self, PositionId body, int32_t rank) except -1:
        self.rules.push_back(Rule(body, rank))
        return self.rules.size() - 1

    cdef bint measure(self, Position* node) except -1:
        """Work out a position's attributes from those of its parts; say whether they changed."""
        cdef Position made
        made.shortest, made.first, made.guarded = INFINITE, NO_BYTES, False
        cdef int32_t kind = node.kind
        cdef PositionId item
        cdef Position* part
        cdef Regex* regex
        if kind == IN_LISTED_KEY or kind == AFTER_LISTED_KEY:
            return False  # See `describe`.
        if kind == DONE:
            made.shortest = 0
        elif TERMINAL <= kind <= OPENER:
            regex = self.rx.at(node.of.regex)
            made.shortest, made.first = regex.shortest, regex.first
            made.guarded = regex.flags & LOOKS_AHEAD != 0
        elif kind == SPECIAL:
            made.shortest = 1
            made.first = self.rx.bytes.intern(byte_range(SPECIAL_BYTE, SPECIAL_BYTE))
        elif kind == CHECK:
            made.shortest, made.guarded = 1, True
            made.first = self.rx.bytes.intern(byte_range(0, SPECIAL_BYTE))
        elif kind == ONE_OF:
            for item in self.parts(node).items[:self.parts(node).count]:
                self.absorb(&made, item)
        elif kind == THEN:
            part = self.at(node.of.then.tail)
            self.absorb(&made, node.of.then.head)
            if made.shortest == 0:
                made.first = self.rx.bytes.join(made.first, part.first)
            made.shortest = add_lengths(made.shortest, part.shortest)
            made.guarded |= part.guarded
        elif kind == MEMBERS or kind == NEXT_MEMBER:
            measure_members(self, node, &made)
        elif kind == CALL or kind == JUMP:
            self.absorb(&made, self.rules[node.of.rule].body)
        elif kind != FAIL:
            self.absorb(&made, node.of.item)
            if kind == LOOP:
                made.shortest = times_length(node.of.loop.low, made.shortest)
            elif kind == NONEMPTY:
                made.shortest = max(made.shortest, 1)
        if (made.shortest, made.first, made.guarded) == (node.shortest, node.first, node.guarded):
            return False
        node.shortest, node.first, node.guarded = made.shortest, made.first, made.guarded
        return True

    cdef inline void describe(
        self, PositionId id, int32_t shortest, ByteSetId first, PositionId parent
    ) noexcept:
        """Set the attributes of a position whose maker knows them already."""
        cdef Position* node = self.at(id)
        node.shortest, node.first, node.guarded = shortest, first, self.at(parent).guarded

    cdef inline int absorb(self, Position* whole, PositionId id) except -1:
        cdef Position* part = self.at(id)
        whole.shortest = min(whole.shortest, part.shortest)
        whole.first = self.rx.bytes.join(whole.first, part.first)
        whole.guarded |= part.guarded
        return 0

    cdef bint measure_range(self, int32_t start, int32_t end) except -1:
        cdef bint changed = False
        cdef PositionId id
        spend(1 + end - start)
        for id in range(start, end):
            changed |= self.measure(self.at(id))
        return changed

    cdef inline Moves* moves(self, PositionId id) except NULL:
        """Each symbol that can read the next text, with the live position after it."""
        cdef Position* position = self.at(id)
        if position.moves == UNKNOWN:
            position.moves = (
                avoiding_moves(self, id) if position.kind == AVOID else self.list_moves(id)
            )
        return <Moves*>self.lists.at(position.moves)

    cdef ListId list_moves(self, PositionId id) except -1:
        cdef vector[int64_t] pending, found
        cdef Memo jumped = None
        cdef Position* node
        cdef PositionId rest, item
        cdef int32_t low
        pending.push_back(pack(id, DONE))
        while not pending.empty():
            id, rest = high_of(pending.back()), low_of(pending.back())
            pending.pop_back()
            node = self.at(id)
            spend(12)
            if node.shortest == INFINITE or self.at(rest).shortest == INFINITE:
                continue
            if TERMINAL <= node.kind <= CALL:
                found.push_back(pack(id, rest))
            elif node.kind == THEN:
                pending.push_back(pack(node.of.then.head, self.then(node.of.then.tail, rest)))
                if self.at(node.of.then.head).shortest == 0:
                    pending.push_back(pack(node.of.then.tail, rest))
            elif node.kind == ONE_OF:
                for item in self.parts(node).items[:self.parts(node).count]:
                    pending.push_back(pack(item, rest))
            elif node.kind == LOOP:
                low = max(node.of.loop.low - 1, 0) if self.at(node.of.item).shortest else 0
                item = self.loop(node.of.item, low, lowered(node.of.loop.high, 1))
                pending.push_back(pack(node.of.item, self.then(item, rest)))
            elif node.kind == NONEMPTY:
                pending.push_back(pack(node.of.item, rest))
            elif node.kind == JUMP:
                if jumped is None:
                    jumped = new_scratch()
                if jumped.add(id, rest):
                    pending.push_back(pack(self.rules[node.of.rule].body, rest))
            elif node.kind != DONE:
                expand_members(self, id, rest, pending)
        return self.join_moves(found)

    cdef ListId join_moves(self, vector[int64_t]& found) except -1:
        """One move per symbol, so that alternatives with a common start share a parser item."""
        cdef Ids moves, rests
        cdef size_t i
        sort(found.begin(), found.end())
        for i in range(found.size()):
            rests.push_back(low_of(found[i]))
            if i + 1 == found.size() or high_of(found[i + 1]) != high_of(found[i]):
                moves.push_back(high_of(found[i]))
                moves.push_back(self.one_of(rests))
                rests.clear()
        return self.lists.intern_list(moves)
