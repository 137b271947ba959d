# What the lexer can hand to the LALR parser.
#
# An *ending* is a terminal with the guard that it ends under. A *lookahead* is a class of endings
# that no later text tells apart; there are a few times as many as there are terminals.

cimport cython
from libc.stdint cimport int32_t
from libcpp.algorithm cimport find
from libcpp.vector cimport vector

cdef struct Ending:
    LrSymbol terminal
    Guard guard


@cython.final
@cython.internal
cdef class Lookaheads:
    cdef LrTable table
    cdef Regexes rx
    cdef Interner lists
    cdef Memo ids  # Of endings, by terminal and guard.
    cdef vector[Ending] endings
    cdef Ids of_ending
    cdef Ids terminals, guards  # By lookahead: those of one of its endings.
    cdef Memo lexed  # By scanner and guard: a set of endings.
    cdef Memo exit_guards  # By scanner and regex: the set of guards that it can end under.

    def __cinit__(self, LrTable table, Regexes rx, Meter meter):
        self.table, self.rx, self.lists = table, rx, new_lists(meter)
        self.ids, self.lexed = new_memo(meter), new_memo(meter)
        self.exit_guards = new_memo(meter)
        cdef vector[Ids] entered  # By terminal: the states that it leads to.
        cdef Ids unused
        cdef LrState state
        cdef size_t id = 0
        entered.resize(table.terminal_count)
        for state in range(table.state_count):
            if 0 <= table.entered_by[state] < table.terminal_count:
                entered[table.entered_by[state]].push_back(state)
        self.id_of(END_OF_TEXT, ANYTHING)
        self.lex(table.scanner_of[0], ANYTHING)
        while id < self.endings.size():
            for state in entered[self.endings[id].terminal]:
                unused.clear()
                self.list_after(state, self.endings[id].guard, unused)
            id += 1
        self.of_ending.resize(self.endings.size())
        while self.refine(entered):
            pass

    cdef bint refine(self, vector[Ids]& entered) except -1:
        """Group the endings by terminal and by the classes that follow; say if any class split."""
        cdef Interner sets = new_lists(UNCOUNTED), signatures = new_interner(UNCOUNTED)
        cdef Ids signature, following, classes
        cdef size_t before = self.terminals.size(), i
        cdef LrState state
        cdef Ending ending
        self.terminals.clear()
        self.guards.clear()
        for ending in self.endings:
            signature.clear()
            signature.push_back(ending.terminal)
            for state in entered[ending.terminal]:
                following.clear()
                self.list_after(state, ending.guard, following)
                spend(following.size())
                for i in range(following.size()):
                    following[i] = self.of_ending[following[i]]
                signature.push_back(sets.intern_set(following))
            classes.push_back(signatures.intern_list(signature))
            if classes.back() == <int32_t>self.terminals.size():
                self.terminals.push_back(ending.terminal)
                self.guards.push_back(ending.guard)
        self.of_ending.swap(classes)
        return self.terminals.size() > before

    cdef int32_t id_of(self, LrSymbol terminal, Guard guard) except -1:
        cdef int32_t known = self.ids.get(terminal, guard)
        if known != UNKNOWN:
            return known
        self.endings.push_back(Ending(terminal, guard))
        return self.ids.put(terminal, guard, self.endings.size() - 1)

    cdef int list_after(self, LrState state, Guard guard, Ids& found) except -1:
        """What can follow a terminal that led to `state` and ended under `guard`."""
        cdef LrTable table = self.table
        extend(found, self.lex(table.scanner_of[state], guard))
        if table.entered_by[state] == table.newline:
            found.push_back(self.id_of(table.indent, guard))
        if table.entered_by[state] == table.newline or table.entered_by[state] == table.dedent:
            found.push_back(self.id_of(table.dedent, guard))
        return 0

    cdef IdList* lex(self, int32_t scanner, Guard guard) except NULL:
        """What a scanner can give next, after any ignored text."""
        cdef int32_t known = self.lexed.get(scanner, guard)
        cdef Guard later
        if known != UNKNOWN:
            return self.lists.at(known)
        cdef Ids found, starts, ends
        cdef Scanned entry
        cdef size_t done = 0
        starts.push_back(guard)
        while done < starts.size():
            if self.rx.matches_at_end(starts[done]):
                found.push_back(self.id_of(END_OF_TEXT, ANYTHING))
                if self.table.dedent != NO_TERMINAL:  # The indenter closes all blocks at the end.
                    found.push_back(self.id_of(self.table.dedent, EPSILON))
            for entry in self.table.scanners[scanner]:
                spend(8)
                ends.clear()
                extend(ends, self.rx.lists.at(guards_after(self.rx, entry.regex, starts[done])))
                for later in ends:
                    if entry.terminal >= 0:
                        found.push_back(self.id_of(entry.terminal, later))
                    elif find(starts.begin(), starts.end(), later) == starts.end():
                        starts.push_back(later)
                extend(ends, self.guards_of(scanner, entry.regex))
                self.exit_guards.put(scanner, entry.regex, self.lists.intern_set(ends))
            done += 1
        return self.lists.at(self.lexed.put(scanner, guard, self.lists.intern_set(found)))

    cdef inline IdList* guards_of(self, int32_t scanner, RegexId regex) noexcept:
        return self.lists.at(max(self.exit_guards.get(scanner, regex), NO_IDS))
