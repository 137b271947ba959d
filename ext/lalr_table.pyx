# An `ir.LalrTable` as flat arrays.

cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

cdef enum:  # In place of a terminal. The negative ones are those of `ir.LalrTable`.
    END_OF_TEXT = 0
    IGNORED = -1
    IGNORED_IN_BRACKETS = -2
    NO_TERMINAL = -3

cdef struct Action:
    int32_t target  # The state to shift to, or UNKNOWN.
    int32_t nonterminal, depth  # The reduction; its nonterminal is 0 if there is none.

cdef struct KernelItem:
    int32_t nonterminal, depth, shortest_rest
    bint has_open_bracket

cdef struct Scanned:
    int32_t terminal, regex


@cython.final
@cython.internal
cdef class LrTable:
    cdef int32_t state_count, symbol_count, terminal_count
    cdef vector[Action] actions  # By state and symbol. A goto's `depth` is its index.
    cdef vector[vector[KernelItem]] kernels
    cdef vector[Ids] gotos  # By state: the nonterminals that it has a target for.
    cdef vector[Ids] predecessors
    cdef Ids entered_by  # By state: the symbol.
    cdef Ids scanner_of
    cdef vector[vector[Scanned]] scanners
    cdef int32_t newline, indent, dedent, tab_width

    def __cinit__(self, table, PatternLoader patterns, Meter meter):
        cdef int32_t state, symbol, target
        self.state_count, self.symbol_count = len(table.states), table.symbol_count
        self.terminal_count = table.terminal_count
        self.newline, self.indent, self.dedent, self.tab_width = (
            table.indentation or (NO_TERMINAL, NO_TERMINAL, NO_TERMINAL, 0)
        )
        spend(<int64_t>self.state_count * self.symbol_count)
        self.actions.resize(<size_t>self.state_count * self.symbol_count, Action(UNKNOWN, 0, 0))
        meter.bytes += self.actions.size() * sizeof(Action)
        self.kernels.resize(self.state_count)
        self.gotos.resize(self.state_count)
        self.predecessors.resize(self.state_count)
        self.entered_by.resize(self.state_count, NO_TERMINAL)
        for state, (shifts, reductions, kernel, scanner) in enumerate(table.states):
            for symbol, target in shifts.items():
                self.action(state, symbol)[0] = Action(target, 0, self.gotos[state].size())
                self.entered_by[target] = symbol
                self.predecessors[target].push_back(state)
                if symbol >= self.terminal_count:
                    self.gotos[state].push_back(symbol)
            for symbol, (nonterminal, depth) in reductions.items():
                self.action(state, symbol)[0] = Action(UNKNOWN, nonterminal, depth)
            for nonterminal, depth, rest, is_open in kernel:
                self.kernels[state].push_back(KernelItem(nonterminal, depth, rest, is_open))
            self.scanner_of.push_back(scanner)
        for scanner in table.scanners:
            self.scanners.resize(self.scanners.size() + 1)
            for terminal, pattern in scanner:
                self.scanners.back().push_back(Scanned(terminal, patterns.load(pattern, False, 0)))

    cdef inline Action* action(self, int32_t state, int32_t symbol) noexcept:
        return &self.actions[<size_t>state * self.symbol_count + symbol]

    cdef inline int32_t goto_index(self, int32_t state, int32_t nonterminal) noexcept:
        return self.action(state, nonterminal).depth

    cdef int32_t item_index(self, int32_t state, int32_t nonterminal, int32_t depth) noexcept:
        cdef int32_t i = 0
        while (
            self.kernels[state][i].nonterminal != nonterminal
            or self.kernels[state][i].depth != depth
        ):
            i += 1
        return i
