# The incremental Earley parser (Earley, "An efficient context-free parsing algorithm", 1970).
#
# An item is a position and an origin. The origin is not an index into a chart but the interned set
# of the items that wait for this rule, so the items form a graph-structured stack, and two texts
# that leave the same stack share their states. Only what can start with the next byte is predicted.
# A call in last place takes over its caller's origin, so right recursion adds no depth.
#
# A mask is a fold down that stack: each item's summary gives tokens, and the frontiers at which the
# items below it take over.

cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport reverse
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector

cdef enum:
    ACCEPT = 0  # The item at the bottom of every stack.
    NO_TEXT_YET = 1  # A thread's note while it reads a key: one more than the id of its text.

cdef struct Item:
    int32_t stamp
    int32_t shortest  # To the end of the whole text.
    int32_t key_words
    int32_t position, origin
    int32_t seen  # A regex of the keys that this rule has read.


@cython.final
@cython.internal
cdef class Earley(Parser):
    cdef Positions ps
    cdef Summaries summaries
    cdef Interner items
    cdef Interner texts  # Each is the text before and a byte.
    cdef Memo origins  # By origin: its items' least length and first bytes.
    cdef Memo exit_sets
    cdef int32_t stamp
    cdef priority_queue[pair[int64_t, int32_t]] predicted  # Rank and rule, and a waiting item.
    cdef Ids waiting
    cdef vector[int64_t] folding

    def __cinit__(self, root, TokenTable vocabulary, Walker walker):
        self.ps = Positions(self.rx, self.meter)
        self.summaries = Summaries(walker, self.ps, self.meter)
        self.items, self.texts = new_interner(self.meter, 2), new_lists(self.meter)
        self.exit_sets, self.origins = new_memo(self.meter), new_memo(self.meter)
        cdef RuleLoader loader = RuleLoader(self.ps, walker, vocabulary)
        cdef GuardFlow flow
        cdef int32_t start = loader.load_grammar(root)
        self.special_tokens = loader.special_tokens
        self.has_checks, self.checks_text = loader.has_checks, loader.checks_text
        make_set(self.special_tokens)
        if self.ps.at(start).guarded and self.ps.at(start).shortest != INFINITE:
            flow = GuardFlow(self.ps, self.meter)
            start = flow.prune(start)
            if flow.is_rough:
                self.unproved = {loader.names.get(id) or "a regex" for id in flow.far_terminals}
        if self.ps.at(start).shortest != INFINITE:
            self.origins.put(NO_IDS, 0, 0)
            self.waiting.push_back(self.item(DONE, NO_IDS, NOTHING))
            self.set_start(self.item(start, self.origin(), NOTHING), vocabulary.drops_leading_space)

    cdef inline Item* item_at(self, int32_t id) noexcept:
        return <Item*>self.items.record(id)

    cdef int32_t item(self, int32_t position, int32_t origin, int32_t seen) except -1:
        cdef int32_t id = self.items.intern_tuple(position, origin, seen)
        if self.item_at(id).shortest == UNKNOWN:
            self.item_at(id).shortest = add_lengths(
                self.ps.at(position).shortest, self.origins.get(origin, 0)
            )
        return id

    cdef int32_t origin(self) except -1:
        """The origin for the items in `waiting`."""
        cdef int32_t id = self.lists.intern_set(self.waiting), item
        cdef int32_t shortest = INFINITE, first = NO_BYTES
        if self.origins.get(id, 0) == UNKNOWN:
            for item in self.waiting:
                shortest = min(shortest, self.item_at(item).shortest)
                first = self.rx.bytes.join(first, self.frame_first(item))
            self.origins.put(id, 0, shortest, first)
        return id

    cdef bint can_finish(self, int32_t closed_frame) except -1:
        return self.item_at(closed_frame).shortest == 0

    cdef int32_t frame_shortest(self, int32_t frame) except -1:
        return self.item_at(frame).shortest

    cdef int32_t frame_first(self, int32_t closed_frame) except -1:
        cdef Position* position = self.ps.at(self.item_at(closed_frame).position)
        cdef int32_t below = self.origins.lookup(self.item_at(closed_frame).origin, 0).other
        return self.rx.bytes.join(position.first, NO_BYTES if position.shortest else below)

    cdef int32_t note_after(self, int32_t note, int byte) except -1:
        return NO_TEXT_YET + self.texts.intern_tuple(note, byte, 0)

    cdef int32_t for_search(self, int32_t state) except -1:
        """Without the text of a key, or each of its spellings would be searched on from."""
        cdef size_t i
        self.threads.clear()
        self.add_threads(state)
        for i in range(self.threads.size()):
            self.threads[i].note = min(self.threads[i].note, <int32_t>NO_TEXT_YET)
        return self.intern_threads()

    cdef int32_t close(self, Thread thread) except -2:
        if not thread.note:
            return thread.frame
        cdef Item* item = self.item_at(thread.frame)
        cdef Ids key
        while thread.note != NO_TEXT_YET:
            key.push_back(self.texts.at(thread.note - NO_TEXT_YET).items[1])
            thread.note = self.texts.at(thread.note - NO_TEXT_YET).items[0]
        reverse(key.begin(), key.end())
        return self.item(item.position, item.origin, with_word(self.rx, item.seen, key))

    cdef int begin(self, Ids& frames, int32_t guard, int32_t symbol) except -1:
        cdef int32_t id, rule
        cdef int64_t ranked
        cdef Item* item
        self.stamp = (self.stamp + 1) & INFINITE
        if self.stamp == 0:
            for id in range(self.items.count()):
                self.item_at(id).stamp = UNKNOWN
        while not self.predicted.empty():  # Left by a step that raised.
            self.predicted.pop()
        while not frames.empty():  # Complete.
            item = self.item_at(frames.back())
            frames.pop_back()
            if item.stamp != self.stamp:
                item.stamp = self.stamp
                self.expand(item.position, item.origin, item.seen, guard, symbol)
                if self.ps.at(item.position).shortest == 0 and self.rx.bytes.has(
                    self.origins.lookup(item.origin, 0).other, min(symbol, <int32_t>SPECIAL_BYTE)
                ):
                    spend(self.lists.at(item.origin).count)
                    extend(frames, self.lists.at(item.origin))
        while not self.predicted.empty():  # Predict, callers before callees.
            ranked = self.predicted.top().first
            self.waiting.clear()
            while not self.predicted.empty() and self.predicted.top().first == ranked:
                self.waiting.push_back(self.predicted.top().second)
                self.predicted.pop()
            rule = low_of(ranked)
            self.expand(self.ps.rules[rule].body, self.origin(), NOTHING, guard, symbol)
        return 0

    cdef int expand(
        self, int32_t position, int32_t origin, int32_t seen, int32_t guard, int32_t symbol
    ) except -1:
        """Scan `symbol` with the item's terminals, and note the rules that it calls."""
        cdef int byte = min(symbol, <int32_t>SPECIAL_BYTE)
        if not self.rx.bytes.has(self.ps.at(position).first, byte):
            return 0
        cdef Moves* moves = self.ps.moves(position)
        cdef Position* next
        cdef Move move
        cdef int32_t lexeme, note
        spend(4 + moves.words // 4)
        for move in moves.items[:moves.words // 2]:
            next = self.ps.at(move.symbol)
            if not self.rx.bytes.has(next.first, byte):
                continue
            if next.kind == CALL:
                self.call(next.a, move.next, origin, seen)
                continue
            if next.kind == CHECK:
                self.check(self.rx.both(guard, next.a), self.item(move.next, origin, seen), symbol)
                continue
            lexeme, note = next.a, 0
            if next.kind == SPECIAL:
                lexeme = EPSILON if set_has(self.ps.lists.at(next.b), symbol - FIRST_SPECIAL) else 0
            else:
                if next.kind == KEY:
                    lexeme, note = self.rx.without(lexeme, seen), self.note_after(NO_TEXT_YET, byte)
                lexeme = step(self.rx, self.rx.under_guard(guard, lexeme), byte)
            if lexeme != NOTHING:
                self.threads.push_back(Thread(lexeme, self.item(move.next, origin, seen), note))
        return 0

    cdef int check(self, int32_t guard, int32_t item, int32_t symbol) except -1:
        if symbol < FIRST_SPECIAL:
            if step(self.rx, guard, symbol) != NOTHING:
                self.ended.push_back(Move(guard, item))
        elif symbol == NO_MORE_TEXT and self.rx.matches_at_end(guard):
            self.threads.push_back(Thread(EPSILON, item, 0))
        return 0

    cdef int call(self, int32_t rule, int32_t after, int32_t origin, int32_t seen) except -1:
        cdef int64_t ranked = pack(self.ps.rules[rule].rank, rule)
        cdef int32_t item
        if after != DONE:
            self.predicted.push(pair[int64_t, int32_t](ranked, self.item(after, origin, seen)))
            return 0
        spend(self.lists.at(origin).count)
        for item in self.lists.at(origin).items[:self.lists.at(origin).count]:
            self.predicted.push(pair[int64_t, int32_t](ranked, item))
        return 0

    cdef int follow(self, Thread thread, int32_t exits, Ids& pieces, Ids& suspects) except -1:
        cdef int32_t guard = self.rx.at(thread.lexeme).guard
        if exits != NO_IDS:
            exits = self.as_exits(exits, AFTER_KEY if thread.note else AT_FRONTIER)
            self.fold(exits, thread.frame, pieces, suspects)
        if guard != NOTHING:
            exits = self.as_exits(self.walker.frontiers.before_token(guard), AT_FRONTIER)
            self.fold(exits, self.close(thread), pieces, suspects)
        return 0

    cdef int32_t as_exits(self, int32_t frontiers, int32_t kind) except -1:
        cdef int32_t known = self.exit_sets.get(frontiers, kind), frontier
        cdef Ids exits
        if known != UNKNOWN:
            return known
        for frontier in self.rx.lists.at(frontiers).items[:self.rx.lists.at(frontiers).count]:
            exits.push_back(exit_of(frontier, kind))
        return self.exit_sets.put(frontiers, kind, self.ps.lists.intern_list(exits))

    cdef int fold(self, int32_t exits, int32_t id, Ids& pieces, Ids& suspects) except -1:
        cdef Memo visited = None  # A stack without forks needs none.
        cdef Result summary
        cdef IdList* below
        cdef Item* item
        self.folding.clear()
        self.folding.push_back(pack(exits, id))
        while not self.folding.empty():
            exits, item = high_of(self.folding.back()), self.item_at(low_of(self.folding.back()))
            self.folding.pop_back()
            summary = self.summaries.of_set(exits, item.position)
            pieces.push_back(summary.value)
            exits = self.take_reports(summary.other, item.seen, suspects)
            below = self.lists.at(item.origin)
            if exits == NO_IDS:
                continue
            spend(1 + below.count)
            if below.count > 1 and visited is None:
                visited = new_scratch()
            for id in below.items[:below.count]:
                if visited is None or visited.add(exits, id):
                    self.folding.push_back(pack(exits, id))
        return 0

    cdef inline int32_t take_reports(self, int32_t exits, int32_t seen, Ids& suspects) except -1:
        """`exits` less its reports, which become suspects."""
        cdef Ids kept
        cdef int32_t exit, reports = 0
        cdef IdList* listed = self.ps.lists.at(exits)
        for exit in listed.items[:listed.count]:
            reports |= exit & KEY_BEGINS
        if not reports:
            return exits
        for exit in listed.items[:listed.count]:
            if exit & 3 == SECOND_KEY:
                suspects.push_back(exit >> 2)
            elif exit & 3 != KEY_BEGINS:
                kept.push_back(exit)
            elif seen != NOTHING:
                suspects.push_back(self.walker.tokens_below(exit >> 2, seen))
        return self.ps.lists.intern_list(kept)
