# Which tokens fit inside what is left of a rule, and where inside tokens the rule can end.
#
#     summary(frontier, position) -> (tokens that end inside the rule, frontiers where it ends)
#
# A summary is composed of splits and other summaries. It does not depend on the stack, so new text
# at a new depth still finds its summaries in the cache.
#
# Nor does it depend on the keys that an object already has. It lets any key through, and reports
# where one begins, so that the few tokens that could repeat a key can be checked.

cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.deque cimport deque
from libcpp.vector cimport vector

cdef enum:  # The tags of an `Exit`. Those with the KEY_BEGINS bit are reports, not places.
    AT_FRONTIER
    AFTER_KEY  # At a frontier, with a key finished earlier in the token.
    KEY_BEGINS  # A report: a key begins. The id is of a list of its frontier and its regex.
    SECOND_KEY  # A report: the tokens of this piece end one key, and may end or use up another.


cdef inline Exit exit_of(int32_t id, int32_t kind) noexcept:
    return id << 2 | kind


cdef inline int32_t exit_id(Exit exit) noexcept:
    return exit >> 2


cdef inline int32_t exit_tag(Exit exit) noexcept:
    return exit & 3


@cython.final
@cython.internal
cdef class Summaries:
    cdef Walker walker
    cdef Positions ps
    cdef Memo by_exit, by_exit_set
    cdef vector[int64_t] pending
    cdef Ids pieces, exits, between
    cdef deque[Reaches] reaches  # These three are for wide_keys.pyx.
    cdef Memo reach_indexes
    cdef bint has_wide_keys

    def __cinit__(self, Walker walker, Positions ps, Meter meter):
        self.walker, self.ps = walker, ps
        self.by_exit, self.by_exit_set = new_memo(meter), new_memo(meter)
        self.reach_indexes = new_memo(meter)

    cdef inline Result of_set(self, ListId exits, PositionId position) except *:
        """The piece and the set of exits for a set of exits that holds no reports."""
        cdef Result known = self.by_exit_set.lookup(exits, position)
        if known.value == UNKNOWN:
            known = self.summarise_set(self.ps.lists.at(exits), position)
            self.by_exit_set.put(exits, position, known.value, known.other)
        return known

    cdef Result summarise_set(self, IdList* exits, PositionId position) except *:
        cdef Exit exit
        self.pending.clear()
        while True:
            self.pieces.clear()
            self.exits.clear()
            for exit in exits.items[:exits.count]:
                self.gather(exit, position, self.exits)
            if self.pending.empty():
                break
            self.work_off()
        cdef PieceId piece = self.walker.pieces.join(self.pieces)
        if not self.has_wide_keys:  # A bitmap for each entry would be used only once.
            piece = self.walker.pieces.flatten(piece)
        return Result(piece, self.ps.lists.intern_set(self.exits))

    cdef inline int gather(self, Exit exit, PositionId position, Ids& exits) except -1:
        """Add a summary to the one being made, or else put it among the pending."""
        cdef Position* rest = self.ps.at(position)
        cdef Frontiers frontiers = self.walker.frontiers
        cdef Result known
        if exit & KEY_BEGINS:
            exits.push_back(exit)
        elif self.walker.rx.bytes.overlap(frontiers.at(exit_id(exit)).first, rest.first):
            known = self.by_exit.lookup(exit, position)
            if known.value == UNKNOWN:
                self.pending.push_back(pack(exit, position))
            else:
                self.pieces.push_back(known.value)
                extend(exits, self.ps.lists.at(known.other))
        elif rest.shortest == 0:
            exits.push_back(exit)
        return 0

    cdef int work_off(self) except -1:
        """A summary needs only those of deeper frontiers or lower ranks, so this ends."""
        cdef Exit exit
        cdef PositionId position
        cdef size_t waiting
        while not self.pending.empty():
            exit, position = high_of(self.pending.back()), low_of(self.pending.back())
            if self.by_exit.get(exit, position) == UNKNOWN:
                waiting = self.pending.size()
                self.compose(exit, position)
                if self.pending.size() > waiting:
                    continue
                self.by_exit.put(
                    exit, position,
                    self.walker.pieces.join(self.pieces), self.ps.lists.intern_set(self.exits),
                )
            self.pending.pop_back()
        return 0

    cdef int compose(self, Exit exit, PositionId position) except -1:
        cdef Frontier* frontier = self.walker.frontiers.at(exit_id(exit))
        cdef const ByteSet* first = self.walker.rx.bytes.at(frontier.first)
        cdef Position* symbol
        cdef Move move
        cdef Exit later
        self.pieces.clear()
        self.exits.clear()
        if is_in_wide_keys(self.ps, self.ps.at(position)) and frontier.guard == ANYTHING:
            return compose_wide_keys(self, exit, self.ps.at(position).of.in_key)
        if self.ps.at(position).shortest == 0:
            self.exits.push_back(exit)
        cdef Moves* moves = self.ps.moves(position)
        spend(8 + move_count(moves) // 2)
        for move in moves.items[:move_count(moves)]:
            symbol = self.ps.at(move.symbol)
            if not bytes_overlap(first, self.walker.rx.bytes.at(symbol.first)):
                continue
            self.between.clear()
            if symbol.kind == CALL:
                self.gather(exit, self.ps.rules[symbol.of.rule].body, self.between)
            elif symbol.kind == CHECK:
                later = self.walker.frontiers.guarded(exit_id(exit), symbol.of.guard)
                self.go_on_from(later, exit & AFTER_KEY)
            elif symbol.kind != SPECIAL:
                self.read_terminal(exit, symbol)
            elif frontier.takes_special:
                self.pieces.push_back(symbol.of.special.piece)
            spend(self.between.size())
            for later in self.between:
                if later != exit or symbol.shortest:  # Skipping a nullable rule is another move.
                    self.gather(later, move.next, self.exits)
        return 0

    cdef int read_terminal(self, Exit exit, Position* symbol) except -1:
        cdef Split inside = self.walker.split(exit_id(exit), symbol.of.regex)
        cdef int32_t kind = exit & AFTER_KEY
        cdef PieceId suspects
        cdef int32_t[2] key
        self.pieces.push_back(inside.piece)
        if symbol.kind == KEY and kind == AFTER_KEY:
            suspects = self.walker.tokens_near_repeat(exit_id(exit), symbol.of.regex, ANYTHING)
            self.exits.push_back(exit_of(suspects, SECOND_KEY))
        elif symbol.kind == KEY:
            key = [exit_id(exit), symbol.of.regex]
            self.exits.push_back(exit_of(self.ps.lists.intern(key, 2), KEY_BEGINS))
            kind = AFTER_KEY
        return self.go_on_from(inside.exits, kind)

    cdef inline int go_on_from(self, ListId frontiers, int32_t kind) except -1:
        cdef IdList* ends = self.walker.rx.lists.at(frontiers)
        cdef FrontierId end
        for end in ends.items[:ends.count]:
            self.between.push_back(exit_of(end, kind))
        return 0
