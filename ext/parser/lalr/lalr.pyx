# The LALR parser: Lark's table on a hash-consed stack, with Lark's indenter.
#
# Lark picks the lexer before it reduces, so a frame is a stack as the last shift left it, and the
# terminal being read. The stack moves only when that terminal ends. There are still several
# threads, one for each terminal that the text so far may turn out to be.

cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

cdef enum:
    NO_STACK = -1
    ACCEPTED = -2
    FIRST_COLUMN = 1  # While a thread reads a line break, its note is this plus the indentation.

cdef struct Stack:
    ListId shortest_gotos  # For each goto, the least length of the rest after it, once known.
    int32_t key_words
    LabelId label
    StackId below

cdef struct Frame:
    FrameId closed  # The frame after its terminal has been shifted, once known.
    int32_t key_words
    StackId stack
    ListId indents  # The column of each open block.
    LrSymbol terminal

cdef struct Indented:  # The edges of a frontier that the same blanks lead to.
    int32_t width, follows_line_break
    ListId frontiers


@cython.final
@cython.internal
cdef class Lalr(Parser):
    cdef LrTable table
    cdef Labels labels
    cdef LalrSummaries summaries
    cdef Interner stacks, configurations
    cdef Memo by_indentation

    def __cinit__(self, root, TokenTable vocabulary, Walker walker):
        self.table = LrTable(root, PatternLoader(walker), self.meter)
        self.labels = Labels(self.table, self.rx, self.meter)
        self.summaries = LalrSummaries(walker, self.labels, self.meter)
        cdef Stack stack
        cdef Frame frame
        self.stacks = new_interner(self.meter, &stack, &stack.key_words)
        self.configurations = new_interner(self.meter, &frame, &frame.key_words)
        self.by_indentation = new_memo(self.meter)
        cdef int32_t[2] bottom = [0, NO_STACK]
        cdef StackId empty = self.stacks.intern_struct(bottom, sizeof(bottom))
        cdef FrameId start = self.frame(empty, NO_IDS, IGNORED)
        if self.labels.is_viable(self.labels.at(0), IGNORED, ANYTHING):
            self.set_start(start, vocabulary.drops_leading_space)

    cdef inline Stack* stack_at(self, StackId id) noexcept:
        return <Stack*>self.stacks.record(id)

    cdef inline LrState top_state(self, StackId stack) noexcept:
        return self.labels.at(self.stack_at(stack).label).state

    cdef inline Frame* frame_at(self, FrameId id) noexcept:
        return <Frame*>self.configurations.record(id)

    cdef inline FrameId frame(self, StackId stack, ListId indents, LrSymbol terminal) except -1:
        cdef int32_t[3] key = [stack, indents, terminal]
        return self.configurations.intern_struct(key, sizeof(key))

    cdef inline StackId push(self, StackId stack, LrSymbol symbol) except -1:
        cdef int32_t[2] key = [self.labels.push(self.stack_at(stack).label, symbol), stack]
        return self.stacks.intern_struct(key, sizeof(key))

    cdef StackId shift(self, StackId stack, LrSymbol terminal) except -3:
        """The stack after `terminal`, or NO_STACK on an error, or ACCEPTED."""
        cdef Action* action
        while stack != NO_STACK:
            spend(2)
            action = self.table.action(self.top_state(stack), terminal)
            if action.target != UNKNOWN:
                return self.push(stack, terminal)
            if not action.nonterminal:
                break
            for _ in range(action.depth):
                stack = self.stack_at(stack).below
            if stack == NO_STACK:
                return ACCEPTED
            stack = self.push(stack, action.nonterminal)
        return NO_STACK

    cdef FrameId close(self, Thread thread) except -2:
        if not thread.note:
            return self.shifted(thread.frame)
        cdef Frame* frame = self.frame_at(self.shifted(thread.frame))
        cdef StackId stack = frame.stack
        cdef int32_t column = thread.note - FIRST_COLUMN
        cdef Ids indents
        extend(indents, self.lists.at(frame.indents))
        if column > (indents.back() if indents.size() else 0):
            indents.push_back(column)
            stack = self.shift(stack, self.table.indent)
        while indents.size() and column < indents.back():
            indents.pop_back()
            stack = self.shift(stack, self.table.dedent)
        if stack == NO_STACK or column != (indents.back() if indents.size() else 0):
            return UNKNOWN
        return self.frame(stack, self.lists.intern_list(indents), IGNORED)

    cdef FrameId shifted(self, FrameId id) except -1:
        """A frame after its terminal is shifted. Labels offer only terminals that can be."""
        cdef Frame* frame = self.frame_at(id)
        if frame.terminal == IGNORED:
            return id
        if frame.closed == UNKNOWN:
            stack = self.shift(frame.stack, frame.terminal)
            frame.closed = self.frame(stack, frame.indents, IGNORED)
        return frame.closed

    cdef int32_t note_after(self, int32_t note, int byte) except -1:
        if byte == c"\n":
            return FIRST_COLUMN
        return add_lengths(note, self.table.tab_width if byte == c"\t" else byte == c" ")

    cdef int begin(self, Ids& frames, Guard guard, Input symbol) except -1:
        cdef Frame* frame
        cdef Scanner* scanner
        cdef Scanned entry
        cdef Thread thread
        cdef FrameId id
        for id in frames:
            frame = self.frame_at(id)
            scanner = self.labels.scanner(self.stack_at(frame.stack).label)
            for entry in scanner.entries[:entry_count(scanner)]:
                if not self.rx.bytes.has(self.rx.at(entry.regex).first, symbol):
                    continue
                thread.lexeme = step(self.rx, self.rx.under_guard(guard, entry.regex), symbol)
                if thread.lexeme != NOTHING:
                    thread.frame = self.frame(frame.stack, frame.indents, entry.terminal)
                    thread.note = 0
                    if entry.terminal == self.table.newline:
                        thread.note = self.note_after(FIRST_COLUMN, symbol)
                    self.threads.push_back(thread)
        return 0

    cdef bint can_finish(self, FrameId closed_frame) except -1:
        cdef Frame* frame = self.frame_at(closed_frame)
        cdef StackId stack = frame.stack
        for _ in range(self.lists.at(frame.indents).count):
            stack = self.shift(stack, self.table.dedent)
        return stack != NO_STACK and self.labels.is_viable(
            self.labels.at(self.stack_at(stack).label), END_OF_TEXT, ANYTHING
        )

    cdef ByteSetId frame_first(self, FrameId closed_frame) except -1:
        cdef LabelId label = self.stack_at(self.frame_at(closed_frame).stack).label
        self.labels.scanner(label)
        return self.labels.at(label).first

    # Least lengths, from the grammar's rules alone.

    cdef int32_t frame_shortest(self, FrameId frame) except -1:
        cdef StackId stack = self.frame_at(self.shifted(frame)).stack
        cdef StackId below = self.stack_at(stack).below
        cdef Ids unmeasured
        while below != NO_STACK and self.stack_at(below).shortest_gotos == UNKNOWN:
            unmeasured.push_back(below)
            below = self.stack_at(below).below
        while not unmeasured.empty():
            self.measure_gotos(unmeasured.back())
            unmeasured.pop_back()
        return self.shortest_above(self.top_state(stack), self.stack_at(stack).below, NULL)

    cdef int measure_gotos(self, StackId stack) except -1:
        cdef LrState state = self.top_state(stack)
        cdef int32_t length
        cdef Ids lengths
        cdef bint changed = True
        cdef size_t i
        lengths.resize(self.table.gotos[state].size(), INFINITE)
        while changed:
            changed = False
            spend(lengths.size())
            for i in range(lengths.size()):
                length = self.table.action(state, self.table.gotos[state][i]).target
                length = self.shortest_above(length, stack, lengths.data())
                changed |= length < lengths[i]
                lengths[i] = length
        self.stack_at(stack).shortest_gotos = self.lists.intern_list(lengths)
        return 0

    cdef int32_t shortest_above(self, LrState state, StackId stack, int32_t* own_gotos) noexcept:
        """For `state` on top of `stack`, whose lengths are `own_gotos` while being worked out."""
        cdef KernelItem item
        cdef int32_t best = INFINITE, after
        cdef StackId base
        cdef int32_t* gotos
        for item in self.table.kernels[state]:
            base, after = stack, 0
            for _ in range(item.depth - 1):
                base = self.stack_at(base).below
            if base != NO_STACK:
                gotos = own_gotos
                if base != stack or not own_gotos:
                    gotos = &self.lists.at(self.stack_at(base).shortest_gotos).items[0]
                after = gotos[self.table.goto_index(self.top_state(base), item.nonterminal)]
            best = min(best, add_lengths(item.shortest_rest, after))
        return best

    # Masks.

    cdef int follow(self, Thread thread, ListId exits, Ids& pieces, Ids& suspects) except -1:
        cdef Guard guard = self.rx.at(thread.lexeme).guard
        cdef int32_t note = thread.note
        cdef FrontierId frontier
        cdef IdList* parts
        cdef Indented part
        if guard != NOTHING:
            self.fold(self.walker.frontiers.before_token(guard), thread, pieces, suspects)
        if not note:
            return self.fold(exits, thread, pieces, suspects)
        for frontier in self.rx.lists.at(exits).items[:self.rx.lists.at(exits).count]:
            parts = self.split_by_indentation(frontier)
            for part in (<Indented*>parts.items)[:structs_in(parts.count, sizeof(Indented))]:
                thread.note = FIRST_COLUMN if part.follows_line_break else note
                thread.note = add_lengths(thread.note, part.width)
                self.fold(part.frontiers, thread, pieces, suspects)
        return 0

    cdef IdList* split_by_indentation(self, FrontierId id) except NULL:
        """The edges of a frontier, as a list of `Indented`."""
        cdef ListId known = self.by_indentation.get(id, 0)
        if known != UNKNOWN:
            return self.lists.at(known)
        cdef Frontiers frontiers = self.walker.frontiers
        cdef Trie trie = self.walker.trie
        cdef vector[int64_t] widths
        cdef Edge edge
        cdef NodeId node
        cdef int32_t width
        cdef Ids parts
        cdef size_t i
        for edge in frontiers.at(id).edges[:frontiers.size(id)]:
            node, width = trie.parent[edge_node(edge)], 0
            while node and trie.label[node] != c"\n":
                node, width = trie.parent[node], self.note_after(width, trie.label[node])
            widths.push_back(pack(2 * width + (node != 0), edge))
        sort(widths.begin(), widths.end())
        frontiers.start()
        for i in range(widths.size()):
            frontiers.under(frontiers.at(id).guard).push_back(low_of(widths[i]))
            if i + 1 == widths.size() or high_of(widths[i + 1]) != high_of(widths[i]):
                parts.push_back(high_of(widths[i]) // 2)
                parts.push_back(high_of(widths[i]) % 2)
                parts.push_back(frontiers.finish())
                frontiers.start()
        return self.lists.at(self.by_indentation.put(id, 0, self.lists.intern_list(parts)))

    cdef int fold(self, ListId frontiers, Thread thread, Ids& pieces, Ids& suspects) except -1:
        cdef FrameId frame = UNKNOWN if frontiers == NO_IDS else self.close(thread)
        cdef int32_t id
        if frame == UNKNOWN:
            return 0
        cdef LalrSummaries summaries = self.summaries
        cdef Stack* stack = self.stack_at(self.frame_at(frame).stack)
        cdef Result summary = summaries.read(frontiers, stack.label, 0)
        cdef IdList* pending
        cdef bint is_reducing = True
        while is_reducing:
            pieces.push_back(self.walker.pieces.flatten(summary.value))
            pending, is_reducing = summaries.lists.at(summary.other), False
            for id in pending.items[:pending.count]:
                is_reducing |= summaries.at(id).terminal != NO_TERMINAL
            if is_reducing:
                stack = self.stack_at(stack.below)
                summary = summaries.land(summary.other, stack.label, 0)
        for id in pending.items[:pending.count]:
            suspects.push_back(summaries.at(id).suspects)
        return 0
