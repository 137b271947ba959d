# Prunes the branches that guards make impossible, such as `"y" A "a"` with `A: /a+/`.
#
# A grammar has few guards, so for each position and the guard it is entered under, a fixpoint finds
# the guards it can end under. If some entry has no outcome, the start position is wrapped in AVOID,
# which hands each symbol the guards that the rest could not go on from.
#
# Guards that look arbitrarily far ahead outlive their terminal and pile up. Past a few of those,
# the rest count as no guard: that prunes less, never too much, and the terminals are reported.

cimport cython
from libc.stdint cimport int32_t
from libcpp.algorithm cimport find
from libcpp.vector cimport vector

cdef enum:
    MAX_FAR_GUARDS = 12
    AFTER_CHECK = 1 << 30  # Marks a guard that comes from a CHECK: no special token can meet it.

cdef struct Entry:
    int32_t position, guard
    bint is_pending


@cython.final
@cython.internal
cdef class GuardFlow:
    cdef Positions ps
    cdef vector[Entry] entries
    cdef vector[Ids] readers  # By entry: the entries whose outcome uses its outcome.
    cdef Ids pending
    cdef Memo reads
    cdef Ids far_guards, far_terminals
    cdef bint is_rough  # Whether some guards were not followed.

    def __cinit__(self, Positions ps, Meter meter):
        self.ps, self.reads = ps, new_scratch()
        ps.arrivals, ps.outcomes = new_memo(meter), new_memo(meter)
        ps.avoiding_rules = new_memo(meter)

    cdef IdList* read(self, int32_t position, int32_t guard, int32_t reader) except NULL:
        cdef Result known = self.ps.outcomes.lookup(position, guard)
        if known.value == UNKNOWN:
            known = Result(NO_IDS, self.entries.size())
            self.ps.outcomes.put(position, guard, known.value, known.other)
            self.entries.push_back(Entry(position, guard, True))
            self.readers.resize(self.entries.size())
            self.pending.push_back(known.other)
        if self.reads.add(known.other, reader):
            self.readers[known.other].push_back(reader)
        return self.ps.rx.lists.at(known.value)

    cdef int read_terminal(self, int32_t terminal, int32_t before, Ids& guards) except -1:
        cdef Regexes rx = self.ps.rx
        cdef IdList* ends = rx.lists.at(guards_after(rx, terminal, before))
        cdef Ids* far = &self.far_guards
        cdef int32_t guard
        for guard in ends.items[:ends.count]:
            if rx.at(guard).flags & WIDE and not rx.at(before).flags & WIDE:
                self.far_terminals.push_back(terminal)
            if rx.at(guard).flags & WIDE and find(far.begin(), far.end(), guard) == far.end():
                if far.size() < MAX_FAR_GUARDS:
                    far.push_back(guard)
                else:
                    guard, self.is_rough = ANYTHING, True
            guards.push_back(guard)
        return make_set(guards)

    cdef int32_t evaluate(self, int32_t id) except -1:
        cdef Positions ps = self.ps
        cdef Entry entry = self.entries[id]
        cdef Ids outcome, between
        cdef Position* symbol
        cdef Move move
        cdef int32_t guard
        if ps.at(entry.position).shortest == 0:
            outcome.push_back(entry.guard)
        if entry.guard == ANYTHING and not ps.at(entry.position).guarded:
            outcome.push_back(ANYTHING)
            return ps.rx.lists.intern_set(outcome)
        for move in ps.moves(entry.position).items[:ps.moves(entry.position).words // 2]:
            spend(8)
            symbol = ps.at(move.symbol)
            between.clear()
            if symbol.kind == CALL:
                extend(between, self.read(ps.rules[symbol.a].body, entry.guard, id))
            elif symbol.kind == CHECK:
                guard = ps.rx.both(entry.guard & ~AFTER_CHECK, symbol.a)
                if is_alive(ps.rx, guard, CAN_MATCH):
                    between.push_back(guard | AFTER_CHECK)
            elif symbol.kind != SPECIAL:
                self.read_terminal(symbol.a, entry.guard & ~AFTER_CHECK, between)
            elif not entry.guard & AFTER_CHECK and ps.rx.matches_at_end(entry.guard):
                between.push_back(ANYTHING)
            for guard in between:
                extend(outcome, self.read(move.next, guard, id))
                spend(4 + outcome.size() // 16)
                if outcome.size() > 256:
                    make_set(outcome)
            extend(between, ps.rx.lists.at(max(ps.arrivals.get(move.symbol, move.next), NO_IDS)))
            ps.arrivals.put(move.symbol, move.next, ps.rx.lists.intern_set(between))
        return ps.rx.lists.intern_set(outcome)

    cdef int32_t prune(self, int32_t start) except -1:
        """The position to start from instead, or FAIL."""
        cdef Positions ps = self.ps
        cdef int32_t id, outcome, reader, guard
        cdef Entry entry
        cdef Ids dead
        self.read(start, ANYTHING, 0)
        while not self.pending.empty():
            id = self.pending.back()
            self.pending.pop_back()
            self.entries[id].is_pending = False
            entry, outcome = self.entries[id], self.evaluate(id)
            if outcome != ps.outcomes.get(entry.position, entry.guard):
                ps.outcomes.put(entry.position, entry.guard, outcome, id)
                for reader in self.readers[id]:
                    if not self.entries[reader].is_pending:
                        self.entries[reader].is_pending = True
                        self.pending.push_back(reader)
        cdef IdList* last_guards = self.read(start, ANYTHING, 0)
        for guard in last_guards.items[:last_guards.count]:
            if not ps.rx.matches_at_end(guard & ~AFTER_CHECK):
                dead.push_back(guard)
        if <int32_t>dead.size() == last_guards.count:
            return FAIL
        for entry in self.entries:
            if not dead.empty() or ps.outcomes.get(entry.position, entry.guard) == NO_IDS:
                return ps.node(AVOID, start, ps.rx.lists.intern_list(dead))
        return start


cdef bint ends_only_under(Positions ps, int32_t position, int32_t guard, IdList* dead) noexcept:
    cdef IdList* outcome = ps.rx.lists.at(ps.outcomes.get(position, guard))
    for guard in outcome.items[:outcome.count]:
        if not set_has(dead, guard):
            return False
    return True


cdef int32_t avoiding_moves(Positions ps, int32_t id) except -1:
    cdef Position* wrapper = ps.at(id)
    cdef Moves* plain = ps.moves(wrapper.a)
    cdef IdList* arrivals
    cdef Position* symbol
    cdef Ids moves, dead
    cdef Move move
    cdef int32_t guard, dead_set, rule
    for move in plain.items[:plain.words // 2]:
        symbol = ps.at(move.symbol)
        arrivals = ps.rx.lists.at(max(ps.arrivals.get(move.symbol, move.next), NO_IDS))
        dead.clear()
        for guard in arrivals.items[:arrivals.count]:
            if ends_only_under(ps, move.next, guard, ps.rx.lists.at(wrapper.b)):
                dead.push_back(guard)
        if not dead.empty() and <int32_t>dead.size() == arrivals.count:
            continue
        dead_set = ps.rx.lists.intern_list(dead)
        if symbol.kind == CALL:
            rule = ps.avoiding_rules.get(symbol.a, dead_set)
            if rule == UNKNOWN:
                rule = ps.node(AVOID, ps.rules[symbol.a].body, dead_set)
                rule = ps.new_rule(rule, ps.rules[symbol.a].rank)
                ps.avoiding_rules.put(symbol.a, dead_set, rule)
            moves.push_back(ps.node(CALL, rule))
        elif symbol.kind == SPECIAL or symbol.kind == CHECK:
            moves.push_back(move.symbol)
        else:
            moves.push_back(ps.node(symbol.kind, ps.rx.except_guards(symbol.a, dead_set)))
        moves.push_back(DONE if move.next == DONE else ps.node(AVOID, move.next, wrapper.b))
    return ps.lists.intern_list(moves)
