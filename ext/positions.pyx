# Positions: what is left of a rule, as hash-consed expressions over symbols.
#
# A position is a state of the automaton of a rule's right-hand side. States are made when they are
# first reached, so one can carry a counter, or the set of an object's keys written so far.

cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

cdef enum:  # Kinds. The first two have one position each, whose id is the kind.
    FAIL
    DONE
    TERMINAL  # Regex a.
    KEY  # Regex a, but no text that an earlier KEY of this rule had.
    SPECIAL  # A token of piece a, which set b lists.
    CHECK  # No text, under guard a. It counts as a byte long, since it cannot just be skipped.
    CALL  # Rule a. This and the four above are the symbols.
    JUMP  # The body of rule a, in place; only ever last.
    NONEMPTY  # Symbol a, reading some text.
    THEN  # a, then b.
    ONE_OF  # Any one of list a.
    LOOP  # a, from b to c times.
    MEMBERS  # Of collection a, after c entries, of which b tells the listed and d the unlisted.
    NEXT_MEMBER  # The same, after the separator.
    IN_LISTED_KEY  # After position a and d bytes that the sorted keys from b to c share.
    AFTER_LISTED_KEY  # After position a and the key of listed entry b.
    AVOID  # a, where what follows cannot go on under any guard of set b.

cdef struct Position:
    int32_t shortest  # A lower bound in bytes: 0 just if nullable, INFINITE just if dead.
    int32_t first
    int32_t guarded  # Whether a terminal in it may end under a guard.
    int32_t moves
    int32_t key_words
    int32_t kind, a, b, c, d

cdef struct Move:
    int32_t symbol, next

cdef struct Moves:  # An IdList of pairs.
    int32_t words
    Move items[1]

cdef struct Rule:
    int32_t body
    int32_t rank  # Higher than that of any rule it can start with.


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

    def __cinit__(self, Regexes rx, Meter meter):
        self.rx = rx
        self.nodes = new_interner(meter, 4)
        self.lists = new_lists(meter)
        self.node(FAIL, 0)
        self.node(DONE, 0)

    cdef inline Position* at(self, int32_t id) noexcept:
        return <Position*>self.nodes.record(id)

    cdef int32_t node(
        self, int32_t kind, int32_t a, int32_t b=0, int32_t c=0, int32_t d=0
    ) except -1:
        cdef int32_t[5] key = [kind, a, b, c, d]
        cdef int32_t id = self.nodes.intern(key, 5)
        if self.at(id).guarded == UNKNOWN:
            self.measure(self.at(id))
        return id

    cdef inline int32_t then(self, int32_t first, int32_t second) except -1:
        if first == FAIL or second == FAIL:
            return FAIL
        if first == DONE or second == DONE:
            return second if first == DONE else first
        return self.node(THEN, first, second)

    cdef int32_t one_of(self, Ids& items) except -1:
        make_set(items)
        if items.size() <= 1:
            return items[0] if items.size() else FAIL
        return self.node(ONE_OF, self.lists.intern_list(items))

    cdef int32_t loop(self, int32_t item, int32_t low, int32_t high) except -1:
        if high == 0 or item == DONE:
            return DONE
        return item if low == 1 and high == 1 else self.node(LOOP, item, low, high)

    cdef int32_t new_rule(self, int32_t body, int32_t rank) except -1:
        self.rules.push_back(Rule(body, rank))
        return self.rules.size() - 1

    cdef bint measure(self, Position* node) except -1:
        """Work out a position's attributes from those of its parts; say whether they changed."""
        cdef Position made = Position(INFINITE, NO_BYTES, False, 0, 0, 0, 0, 0, 0, 0)
        cdef int32_t kind = node.kind, item
        cdef Position* part
        if kind == IN_LISTED_KEY or kind == AFTER_LISTED_KEY:
            return False  # See `describe`.
        if kind == DONE:
            made.shortest = 0
        elif kind == TERMINAL or kind == KEY:
            made.shortest, made.first = self.rx.at(node.a).shortest, self.rx.at(node.a).first
            made.guarded = self.rx.at(node.a).flags & LOOKS_AHEAD != 0
        elif kind == SPECIAL:
            made.shortest = 1
            made.first = self.rx.bytes.intern(byte_range(SPECIAL_BYTE, SPECIAL_BYTE))
        elif kind == CHECK:
            made.shortest, made.guarded = 1, True
            made.first = self.rx.bytes.intern(byte_range(0, SPECIAL_BYTE))
        elif kind == ONE_OF:
            for item in self.lists.at(node.a).items[:self.lists.at(node.a).count]:
                self.absorb(&made, item)
        elif kind == THEN:
            part = self.at(node.b)
            self.absorb(&made, node.a)
            if made.shortest == 0:
                made.first = self.rx.bytes.join(made.first, part.first)
            made.shortest = add_lengths(made.shortest, part.shortest)
            made.guarded |= part.guarded
        elif kind == MEMBERS or kind == NEXT_MEMBER:
            measure_members(self, node, &made)
        elif kind != FAIL:
            self.absorb(&made, self.rules[node.a].body if kind == CALL or kind == JUMP else node.a)
            if kind == LOOP:
                made.shortest = times_length(node.b, made.shortest)
            elif kind == NONEMPTY:
                made.shortest = max(made.shortest, 1)
        if (made.shortest, made.first, made.guarded) == (node.shortest, node.first, node.guarded):
            return False
        node.shortest, node.first, node.guarded = made.shortest, made.first, made.guarded
        return True

    cdef inline void describe(
        self, int32_t id, int32_t shortest, int32_t first, int32_t parent
    ) noexcept:
        """Set the attributes of a position whose maker knows them already."""
        cdef Position* node = self.at(id)
        node.shortest, node.first, node.guarded = shortest, first, self.at(parent).guarded

    cdef inline int absorb(self, Position* whole, int32_t id) except -1:
        cdef Position* part = self.at(id)
        whole.shortest = min(whole.shortest, part.shortest)
        whole.first = self.rx.bytes.join(whole.first, part.first)
        whole.guarded |= part.guarded
        return 0

    cdef bint measure_range(self, int32_t start, int32_t end) except -1:
        cdef bint changed = False
        cdef int32_t id
        spend(1 + end - start)
        for id in range(start, end):
            changed |= self.measure(self.at(id))
        return changed

    cdef inline Moves* moves(self, int32_t id) except NULL:
        """Each symbol that can read the next text, with the position after it. None is dead."""
        cdef Position* position = self.at(id)
        if position.moves == UNKNOWN:
            position.moves = (
                avoiding_moves(self, id) if position.kind == AVOID else self.list_moves(id)
            )
        return <Moves*>self.lists.at(position.moves)

    cdef int32_t list_moves(self, int32_t id) except -1:
        cdef vector[int64_t] pending, found
        cdef Memo jumped = None
        cdef Position* node
        cdef int32_t rest, item, low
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
                pending.push_back(pack(node.a, self.then(node.b, rest)))
                if self.at(node.a).shortest == 0:
                    pending.push_back(pack(node.b, rest))
            elif node.kind == ONE_OF:
                for item in self.lists.at(node.a).items[:self.lists.at(node.a).count]:
                    pending.push_back(pack(item, rest))
            elif node.kind == LOOP:
                low = max(node.b - 1, 0) if self.at(node.a).shortest else 0
                item = self.loop(node.a, low, node.c - (node.c != INFINITE))
                pending.push_back(pack(node.a, self.then(item, rest)))
            elif node.kind == NONEMPTY:
                pending.push_back(pack(node.a, rest))
            elif node.kind == JUMP:
                if jumped is None:
                    jumped = new_scratch()
                if jumped.add(id, rest):
                    pending.push_back(pack(self.rules[node.a].body, rest))
            elif node.kind != DONE:
                expand_members(self, id, rest, pending)
        return self.join_moves(found)

    cdef int32_t join_moves(self, vector[int64_t]& found) except -1:
        """One move a symbol, so that alternatives with a common start share a parser item."""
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
