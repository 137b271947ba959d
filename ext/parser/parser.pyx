# What the Earley and LALR parsers share: states, stepping them by bytes, and their masks.
#
# A state is an interned set of *threads*. A thread is what is left of one terminal, and a *frame*:
# the parser's own record of what follows that terminal. So the parser itself runs only where a
# terminal ends, and both steps and masks are remembered by state.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.algorithm cimport binary_search, search, sort
from libcpp.vector cimport vector

cdef enum:
    NO_STATE = 0
    FIRST_SPECIAL = 256  # The parser reads bytes, and special tokens as this plus their id.
    NO_MORE_TEXT = INFINITE  # Read only by a lookahead between terminals.

cdef struct Thread:
    RegexId lexeme  # What is left of the terminal.
    FrameId frame
    int32_t note  # What the parser needs to know of the terminal's text so far, or 0.

cdef struct Ended:  # A terminal has just ended under `guard`.
    Guard guard
    FrameId frame

cdef struct State:
    PieceId piece  # It allows these tokens, except for the list of `vetoes`.
    ListId vetoes
    int32_t can_end, shortest
    ByteSetId first
    int32_t key_words
    Thread threads[1]


cdef inline int32_t thread_count(State* state) noexcept:
    return structs_in(state.key_words, sizeof(Thread))


cdef bint thread_precedes(const Thread& one, const Thread& other) noexcept nogil:
    if one.lexeme != other.lexeme:
        return one.lexeme < other.lexeme
    return one.frame < other.frame if one.frame != other.frame else one.note < other.note


@cython.internal
cdef class Parser:
    cdef Walker walker
    cdef Regexes rx
    cdef Meter meter
    cdef Interner states, lists
    cdef Memo steps
    cdef StateId start  # NO_STATE if no text matches.
    cdef FrameId start_frame
    cdef bint drops_leading_space, is_paused
    cdef Ids special_tokens  # Those that the grammar names, sorted.
    cdef bint has_checks, checks_text
    cdef dict rule_names  # Only for the printer.
    cdef set unproved  # The names of terminals that may lead to a dead end, or None.
    cdef vector[Thread] threads
    cdef vector[Ended] ended
    cdef Ids frames

    def __cinit__(self, root, TokenTable vocabulary, Walker walker):
        self.walker, self.rx, self.meter = walker, walker.rx, Meter()
        cdef State layout
        self.states = new_interner(self.meter, &layout, &layout.key_words)
        self.lists = new_lists(self.meter)
        self.states.intern(NULL, 0)
        self.steps = new_memo(self.meter)

    # What each parser provides.

    cdef FrameId close(self, Thread thread) except -2:
        """The frame once the thread's terminal has ended; UNKNOWN if it cannot end here."""
        raise NotImplementedError

    cdef int begin(self, Ids& frames, Guard guard, Input symbol) except -1:
        """Add to `threads` each terminal that closed `frames` can begin with `symbol`."""
        raise NotImplementedError

    cdef int32_t note_after(self, int32_t note, int byte) except -1:
        raise NotImplementedError

    cdef bint can_finish(self, FrameId closed_frame) except -1:
        raise NotImplementedError

    cdef ByteSetId frame_first(self, FrameId closed_frame) except -1:
        """A set that holds every byte that can come next."""
        raise NotImplementedError

    cdef int32_t frame_shortest(self, FrameId frame) except -1:
        raise NotImplementedError

    cdef int follow(self, Thread thread, ListId exits, Ids& pieces, Ids& suspects) except -1:
        """Add the tokens that go on from `exits`, or from the start of a token, after the thread's
        terminal. Those that only stepping the parser can decide go to `suspects`.
        """
        raise NotImplementedError

    cdef bint may_follow(self, Thread thread, Input symbol) except -1:
        """A quick test that can spare closing a thread with a note."""
        return True

    cdef RegexId lexeme_for_mask(self, Thread thread, Ids& suspects) except -1:
        """The thread's lexeme, or a wider one. The tokens that tell them apart go to `suspects`."""
        return thread.lexeme

    cdef StateId without_key_text(self, StateId id, Ids& key) except -1:
        """A state that allows the same tokens, except maybe those that hold the text `key`."""
        return id

    cdef StateId for_search(self, StateId state) except -1:
        """One id for all states that are equally far from an end by the same ways."""
        return state

    # What is built on that.

    cdef inline State* at(self, StateId id) noexcept:
        return <State*>self.states.record(id)

    cdef inline bint must_be_left(self) noexcept:
        return self.is_paused or self.meter.is_over_budget() or self.walker.meter.is_over_budget()

    cdef void make_room(self, int64_t own_before, int64_t shared_before) noexcept:
        """Widen the budgets by the growth since these sizes, which every generation would need."""
        cdef Meter shared = self.walker.meter
        self.meter.least_budget += 2 * (self.meter.bytes - own_before)
        shared.least_budget = max(shared.least_budget, 2 * (shared.bytes - shared_before))

    cdef int set_start(self, FrameId frame, bint drops_leading_space) except -1:
        self.start_frame, self.drops_leading_space = frame, drops_leading_space
        self.start = self.start_after(b"")
        return 0

    cdef StateId start_after(self, bytes lead) except -1:
        """The state that reads `lead` and then a text of the grammar."""
        cdef Regexes rx = self.rx
        cdef RegexId literal = rx.literal(lead, len(lead)), space = rx.single_byte[c" "]
        if literal == NOTHING:
            return NO_STATE
        self.threads.clear()
        if self.drops_leading_space and space != NOTHING and not lead.endswith(b" "):
            self.threads.push_back(Thread(rx.concat(literal, space), self.start_frame, 0))
            literal = rx.concat(literal, rx.ahead(rx.negate(rx.starts_with(space))))
        self.threads.push_back(Thread(literal, self.start_frame, 0))
        return self.intern_threads()

    cdef StateId intern_threads(self) except -1:
        cdef size_t i, kept = min(self.threads.size(), <size_t>1)
        sort(self.threads.begin(), self.threads.end(), thread_precedes)
        for i in range(1, self.threads.size()):
            if thread_precedes(self.threads[kept - 1], self.threads[i]):
                self.threads[kept] = self.threads[i]
                kept += 1
        return self.states.intern_struct(self.threads.data(), kept * sizeof(Thread))

    cdef inline StateId scan(self, StateId state, Input symbol) except -1:
        cdef StateId known = self.steps.get(state, symbol)
        if known != UNKNOWN:
            return known
        return self.steps.put(state, symbol, self.scan_threads(self.at(state), symbol))

    cdef StateId scan_threads(self, State* state, Input symbol) except -1:
        cdef Regexes rx = self.rx
        cdef Thread thread
        cdef RegexId rest
        cdef Guard guard
        cdef FrameId frame
        cdef int32_t note
        cdef size_t i, kept
        spend(8 + 3 * thread_count(state))
        self.threads.clear()
        self.ended.clear()
        for thread in state.threads[:thread_count(state)]:
            guard = rx.at(thread.lexeme).guard
            if symbol >= FIRST_SPECIAL:  # For a guard, the text ends here.
                guard = ANYTHING if rx.matches_at_end(thread.lexeme) else NOTHING
            else:
                rest = step(rx, thread.lexeme, symbol)
                if rest != NOTHING:
                    note = self.note_after(thread.note, symbol) if thread.note else 0
                    self.threads.push_back(Thread(rest, thread.frame, note))
                if guard != NOTHING and guard != ANYTHING:
                    rest = step(rx, guard, symbol)
                    guard = rest if rest == NOTHING or rest == ANYTHING else guard
            if guard != NOTHING and (not thread.note or self.may_follow(thread, symbol)):
                frame = self.close(thread)
                if frame != UNKNOWN:
                    self.ended.push_back(Ended(guard, frame))
        while not self.ended.empty():
            guard, kept = self.ended[0].guard, 0
            self.frames.clear()
            for i in range(self.ended.size()):
                if self.ended[i].guard == guard:
                    self.frames.push_back(self.ended[i].frame)
                else:
                    self.ended[kept] = self.ended[i]
                    kept += 1
            self.ended.resize(kept)
            spend(4)
            self.begin(self.frames, guard, symbol)
        return self.intern_threads()

    cdef StateId scan_text(self, StateId id, const uint8_t* text, const uint8_t* end) except -1:
        cdef StateId known
        cdef Thread thread
        cdef RegexId head
        cdef size_t size
        while text < end and id != NO_STATE:
            known, thread = self.steps.get(id, text[0]), self.at(id).threads[0]
            if known == UNKNOWN and thread_count(self.at(id)) == 1 and not thread.note:
                size = bytes_before_tail(self.rx, thread.lexeme, text, end - text)
                if size > 1:
                    head = after_text(self.rx, self.rx.head(thread.lexeme), text, size)
                    thread.lexeme = self.rx.concat(head, self.rx.tail(thread.lexeme))
                    if not is_alive(self.rx, thread.lexeme, CAN_END):
                        return NO_STATE
                    id, text = self.states.intern_struct(&thread, sizeof(Thread)), text + size
                    continue
            if known != UNKNOWN or text + 1 == end or thread_count(self.at(id)) > 1 or (
                self.rx.at(thread.lexeme).guard != NOTHING
            ):
                id = known if known != UNKNOWN else self.scan(id, text[0])
                text += 1
                continue
            # Inside a lone terminal, the states between the bytes would only fill the tables.
            if thread.note and self.rx.at(thread.lexeme).kind == BOTH:
                text = self.scan_key(&thread, text, end)
            while text < end and self.rx.at(thread.lexeme).guard == NOTHING:
                if self.rx.at(thread.lexeme).flags & COUNTED:  # Only the last needs a search.
                    thread.lexeme = derivative(self.rx, thread.lexeme, text[0])
                else:
                    thread.lexeme = step(self.rx, thread.lexeme, text[0])
                if thread.lexeme == NOTHING:
                    return NO_STATE
                thread.note = self.note_after(thread.note, text[0]) if thread.note else 0
                text += 1
            if not is_alive(self.rx, thread.lexeme, CAN_END):
                return NO_STATE
            id = self.states.intern_struct(&thread, sizeof(Thread))
        return id

    cdef const uint8_t* scan_key(
        self, Thread* thread, const uint8_t* text, const uint8_t* end
    ) except NULL:
        """Steps a key and the texts that it avoids apart, while it cannot end. Returns the rest."""
        cdef Regexes rx = self.rx
        cdef Difference key = as_difference(rx, thread.lexeme)
        if key.dropped == NOTHING:
            return text
        while text < end and key.known != NOTHING and rx.at(key.known).guard == NOTHING:
            key.known = step(rx, key.known, text[0])
            key.dropped = derivative(rx, key.dropped, text[0])
            thread.note = self.note_after(thread.note, text[0])
            text += 1
        thread.lexeme = rx.without(key.known, key.dropped)
        return text

    cdef StateId after_token(self, StateId state, TokenId token) except -1:
        cdef int32_t length = self.walker.trie.length(token)
        cdef StateId as_text = state, as_special
        cdef const uint8_t* spelling
        if length == 0:
            as_text = NO_STATE
        else:
            spelling = self.walker.trie.spelling(token)
            as_text = self.scan_text(state, spelling, spelling + length)
            if cython.unlikely(self.rx.has_token_limits):
                as_text = self.count_token(as_text)
        if self.special_tokens.empty() or not binary_search(
            self.special_tokens.begin(), self.special_tokens.end(), token
        ):
            return as_text
        as_special = self.scan(state, FIRST_SPECIAL + token)
        self.threads.clear()
        self.add_threads(as_text)
        self.add_threads(as_special)
        return self.intern_threads()

    cdef StateId count_token(self, StateId id) except -1:
        cdef Thread thread
        self.threads.clear()
        for thread in self.at(id).threads[:thread_count(self.at(id))]:
            thread.lexeme = after_one_token(self.rx, thread.lexeme)
            self.threads.push_back(thread)
        return self.intern_threads()

    cdef int add_threads(self, StateId id) except -1:
        cdef Thread thread
        for thread in self.at(id).threads[:thread_count(self.at(id))]:
            self.threads.push_back(thread)
        return 0

    cdef inline bint can_end(self, StateId id) except -1:
        if self.at(id).can_end == UNKNOWN:
            self.at(id).can_end = self.find_end(id)
        return self.at(id).can_end

    cdef bint find_end(self, StateId id) except -1:
        cdef Memo seen = new_scratch() if self.has_checks else None
        cdef Thread thread
        cdef FrameId frame
        while True:
            for thread in self.at(id).threads[:thread_count(self.at(id))]:
                if self.rx.matches_at_end(thread.lexeme):
                    frame = self.close(thread)
                    if frame != UNKNOWN and self.can_finish(frame):
                        return True
            if not self.has_checks or not seen.add(id, 0):
                return False
            id = self.scan(id, NO_MORE_TEXT)

    cdef const ByteSet* first_bytes(self, StateId id) except NULL:
        """A set with every byte that `scan` takes. It spares a search most of the 256 tries."""
        cdef State* state = self.at(id)
        cdef Thread thread
        cdef ByteSetId first = NO_BYTES
        cdef FrameId frame
        if state.first == UNKNOWN:
            for thread in state.threads[:thread_count(state)]:
                first = self.rx.bytes.join(first, self.rx.at(thread.lexeme).first)
                frame = self.close(thread) if self.rx.at(thread.lexeme).guard else UNKNOWN
                if frame != UNKNOWN:
                    first = self.rx.bytes.join(first, self.frame_first(frame))
            state.first = first
        return self.rx.bytes.at(state.first)

    cdef int32_t shortest(self, StateId id) except -1:
        """A lower bound on the bytes that are still needed."""
        cdef State* state = self.at(id)
        cdef Thread thread
        cdef int32_t best = INFINITE
        if state.shortest == UNKNOWN:
            for thread in state.threads[:thread_count(state)]:
                best = min(best, add_lengths(
                    self.rx.at(thread.lexeme).shortest, self.frame_shortest(thread.frame)
                ))
            state.shortest = 0 if self.can_end(id) else max(best, 1)
        return state.shortest

    cdef int find_tokens(self, StateId id) except -1:
        """Work out the state's `piece` and `vetoes`."""
        cdef State* state = self.at(id)
        cdef Ids pieces, suspects, doubtful, allowed, vetoes
        cdef Thread thread
        cdef Split inside
        cdef Ids key
        cdef StateId stand_in
        cdef const uint8_t* spelling
        cdef const uint8_t* end
        cdef bint holds_key
        cdef TokenId token
        for thread in state.threads[:thread_count(state)]:
            thread.lexeme = shift(self.rx, thread.lexeme, DROP_COUNTS)
            inside = self.walker.split(ROOT, self.lexeme_for_mask(thread, suspects))
            pieces.push_back(self.walker.pieces.flatten(inside.piece))
            self.follow(thread, inside.exits, pieces, suspects)
        cdef PieceId suspected = self.walker.pieces.join(suspects)
        if suspected != NO_PIECE:
            self.walker.pieces.list_tokens(suspected, doubtful)
            stand_in = self.without_key_text(id, key)
            for token in doubtful:
                spelling = self.walker.trie.spelling(token)
                end = spelling + self.walker.trie.length(token)
                holds_key = search(spelling, end, key.begin(), key.end()) != end
                if self.after_token(id if holds_key else stand_in, token) == NO_STATE:
                    vetoes.push_back(token)
                else:
                    allowed.push_back(token)
            pieces.push_back(self.walker.pieces.of_tokens(allowed))
        state.vetoes = self.lists.intern_list(vetoes)
        state.piece = self.walker.pieces.join(pieces)
        return 0

    cdef inline int paint(self, StateId id, int32_t* mask) except -1:
        cdef State* state = self.at(id)
        cdef TokenId token
        if state.piece == UNKNOWN:
            self.find_tokens(id)
        self.walker.pieces.paint(state.piece, mask)
        for token in self.lists.at(state.vetoes).items[:self.lists.at(state.vetoes).count]:
            clear_bit(mask, token)
        return 0
