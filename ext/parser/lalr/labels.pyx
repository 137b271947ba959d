# Labels: LR states that know which lookaheads the stack below them can finish from.
#
# A label is a state and, for each kernel item, the lookaheads on which reducing it leads to an end.
# The stack below matters for nothing else, so whether a terminal is a dead end is one bit of
# the top label. Labels are much like canonical LR(1) states, and are made as texts reach them.

cimport cython
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

cdef struct Inherited:  # What the stack below a label means for one of its kernel items.
    ListId lookaheads  # Those on which reducing it leads to an end, as a bit vector.
    int32_t began_in_brackets

cdef struct Label:
    ListId viable  # The lookaheads that can come next, as a bit vector.
    ListId viable_gotos  # The same after each goto, once known.
    ListId scanner  # The viable part of the state's scanner, once known.
    ByteSetId first
    int32_t key_words
    LrState state
    Inherited inherited[1]

cdef struct Scanner:
    int32_t key_words
    Scanned entries[1]


cdef inline int32_t entry_count(Scanner* scanner) noexcept:
    return structs_in(scanner.key_words, sizeof(Scanned))


cdef inline int add_inherited(Ids& key, Inherited inherited) except -1:
    key.push_back(inherited.lookaheads)
    key.push_back(inherited.began_in_brackets)
    return 0


@cython.final
@cython.internal
cdef class Labels:
    cdef LrTable table
    cdef Regexes rx
    cdef Lookaheads lookaheads
    cdef Exits exits
    cdef Interner labels, lists
    cdef Memo pushes

    def __cinit__(self, LrTable table, Regexes rx, Meter meter):
        self.table, self.rx = table, rx
        self.lookaheads = Lookaheads(table, rx, meter)
        self.exits = Exits(table, self.lookaheads, meter)
        cdef Label layout
        self.labels, self.lists = new_interner(meter, &layout, &layout.key_words), new_lists(meter)
        self.pushes = new_memo(meter)
        cdef Ids any_lookahead, start
        any_lookahead.resize(self.exits.words, -1)
        start.push_back(0)
        add_inherited(start, Inherited(self.lists.intern_list(any_lookahead), False))
        self.intern(start)

    cdef inline Label* at(self, LabelId id) noexcept:
        return <Label*>self.labels.record(id)

    cdef inline bint in_brackets(self, Label* label) noexcept:
        cdef KernelItem* item = &self.table.kernels[label.state][0]
        return label.inherited[0].began_in_brackets or item.has_open_bracket

    cdef LabelId intern(self, Ids& key) except -1:
        cdef LabelId id = self.labels.intern_list(key)
        if self.at(id).viable == UNKNOWN:
            self.at(id).viable = self.viable_for(key)
        return id

    cdef ListId viable_for(self, Ids& key) except -1:
        cdef Ids wanted, viable
        cdef Inherited inherited
        for inherited in (<Inherited*>&key[1])[:self.table.kernels[key[0]].size()]:
            extend(wanted, self.lists.at(inherited.lookaheads))
        self.exits.find_viable(key[0], wanted, viable)
        return self.lists.intern_list(viable)

    cdef int key_above(self, Label* below, LrSymbol symbol, int32_t* gotos, Ids& key) except -1:
        cdef KernelItem item
        cdef int32_t index
        key.clear()
        key.push_back(self.table.action(below.state, symbol).target)
        for item in self.table.kernels[key[0]]:
            if item.depth == 1:
                index = self.table.goto_index(below.state, item.nonterminal)
                add_inherited(key, Inherited(gotos[index], self.in_brackets(below)))
            else:
                index = self.table.item_index(below.state, item.nonterminal, item.depth - 1)
                add_inherited(key, below.inherited[index])
        return 0

    cdef inline LabelId push(self, LabelId id, LrSymbol symbol) except -1:
        cdef LabelId known = self.pushes.get(id, symbol)
        return known if known != UNKNOWN else self.pushes.put(id, symbol, self.above(id, symbol))

    cdef LabelId above(self, LabelId id, LrSymbol symbol) except -1:
        cdef Label* label = self.at(id)
        cdef Ids key
        if label.viable_gotos == UNKNOWN:
            label.viable_gotos = self.find_viable_gotos(label)
        self.key_above(label, symbol, &self.lists.at(label.viable_gotos).items[0], key)
        return self.intern(key)

    cdef ListId find_viable_gotos(self, Label* label) except -1:
        """A least fixpoint: left recursion makes a goto's lookaheads depend on themselves."""
        cdef Ids* symbols = &self.table.gotos[label.state]
        cdef Ids gotos, key, nothing
        cdef vector[Ids] last_keys
        cdef bint changed = True
        cdef size_t i
        nothing.resize(self.exits.words)
        gotos.resize(symbols.size(), self.lists.intern_list(nothing))
        last_keys.resize(symbols.size())
        while changed:
            changed = False
            for i in range(symbols.size()):
                self.key_above(label, symbols[0][i], gotos.data(), key)
                if key != last_keys[i]:
                    gotos[i], changed = self.viable_for(key), True
                    last_keys[i].swap(key)
        return self.lists.intern_list(gotos)

    cdef bint is_viable(self, Label* label, LrSymbol terminal, Guard guard) except -1:
        """Whether the text can be finished after `terminal` has ended under `guard`."""
        cdef int32_t* viable = &self.lists.at(label.viable).items[0]
        cdef int32_t* of_ending = self.lookaheads.of_ending.data()
        cdef IdList* next
        cdef int32_t id
        if terminal >= 0:
            return has_bit(viable, of_ending[self.lookaheads.ids.get(terminal, guard)])
        next = self.lookaheads.lex(self.table.scanner_of[label.state], guard)
        for id in next.items[:next.count]:
            if has_bit(viable, of_ending[id]):
                return True
        return False

    cdef inline Scanner* scanner(self, LabelId id) except NULL:
        if self.at(id).scanner == UNKNOWN:
            self.narrow_scanner(self.at(id))
        return <Scanner*>self.lists.at(self.at(id).scanner)

    cdef int narrow_scanner(self, Label* label) except -1:
        cdef int32_t scanner = self.table.scanner_of[label.state]
        cdef ByteSetId first = NO_BYTES
        cdef Guard guard
        cdef bint is_inside = self.in_brackets(label)
        cdef LrSymbol absent = self.table.newline if is_inside else IGNORED_IN_BRACKETS
        cdef ListId dead_set
        cdef Ids entries, dead
        cdef Scanned entry
        cdef IdList* guards
        for entry in self.table.scanners[scanner]:
            guards = self.lookaheads.guards_of(scanner, entry.regex)
            dead.clear()
            for guard in guards.items[:guards.count]:
                if not self.is_viable(label, entry.terminal, guard):
                    dead.push_back(guard)
            if entry.terminal != absent and <int32_t>dead.size() < guards.count:
                entries.push_back(max(entry.terminal, <int32_t>IGNORED))
                dead_set = self.rx.lists.intern_list(dead)
                entries.push_back(self.rx.except_guards(entry.regex, dead_set))
                first = self.rx.bytes.join(first, self.rx.at(entry.regex).first)
        label.first, label.scanner = first, self.lists.intern_list(entries)
        return 0
