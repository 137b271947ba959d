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
    LrState target  # The state to shift to, or UNKNOWN.
    int32_t goto_index  # For a nonterminal: its place in the state's `gotos`.
    LrSymbol nonterminal  # What to reduce to, or 0 if there is no reduction.
    int32_t depth  # How many states that reduction pops.

cdef struct KernelItem:
    LrSymbol nonterminal
    int32_t depth, shortest_rest
    bint has_open_bracket

cdef struct Scanned:
    LrSymbol terminal
    RegexId regex


@cython.final
@cython.internal
cdef class LrTable:
    cdef int32_t state_count, symbol_count, terminal_count
    cdef vector[Action] actions  # By state and symbol.
    cdef vector[vector[KernelItem]] kernels
    cdef vector[Ids] gotos  # By state: the nonterminals that it has a target for.
    cdef vector[Ids] predecessors
    cdef Ids entered_by  # By state: the symbol.
    cdef Ids scanner_of
    cdef vector[vector[Scanned]] scanners
    cdef LrSymbol newline, indent, dedent
    cdef int32_t tab_width

    def __cinit__(self, table, PatternLoader patterns, Meter meter):
        cdef LrState state, target
        cdef LrSymbol symbol
        self.state_count, self.symbol_count = len(table.states), table.symbol_count
        self.terminal_count = table.terminal_count
        self.newline, self.indent, self.dedent, self.tab_width = (
            table.indentation or (NO_TERMINAL, NO_TERMINAL, NO_TERMINAL, 0)
        )
        spend(<int64_t>self.state_count * self.symbol_count)
        self.actions.resize(<size_t>self.state_count * self.symbol_count, Action(UNKNOWN, 0, 0, 0))
        meter.bytes += self.actions.size() * sizeof(Action)
        self.kernels.resize(self.state_count)
        self.gotos.resize(self.state_count)
        self.predecessors.resize(self.state_count)
        self.entered_by.resize(self.state_count, NO_TERMINAL)
        for state, (shifts, reductions, kernel, scanner) in enumerate(table.states):
            for symbol, target in shifts.items():
                self.action(state, symbol)[0] = Action(target, self.gotos[state].size(), 0, 0)
                self.entered_by[target] = symbol
                self.predecessors[target].push_back(state)
                if symbol >= self.terminal_count:
                    self.gotos[state].push_back(symbol)
            for symbol, (nonterminal, depth) in reductions.items():
                self.action(state, symbol)[0] = Action(UNKNOWN, 0, nonterminal, depth)
            for nonterminal, depth, rest, is_open in kernel:
                self.kernels[state].push_back(KernelItem(nonterminal, depth, rest, is_open))
            self.scanner_of.push_back(scanner)
        for scanner in table.scanners:
            self.scanners.resize(self.scanners.size() + 1)
            for terminal, pattern in scanner:
                self.scanners.back().push_back(Scanned(terminal, patterns.load(pattern, False, 0)))

    cdef inline Action* action(self, LrState state, LrSymbol symbol) noexcept:
        return &self.actions[<size_t>state * self.symbol_count + symbol]

    cdef inline int32_t goto_index(self, LrState state, LrSymbol nonterminal) noexcept:
        return self.action(state, nonterminal).goto_index

    cdef int32_t item_index(self, LrState state, LrSymbol nonterminal, int32_t depth) noexcept:
        cdef int32_t i = 0
        while (
            self.kernels[state][i].nonterminal != nonterminal
            or self.kernels[state][i].depth != depth
        ):
            i += 1
        return i
