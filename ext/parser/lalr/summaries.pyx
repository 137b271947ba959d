# The LALR counterpart of summaries: which tokens fit before a label is popped.
#
# Where a rule's summary ends at frontiers, a label's ends in *reductions under way*: a terminal has
# been read, and some states must be popped before it can be shifted. The fold carries these down
# the stack, and each label takes up those that end on it.

cimport cython
from libc.stdint cimport int32_t

cdef struct Pending:  # A reduction under way, or else only a report of suspects.
    ListId exits  # The set of frontiers after the terminal.
    LrSymbol terminal, nonterminal
    int32_t depth  # How many states are still to be popped. It is 0 in a report.
    PieceId suspects


@cython.final
@cython.internal
cdef class LalrSummaries:
    """Each result is a piece and a set of `Pending`."""

    cdef Walker walker
    cdef Labels labels
    cdef LrTable table
    cdef Interner pendings, lists
    cdef Memo by_frontier, by_frontier_set, by_terminal, by_pending_set

    def __cinit__(self, Walker walker, Labels labels, Meter meter):
        self.walker, self.labels, self.table = walker, labels, labels.table
        self.pendings, self.lists = new_interner(meter), new_lists(meter)
        self.by_frontier, self.by_frontier_set = new_memo(meter), new_memo(meter)
        self.by_terminal, self.by_pending_set = new_memo(meter), new_memo(meter)

    cdef inline Pending* at(self, int32_t id) noexcept:
        return <Pending*>self.pendings.at(id).items

    cdef inline int32_t pending(self, Pending key) except -1:
        return self.pendings.intern_struct(&key, sizeof(key))

    cdef Result remember(self, Memo memo, int key, int label, Ids& pieces, Ids& pending) except *:
        spend(8 + pieces.size() + pending.size())
        cdef Result result = Result(self.walker.pieces.join(pieces), self.lists.intern_set(pending))
        memo.put(key, label, result.value, result.other)
        return result

    cdef inline int add(self, Result result, Ids& pieces, Ids& pending) except -1:
        pieces.push_back(result.value)
        return extend(pending, self.lists.at(result.other))

    cdef Result read(self, ListId frontiers, LabelId label, int depth) except *:
        """With `label` on top, read on from a set of frontiers."""
        cdef Result known = self.by_frontier_set.lookup(frontiers, label)
        if known.value != UNKNOWN:
            return known
        cdef IdList* ids = self.walker.rx.lists.at(frontiers)
        cdef Ids pieces, pending
        cdef FrontierId frontier
        check_nesting(depth)
        for frontier in ids.items[:ids.count]:
            known = self.by_frontier.lookup(frontier, label)
            if known.value == UNKNOWN:
                known = self.read_one(frontier, label, depth + 1)
            self.add(known, pieces, pending)
        return self.remember(self.by_frontier_set, frontiers, label, pieces, pending)

    cdef Result read_one(self, FrontierId frontier, LabelId label, int depth) except *:
        cdef Scanner* scanner = self.labels.scanner(label)
        cdef Regexes rx = self.walker.rx
        cdef Ids pieces, pending
        cdef Scanned entry
        cdef Split inside
        cdef ByteSetId first = self.walker.frontiers.at(frontier).first
        cdef FrontierId later
        cdef PieceId suspects
        for entry in scanner.entries[:entry_count(scanner)]:
            if not rx.bytes.overlap(first, rx.at(entry.regex).first):
                continue
            inside = self.walker.split(frontier, entry.regex)
            pieces.push_back(inside.piece)
            if inside.exits == NO_IDS:
                continue
            if entry.terminal == IGNORED:
                self.add(self.read(inside.exits, label, depth), pieces, pending)
            elif entry.terminal != self.table.newline:
                self.add(self.feed(inside.exits, entry.terminal, label, depth), pieces, pending)
            else:  # What follows depends on the open blocks. Few tokens hold a whole line break.
                for later in rx.lists.at(inside.exits).items[:rx.lists.at(inside.exits).count]:
                    suspects = self.walker.tokens_below(later)
                    pending.push_back(self.pending(Pending(NO_IDS, NO_TERMINAL, 0, 0, suspects)))
        return self.remember(self.by_frontier, frontier, label, pieces, pending)

    cdef Result feed(self, ListId exits, LrSymbol terminal, LabelId label, int depth) except *:
        """With `label` on top, parse a terminal and read on."""
        cdef Pending reduction = Pending(exits, terminal, 0, 0, NO_PIECE)
        cdef int32_t key = self.pending(reduction)
        cdef LabelId pushed
        cdef Result above = self.by_terminal.lookup(key, label)
        if above.value != UNKNOWN:
            return above
        cdef Action* action = self.table.action(self.labels.at(label).state, terminal)
        cdef Ids pieces, pending
        check_nesting(depth)
        if action.target != UNKNOWN:
            above = self.read(exits, self.labels.push(label, terminal), depth)
        elif action.depth == 0:
            pushed = self.labels.push(label, action.nonterminal)
            above = self.feed(exits, terminal, pushed, depth + 1)
        else:
            reduction.nonterminal, reduction.depth = action.nonterminal, action.depth
            pending.push_back(self.pending(reduction))
            return self.remember(self.by_terminal, key, label, pieces, pending)
        pieces.push_back(above.value)
        self.add(self.land(above.other, label, depth), pieces, pending)
        return self.remember(self.by_terminal, key, label, pieces, pending)

    cdef Result land(self, ListId arriving, LabelId label, int depth) except *:
        """Go on with a set of reductions that have just popped the state above `label`."""
        cdef Result result = self.by_pending_set.lookup(arriving, label)
        if result.value != UNKNOWN:
            return result
        cdef Ids pieces, pending, work
        cdef Pending next
        cdef LabelId above
        extend(work, self.lists.at(arriving))
        while not work.empty():
            next = self.at(work.back())[0]
            work.pop_back()
            spend(2)
            if next.depth == 1:
                above = self.labels.push(label, next.nonterminal)
                self.add(self.feed(next.exits, next.terminal, above, depth + 1), pieces, work)
            else:
                next.depth = max(next.depth - 1, 0)
                pending.push_back(self.pending(next))
        return self.remember(self.by_pending_set, arriving, label, pieces, pending)
