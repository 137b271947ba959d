# Prunes the branches that guards make impossible, such as `"y" A "a"` with `A: /a+/`.
#
# A grammar has few guards, so for each position and the guard it is entered under, a fixpoint finds
# the guards it can end under. If some entry has no outcome, the start position is wrapped in AVOID,
# which hands each symbol the guards that the rest could not go on from.
#
# Guards that look arbitrarily far ahead outlive their terminal and pile up. Past a few of those,
# the rest are ignored. That prunes less but never too much, and the terminals are reported.

cimport cython
from libc.stdint cimport int32_t
from libcpp.algorithm cimport find
from libcpp.vector cimport vector

cdef enum:
    MAX_FAR_GUARDS = 12
    AFTER_CHECK = 1 << 30  # Marks a guard that comes from a CHECK: no special token can meet it.

cdef struct Entry:
    PositionId position
    Guard guard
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

    cdef IdList* read(self, PositionId position, Guard guard, int32_t reader) except NULL:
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

    cdef int read_terminal(self, RegexId terminal, Guard before, Ids& guards) except -1:
        cdef Regexes rx = self.ps.rx
        cdef IdList* ends = rx.lists.at(guards_after(rx, terminal, before))
        cdef Ids* far = &self.far_guards
        cdef Guard guard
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

    cdef ListId evaluate(self, int32_t id) except -1:
        cdef Positions ps = self.ps
        cdef Entry entry = self.entries[id]
        cdef Ids outcome, between
        cdef Position* symbol
        cdef Move move
        cdef Guard guard
        if ps.at(entry.position).shortest == 0:
            outcome.push_back(entry.guard)
        if entry.guard == ANYTHING and not ps.at(entry.position).guarded:
            outcome.push_back(ANYTHING)
            return ps.rx.lists.intern_set(outcome)
        for move in ps.moves(entry.position).items[:move_count(ps.moves(entry.position))]:
            spend(8)
            symbol = ps.at(move.symbol)
            between.clear()
            if symbol.kind == CALL:
                extend(between, self.read(ps.rules[symbol.of.rule].body, entry.guard, id))
            elif symbol.kind == CHECK:
                guard = ps.rx.both(entry.guard & ~AFTER_CHECK, symbol.of.guard)
                if is_alive(ps.rx, guard, CAN_MATCH):
                    between.push_back(guard | AFTER_CHECK)
            elif symbol.kind != SPECIAL:
                self.read_terminal(symbol.of.regex, entry.guard & ~AFTER_CHECK, between)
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

    cdef PositionId prune(self, PositionId start) except -1:
        """The position to start from instead, or FAIL."""
        cdef Positions ps = self.ps
        cdef int32_t id, reader
        cdef ListId outcome
        cdef Guard guard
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


cdef bint ends_only_under(Positions ps, PositionId position, Guard guard, IdList* dead) noexcept:
    cdef IdList* outcome = ps.rx.lists.at(ps.outcomes.get(position, guard))
    for guard in outcome.items[:outcome.count]:
        if not set_has(dead, guard):
            return False
    return True


cdef ListId avoiding_moves(Positions ps, PositionId id) except -1:
    cdef Avoid wrapper = ps.at(id).of.avoid
    cdef Moves* plain = ps.moves(wrapper.item)
    cdef IdList* arrivals
    cdef Position* symbol
    cdef Ids moves, dead
    cdef Move move
    cdef Guard guard
    cdef ListId dead_set
    cdef RuleId rule
    cdef PositionId body
    for move in plain.items[:move_count(plain)]:
        symbol = ps.at(move.symbol)
        arrivals = ps.rx.lists.at(max(ps.arrivals.get(move.symbol, move.next), NO_IDS))
        dead.clear()
        for guard in arrivals.items[:arrivals.count]:
            if ends_only_under(ps, move.next, guard, ps.rx.lists.at(wrapper.guards)):
                dead.push_back(guard)
        if not dead.empty() and <int32_t>dead.size() == arrivals.count:
            continue
        dead_set = ps.rx.lists.intern_list(dead)
        if symbol.kind == CALL:
            rule = ps.avoiding_rules.get(symbol.of.rule, dead_set)
            if rule == UNKNOWN:
                body = ps.node(AVOID, ps.rules[symbol.of.rule].body, dead_set)
                rule = ps.new_rule(body, ps.rules[symbol.of.rule].rank)
                ps.avoiding_rules.put(symbol.of.rule, dead_set, rule)
            moves.push_back(ps.node(CALL, rule))
        elif symbol.kind == SPECIAL or symbol.kind == CHECK:
            moves.push_back(move.symbol)
        else:
            moves.push_back(ps.node(symbol.kind, ps.rx.except_guards(symbol.of.regex, dead_set)))
        moves.push_back(DONE if move.next == DONE else ps.node(AVOID, move.next, wrapper.guards))
    return ps.lists.intern_list(moves)
