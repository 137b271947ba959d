# How an LR state can come to be popped, given what the lexer can really produce.
#
# A table entry is not enough to go by: a terminal may never win in the lexer, or only under a guard
# that its follower breaks, and resolving a conflict can cut a branch off from every end. So a
# fixpoint finds, for each state and lookahead, which kernel items can later be reduced and on which
# lookaheads. This is the pop relation of a pushdown system (Bouajjani, Esparza and Maler, 1997),
# with sets as bit vectors.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t
from libcpp.bit cimport countr_zero
from libcpp.vector cimport vector


@cython.final
@cython.internal
cdef class Exits:
    """An *exit table* has a set of lookaheads for each kernel item of a state."""

    cdef LrTable table
    cdef Lookaheads lookaheads
    cdef size_t words  # In a set of lookaheads.
    cdef vector[Ids] reducing  # By state: the exit table of what it reduces at once.
    cdef vector[Ids] pushing  # By state: the lookaheads on which it pushes another state.
    cdef vector[vector[Ids]] after_push  # By state and such a lookahead: an exit table.
    cdef vector[vector[Ids]] after_shift  # By state and the lookahead that led to it: the same.
    cdef Ids arrived, handled, fresh, above, result

    def __cinit__(self, LrTable table, Lookaheads lookaheads, Meter meter):
        self.table, self.lookaheads = table, lookaheads
        cdef int32_t count = lookaheads.terminals.size()
        cdef LrState state, earlier
        cdef vector[bint] is_stale
        cdef bint any_stale = True
        self.words = count // 32 + 1
        spend(<int64_t>table.state_count * count * 8)
        meter.bytes += <int64_t>table.state_count * count * 64
        self.reducing.resize(table.state_count)
        self.pushing.resize(table.state_count)
        self.after_push.resize(table.state_count)
        self.after_shift.resize(table.state_count)
        for state in range(table.state_count):
            self.read_actions(state, count)
        is_stale.resize(table.state_count, True)
        while any_stale:
            any_stale = False
            for state in range(table.state_count - 1, -1, -1):
                if is_stale[state]:
                    is_stale[state] = False
                    if self.update(state, count):
                        any_stale = True
                        for earlier in table.predecessors[state]:
                            is_stale[earlier] = True

    cdef inline size_t table_words(self, LrState state) noexcept:
        return self.table.kernels[state].size() * self.words

    cdef int read_actions(self, LrState state, int32_t count) except -1:
        cdef Action* action
        cdef int32_t id, item
        self.reducing[state].resize(self.table_words(state))
        self.pushing[state].resize(self.words)
        self.after_push[state].resize(count)
        self.after_shift[state].resize(count)
        for id in range(count):
            action = self.table.action(state, self.lookaheads.terminals[id])
            if action.nonterminal and action.depth:
                item = self.table.item_index(state, action.nonterminal, action.depth)
                set_bit(&self.reducing[state][item * self.words], id)
            elif action.nonterminal or action.target != UNKNOWN:
                set_bit(self.pushing[state].data(), id)
                self.after_push[state][id].resize(self.table_words(state))
            if self.lookaheads.terminals[id] == self.table.entered_by[state]:
                self.after_shift[state][id].resize(self.table_words(state))
        return 0

    cdef bint update(self, LrState state, int32_t count) except -1:
        cdef bint changed = False
        cdef Ids following
        cdef int32_t id, later
        for id in range(count):
            if not self.after_push[state][id].empty():
                self.follow_push(state, id)
                changed |= add_bits(
                    self.after_push[state][id].data(), self.result.data(), self.result.size()
                )
        for id in range(count):
            if not self.after_shift[state][id].empty():
                following.clear()
                self.lookaheads.list_after(state, self.lookaheads.guards[id], following)
                reset_bits(self.fresh, self.words)
                for later in following:
                    set_bit(self.fresh.data(), self.lookaheads.of_ending[later])
                self.exits_on(state, self.fresh.data(), self.above)
                changed |= add_bits(
                    self.after_shift[state][id].data(), self.above.data(), self.above.size()
                )
        return changed

    cdef int exits_on(self, LrState state, const int32_t* lookaheads, Ids& exits) except -1:
        cdef size_t i, item, words = self.words
        cdef uint32_t bits
        reset_bits(exits, self.table_words(state))
        for item in range(0, exits.size(), words):
            for i in range(words):
                exits[item + i] = self.reducing[state][item + i] & lookaheads[i]
        for i in range(words):
            bits = lookaheads[i] & self.pushing[state][i]
            while bits:
                add_bits(
                    exits.data(), self.after_push[state][32 * i + countr_zero(bits)].data(),
                    exits.size(),
                )
                bits &= bits - 1
        return spend(2)

    cdef int follow_push(self, LrState state, int32_t lookahead) except -1:
        """Into `result`. `arrived` has the lookaheads with which each goto is reached."""
        cdef LrTable table = self.table
        cdef Action* action = table.action(state, self.lookaheads.terminals[lookahead])
        cdef size_t words = self.words, index, i, at
        cdef int32_t any_fresh = 1, fresh
        cdef LrState target
        reset_bits(self.result, self.table_words(state))
        reset_bits(self.arrived, table.gotos[state].size() * words)
        reset_bits(self.handled, self.arrived.size())
        self.fresh.resize(words)
        if action.target == UNKNOWN:
            set_bit(&self.arrived[table.goto_index(state, action.nonterminal) * words], lookahead)
        else:
            self.land(state, action.target, self.after_shift[action.target][lookahead])
        while any_fresh:
            any_fresh = 0
            for index in range(table.gotos[state].size()):
                fresh = 0
                for i in range(words):
                    at = index * words + i
                    self.fresh[i] = self.arrived[at] & ~self.handled[at]
                    self.handled[at] |= self.fresh[i]
                    fresh |= self.fresh[i]
                if fresh:
                    any_fresh = 1
                    target = table.action(state, table.gotos[state][index]).target
                    self.exits_on(target, self.fresh.data(), self.above)
                    self.land(state, target, self.above)
        return 0

    cdef void land(self, LrState state, LrState popped, Ids& exits) noexcept:
        cdef KernelItem item
        cdef int32_t* bits = exits.data()
        cdef size_t index
        for item in self.table.kernels[popped]:
            if item.depth == 1:
                index = self.table.goto_index(state, item.nonterminal)
                add_bits(&self.arrived[index * self.words], bits, self.words)
            else:
                index = self.table.item_index(state, item.nonterminal, item.depth - 1)
                add_bits(&self.result[index * self.words], bits, self.words)
            bits += self.words

    cdef int find_viable(self, LrState state, Ids& wanted, Ids& viable) except -1:
        """The lookaheads on which `state` can exit as exit table `wanted` has it."""
        cdef size_t i, item, words = self.words
        cdef uint32_t bits
        cdef int32_t id
        reset_bits(viable, words)
        for item in range(0, wanted.size(), words):
            for i in range(words):
                viable[i] |= self.reducing[state][item + i] & wanted[item + i]
        for i in range(words):
            bits = self.pushing[state][i]
            while bits:
                id = 32 * i + countr_zero(bits)
                if share_bits(self.after_push[state][id].data(), wanted.data(), wanted.size()):
                    set_bit(viable.data(), id)
                bits &= bits - 1
        return spend(4)
