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
    NO_TEXT_YET = 1  # While a thread reads a key, its note is this plus the id of the text.
    OPENS_SET = -1  # The note just after the first byte of an OPENER.

cdef struct ItemKey:
    PositionId position
    ListId origin  # The items that wait for this rule.
    RegexId seen  # The keys that this rule has read.

cdef struct Item:
    int32_t stamp
    int32_t shortest  # To the end of the whole text.
    int32_t key_words
    PositionId position  # From here on, this is an `ItemKey`.
    ListId origin
    RegexId seen

cdef struct KeyText:
    int32_t note_before, byte


@cython.final
@cython.internal
cdef class Earley(Parser):
    cdef Positions ps
    cdef Summaries summaries
    cdef Interner items
    cdef Interner texts  # Of `KeyText`.
    cdef Memo origins  # By origin: its items' least length and first bytes.
    cdef Memo exit_sets
    cdef bint has_sets
    cdef int32_t stamp
    cdef priority_queue[pair[int64_t, int32_t]] predicted  # Rank and rule, and a waiting item.
    cdef Ids waiting
    cdef vector[int64_t] folding

    def __cinit__(self, root, TokenTable vocabulary, Walker walker):
        self.ps = Positions(self.rx, self.meter)
        self.summaries = Summaries(walker, self.ps, self.meter)
        cdef Item layout
        self.items = new_interner(self.meter, &layout, &layout.key_words)
        self.texts = new_lists(self.meter)
        self.exit_sets, self.origins = new_memo(self.meter), new_memo(self.meter)
        cdef RuleLoader loader = RuleLoader(self.ps, walker, vocabulary)
        cdef GuardFlow flow
        cdef PositionId start = loader.load_grammar(root)
        self.special_tokens, self.rule_names = loader.special_tokens, loader.rule_names
        self.has_checks, self.checks_text = loader.has_checks, loader.checks_text
        self.has_sets = loader.has_sets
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

    cdef inline Item* item_at(self, FrameId id) noexcept:
        return <Item*>self.items.record(id)

    cdef FrameId item(self, PositionId position, ListId origin, RegexId seen) except -1:
        cdef ItemKey key = ItemKey(position, origin, seen)
        cdef FrameId id = self.items.intern_struct(&key, sizeof(key))
        if self.item_at(id).shortest == UNKNOWN:
            self.item_at(id).shortest = add_lengths(
                self.ps.at(position).shortest, self.origins.get(origin, 0)
            )
        return id

    cdef ListId origin(self) except -1:
        """The origin for the items in `waiting`."""
        cdef ListId id = self.lists.intern_set(self.waiting)
        cdef FrameId item
        cdef int32_t shortest = INFINITE
        cdef ByteSetId first = NO_BYTES
        if self.origins.get(id, 0) == UNKNOWN:
            for item in self.waiting:
                shortest = min(shortest, self.item_at(item).shortest)
                first = self.rx.bytes.join(first, self.frame_first(item))
            self.origins.put(id, 0, shortest, first)
        return id

    cdef bint can_finish(self, FrameId closed_frame) except -1:
        return self.item_at(closed_frame).shortest == 0

    cdef int32_t frame_shortest(self, FrameId frame) except -1:
        return self.item_at(frame).shortest

    cdef ByteSetId frame_first(self, FrameId closed_frame) except -1:
        cdef Position* position = self.ps.at(self.item_at(closed_frame).position)
        cdef ByteSetId below = self.origins.lookup(self.item_at(closed_frame).origin, 0).other
        return self.rx.bytes.join(position.first, NO_BYTES if position.shortest else below)

    cdef int32_t note_after(self, int32_t note, int byte) except -1:
        cdef KeyText text = KeyText(note, byte)
        if note == OPENS_SET:
            return 0
        return NO_TEXT_YET + self.texts.intern_struct(&text, sizeof(text))

    cdef StateId openers(self, StateId id, bint opening) except -1:
        """The threads that have just opened a set, or else the others."""
        cdef Thread thread
        self.threads.clear()
        for thread in self.at(id).threads[:thread_count(self.at(id))]:
            if (thread.note == OPENS_SET) == opening:
                self.threads.push_back(thread)
        return self.intern_threads()

    cdef StateId for_search(self, StateId state) except -1:
        """Drops the text of a key. Otherwise a search would go on from each of its spellings."""
        cdef size_t i
        self.threads.clear()
        self.add_threads(state)
        for i in range(self.threads.size()):
            self.threads[i].note = min(self.threads[i].note, <int32_t>NO_TEXT_YET)
        return self.intern_threads()

    cdef FrameId close(self, Thread thread) except -2:
        if thread.note < NO_TEXT_YET:
            return thread.frame
        cdef Item* item = self.item_at(thread.frame)
        cdef Ids key
        self.list_key_text(thread.note, key)
        return self.item(item.position, item.origin, with_word(self.rx, item.seen, key))

    cdef int list_key_text(self, int32_t note, Ids& key) except -1:
        cdef KeyText* text
        while note != NO_TEXT_YET:
            text = <KeyText*>self.texts.at(note - NO_TEXT_YET).items
            key.push_back(text.byte)
            note = text.note_before
        reverse(key.begin(), key.end())
        return 0

    cdef StateId without_key_text(self, StateId id, Ids& key) except -1:
        """A key with endless ways to go on can block a later key only if that has its text too."""
        cdef Thread thread = self.at(id).threads[0]
        if thread_count(self.at(id)) > 1 or thread.note < NO_TEXT_YET or (
            not is_surely_infinite(self.rx, thread.lexeme)
        ):
            return id
        self.list_key_text(thread.note, key)
        thread.note = 0
        return self.states.intern_struct(&thread, sizeof(Thread))

    cdef int begin(self, Ids& frames, Guard guard, Input symbol) except -1:
        cdef FrameId id
        cdef RuleId rule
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
        self, PositionId position, ListId origin, RegexId seen, Guard guard, Input symbol
    ) except -1:
        """Scan `symbol` with the item's terminals, and note the rules that it calls."""
        cdef int byte = min(symbol, <int32_t>SPECIAL_BYTE)
        if not self.rx.bytes.has(self.ps.at(position).first, byte):
            return 0
        cdef Moves* moves
        if is_in_wide_keys(self.ps, self.ps.at(position)):
            moves = wide_key_moves(self.ps, self.ps.at(position).of.in_key, byte)
        else:
            moves = self.ps.moves(position)
        cdef Position* next
        cdef Move move
        cdef RegexId lexeme
        cdef int32_t note
        spend(4 + move_count(moves) // 2)
        for move in moves.items[:move_count(moves)]:
            next = self.ps.at(move.symbol)
            if not self.rx.bytes.has(next.first, byte):
                continue
            if next.kind == CALL:
                self.call(next.of.rule, move.next, origin, seen)
                continue
            if next.kind == CHECK:
                lexeme = self.rx.both(guard, next.of.guard)
                self.check(lexeme, self.item(move.next, origin, seen), symbol)
                continue
            lexeme, note = next.of.regex, OPENS_SET if next.kind == OPENER else 0
            if next.kind == SPECIAL:
                tokens = self.ps.lists.at(next.of.special.tokens)
                lexeme = EPSILON if set_has(tokens, symbol - FIRST_SPECIAL) else NOTHING
            else:
                if next.kind == KEY:
                    lexeme, note = self.rx.without(lexeme, seen), self.note_after(NO_TEXT_YET, byte)
                lexeme = step(self.rx, self.rx.under_guard(guard, lexeme), byte)
            if lexeme != NOTHING:
                self.threads.push_back(Thread(lexeme, self.item(move.next, origin, seen), note))
        return 0

    cdef int check(self, Guard guard, FrameId item, Input symbol) except -1:
        if symbol < FIRST_SPECIAL:
            if step(self.rx, guard, symbol) != NOTHING:
                self.ended.push_back(Ended(guard, item))
        elif symbol == NO_MORE_TEXT and self.rx.matches_at_end(guard):
            self.threads.push_back(Thread(EPSILON, item, 0))
        return 0

    cdef int call(self, RuleId rule, PositionId after, ListId origin, RegexId seen) except -1:
        cdef int64_t ranked = pack(self.ps.rules[rule].rank, rule)
        cdef FrameId item
        if after != DONE:
            self.predicted.push(pair[int64_t, int32_t](ranked, self.item(after, origin, seen)))
            return 0
        spend(self.lists.at(origin).count)
        for item in self.lists.at(origin).items[:self.lists.at(origin).count]:
            self.predicted.push(pair[int64_t, int32_t](ranked, item))
        return 0

    cdef bint may_follow(self, Thread thread, Input symbol) except -1:
        return self.rx.bytes.has(self.frame_first(thread.frame), min(symbol, <int32_t>SPECIAL_BYTE))

    cdef RegexId lexeme_for_mask(self, Thread thread, Ids& suspects) except -1:
        """Each key makes the next one's lexeme a new one, so the earlier keys are left out."""
        if thread.note < NO_TEXT_YET or self.item_at(thread.frame).seen == NOTHING:
            return thread.lexeme
        cdef Difference key = as_difference(self.rx, thread.lexeme)
        if key.dropped == NOTHING or key.guard != ANYTHING or (
            self.rx.at(thread.lexeme).flags & LOOKS_AHEAD
        ):
            return thread.lexeme
        suspects.push_back(self.walker.tokens_near_repeat(ROOT, key.known, key.dropped))
        return key.known

    cdef int follow(self, Thread thread, ListId exits, Ids& pieces, Ids& suspects) except -1:
        cdef Guard guard = self.rx.at(thread.lexeme).guard
        cdef int32_t tag = AFTER_KEY if thread.note >= NO_TEXT_YET else AT_FRONTIER
        if exits != NO_IDS:
            self.fold(self.as_exits(exits, tag), thread.frame, pieces, suspects)
        if guard == NOTHING:
            return 0
        # Adding the key to those seen takes time, which is wasted if the key goes on.
        if self.rx.at(thread.lexeme).first == NO_BYTES:
            tag, thread.frame = AT_FRONTIER, self.close(thread)
        exits = self.as_exits(self.walker.frontiers.before_token(guard), tag)
        self.fold(exits, thread.frame, pieces, suspects)
        return 0

    cdef ListId as_exits(self, ListId frontiers, int32_t kind) except -1:
        cdef ListId known = self.exit_sets.get(frontiers, kind)
        cdef FrontierId frontier
        cdef Ids exits
        if known != UNKNOWN:
            return known
        for frontier in self.rx.lists.at(frontiers).items[:self.rx.lists.at(frontiers).count]:
            exits.push_back(exit_of(frontier, kind))
        return self.exit_sets.put(frontiers, kind, self.ps.lists.intern_list(exits))

    cdef int fold(self, ListId exits, FrameId id, Ids& pieces, Ids& suspects) except -1:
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

    cdef inline ListId take_reports(self, ListId exits, RegexId seen, Ids& suspects) except -1:
        """`exits` without its reports. The tokens that they concern are added to `suspects`."""
        cdef Ids kept
        cdef int32_t reports = 0
        cdef int32_t* key
        cdef Exit exit
        cdef IdList* listed = self.ps.lists.at(exits)
        for exit in listed.items[:listed.count]:
            reports |= exit & KEY_BEGINS
        if not reports:
            return exits
        for exit in listed.items[:listed.count]:
            if exit_tag(exit) == SECOND_KEY:
                suspects.push_back(exit_id(exit))
            elif exit_tag(exit) != KEY_BEGINS:
                kept.push_back(exit)
            elif seen != NOTHING:
                key = self.ps.lists.at(exit_id(exit)).items
                suspects.push_back(self.walker.tokens_near_repeat(key[0], key[1], seen))
        return self.ps.lists.intern_list(kept)
