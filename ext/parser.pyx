# What the Earley and LALR parsers share: states, stepping them by bytes, and their masks.
#
# A state is an interned set of *threads*. A thread is what is left of one terminal, and a *frame*:
# the parser's own record of what follows that terminal. So the parser itself runs only where a
# terminal ends, and both steps and masks are remembered by state.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.algorithm cimport binary_search, sort
from libcpp.vector cimport vector

cdef enum:
    NO_STATE = 0
    FIRST_SPECIAL = 256  # The parser reads bytes, and special tokens as this plus their id.
    NO_MORE_TEXT = INFINITE  # Read only by a lookahead between terminals.

cdef struct Thread:
    int32_t lexeme, frame
    int32_t note  # What the parser needs to know of the terminal's text so far; mostly 0.

cdef struct State:
    int32_t piece  # The tokens that it allows, once known, but for the vetoes.
    int32_t vetoes
    int32_t can_end
    int32_t shortest, first
    int32_t words  # Three a thread.
    Thread threads[1]


cdef bint thread_precedes(const Thread& a, const Thread& b) noexcept nogil:
    if a.lexeme != b.lexeme:
        return a.lexeme < b.lexeme
    return a.frame < b.frame if a.frame != b.frame else a.note < b.note


@cython.internal
cdef class Parser:
    cdef Walker walker
    cdef Regexes rx
    cdef Meter meter
    cdef Interner states, lists
    cdef Memo steps
    cdef int32_t start  # NO_STATE if no text matches.
    cdef int32_t start_frame
    cdef bint drops_leading_space
    cdef Ids special_tokens  # Those that the grammar names, sorted.
    cdef bint has_checks, checks_text
    cdef set unproved  # The names of terminals that may lead to a dead end, or None.
    cdef vector[Thread] threads
    cdef vector[Move] ended  # Guards, each with a frame.
    cdef Ids frames

    def __cinit__(self, root, TokenTable vocabulary, Walker walker):
        self.walker, self.rx, self.meter = walker, walker.rx, Meter()
        self.states, self.lists = new_interner(self.meter, 5), new_lists(self.meter)
        self.states.intern(NULL, 0)
        self.steps = new_memo(self.meter)

    # What each parser provides.

    cdef int32_t close(self, Thread thread) except -2:
        """The frame once the thread's terminal has ended; UNKNOWN if it cannot end here."""
        raise NotImplementedError

    cdef int begin(self, Ids& frames, int32_t guard, int32_t symbol) except -1:
        """Add to `threads` each terminal that closed `frames` can begin with `symbol`."""
        raise NotImplementedError

    cdef int32_t note_after(self, int32_t note, int byte) except -1:
        raise NotImplementedError

    cdef bint can_finish(self, int32_t closed_frame) except -1:
        raise NotImplementedError

    cdef int32_t frame_first(self, int32_t closed_frame) except -1:
        """A set that holds every byte that can come next."""
        raise NotImplementedError

    cdef int32_t frame_shortest(self, int32_t frame) except -1:
        raise NotImplementedError

    cdef int follow(self, Thread thread, int32_t exits, Ids& pieces, Ids& suspects) except -1:
        """Add the tokens that go on from `exits`, or from the start of a token, after the thread's
        terminal. Those that only stepping the parser can decide go to `suspects`.
        """
        raise NotImplementedError

    cdef int32_t for_search(self, int32_t state) except -1:
        """One id for all states that are equally far from an end by the same ways."""
        return state

    # What follows from that.

    cdef inline State* at(self, int32_t id) noexcept:
        return <State*>self.states.record(id)

    cdef inline bint is_over_budget(self) noexcept:
        return self.meter.is_over_budget() or self.walker.meter.is_over_budget()

    cdef void make_room(self, int64_t own_before, int64_t shared_before) noexcept:
        """What the tables have gained since they had these sizes, any generation would need."""
        cdef Meter shared = self.walker.meter
        self.meter.least_budget += 2 * (self.meter.bytes - own_before)
        shared.least_budget = max(shared.least_budget, 2 * (shared.bytes - shared_before))

    cdef int set_start(self, int32_t frame, bint drops_leading_space) except -1:
        self.start_frame, self.drops_leading_space = frame, drops_leading_space
        self.start = self.start_after(b"")
        return 0

    cdef int32_t start_after(self, bytes lead) except -1:
        """The state that reads `lead` and then a text of the grammar."""
        cdef Regexes rx = self.rx
        cdef int32_t literal = rx.literal(lead, len(lead)), space = rx.single_byte[c" "]
        if literal == NOTHING:
            return NO_STATE
        self.threads.clear()
        if self.drops_leading_space and space != NOTHING and not lead.endswith(b" "):
            self.threads.push_back(Thread(rx.concat(literal, space), self.start_frame, 0))
            literal = rx.concat(literal, rx.ahead(rx.negate(rx.starts_with(space))))
        self.threads.push_back(Thread(literal, self.start_frame, 0))
        return self.intern_threads()

    cdef int32_t intern_threads(self) except -1:
        cdef size_t i, kept = min(self.threads.size(), <size_t>1)
        sort(self.threads.begin(), self.threads.end(), thread_precedes)
        for i in range(1, self.threads.size()):
            if thread_precedes(self.threads[kept - 1], self.threads[i]):
                self.threads[kept] = self.threads[i]
                kept += 1
        return self.states.intern(<int32_t*>self.threads.data(), 3 * kept)

    cdef inline int32_t scan(self, int32_t state, int32_t symbol) except -1:
        cdef int32_t known = self.steps.get(state, symbol)
        if known != UNKNOWN:
            return known
        return self.steps.put(state, symbol, self.scan_threads(self.at(state), symbol))

    cdef int32_t scan_threads(self, State* state, int32_t symbol) except -1:
        cdef Regexes rx = self.rx
        cdef Thread thread
        cdef int32_t rest, guard, frame
        cdef size_t i, kept
        spend(8 + state.words)
        self.threads.clear()
        self.ended.clear()
        for thread in state.threads[:state.words // 3]:
            guard = rx.at(thread.lexeme).guard
            if symbol >= FIRST_SPECIAL:  # For a guard, the text ends here.
                guard = ANYTHING if rx.matches_at_end(thread.lexeme) else NOTHING
            else:
                rest = step(rx, thread.lexeme, symbol)
                if rest != NOTHING:
                    frame = self.note_after(thread.note, symbol) if thread.note else 0
                    self.threads.push_back(Thread(rest, thread.frame, frame))
                if guard != NOTHING and guard != ANYTHING:
                    rest = step(rx, guard, symbol)
                    guard = rest if rest == NOTHING or rest == ANYTHING else guard
            if guard != NOTHING:
                frame = self.close(thread)
                if frame != UNKNOWN:
                    self.ended.push_back(Move(guard, frame))
        while not self.ended.empty():
            guard, kept = self.ended[0].symbol, 0
            self.frames.clear()
            for i in range(self.ended.size()):
                if self.ended[i].symbol == guard:
                    self.frames.push_back(self.ended[i].next)
                else:
                    self.ended[kept] = self.ended[i]
                    kept += 1
            self.ended.resize(kept)
            spend(4)
            self.begin(self.frames, guard, symbol)
        return self.intern_threads()

    cdef int32_t after_token(self, int32_t state, int32_t token) except -1:
        cdef int32_t length = self.walker.trie.length(token), i, as_text = state, as_special
        cdef const uint8_t* spelling
        if length == 0:
            as_text = NO_STATE
        else:
            spelling = self.walker.trie.spelling(token)
            for i in range(length):
                as_text = self.scan(as_text, spelling[i])
                if as_text == NO_STATE:
                    break
        if self.special_tokens.empty() or not binary_search(
            self.special_tokens.begin(), self.special_tokens.end(), token
        ):
            return as_text
        as_special = self.scan(state, FIRST_SPECIAL + token)
        self.threads.clear()
        self.add_threads(as_text)
        self.add_threads(as_special)
        return self.intern_threads()

    cdef int add_threads(self, int32_t id) except -1:
        cdef Thread thread
        for thread in self.at(id).threads[:self.at(id).words // 3]:
            self.threads.push_back(thread)
        return 0

    cdef inline bint can_end(self, int32_t id) except -1:
        if self.at(id).can_end == UNKNOWN:
            self.at(id).can_end = self.find_end(id)
        return self.at(id).can_end

    cdef bint find_end(self, int32_t id) except -1:
        cdef Memo seen = new_scratch() if self.has_checks else None
        cdef Thread thread
        cdef int32_t frame
        while True:
            for thread in self.at(id).threads[:self.at(id).words // 3]:
                if self.rx.matches_at_end(thread.lexeme):
                    frame = self.close(thread)
                    if frame != UNKNOWN and self.can_finish(frame):
                        return True
            if not self.has_checks or not seen.add(id, 0):
                return False
            id = self.scan(id, NO_MORE_TEXT)

    cdef const ByteSet* first_bytes(self, int32_t id) except NULL:
        """Holds every byte that `scan` takes: it spares a search most of the 256 tries."""
        cdef State* state = self.at(id)
        cdef Thread thread
        cdef int32_t first = NO_BYTES, frame
        if state.first == UNKNOWN:
            for thread in state.threads[:state.words // 3]:
                first = self.rx.bytes.join(first, self.rx.at(thread.lexeme).first)
                frame = self.close(thread) if self.rx.at(thread.lexeme).guard else UNKNOWN
                if frame != UNKNOWN:
                    first = self.rx.bytes.join(first, self.frame_first(frame))
            state.first = first
        return self.rx.bytes.at(state.first)

    cdef int32_t shortest(self, int32_t id) except -1:
        """A lower bound on the bytes that are still needed."""
        cdef State* state = self.at(id)
        cdef Thread thread
        cdef int32_t best = INFINITE
        if state.shortest == UNKNOWN:
            for thread in state.threads[:state.words // 3]:
                best = min(best, add_lengths(
                    self.rx.at(thread.lexeme).shortest, self.frame_shortest(thread.frame)
                ))
            state.shortest = 0 if self.can_end(id) else max(best, 1)
        return state.shortest

    cdef int find_tokens(self, int32_t id) except -1:
        """Work out the state's `piece` and `vetoes`."""
        cdef State* state = self.at(id)
        cdef Ids pieces, suspects, doubtful, allowed, vetoes
        cdef Thread thread
        cdef Split inside
        cdef int32_t token
        for thread in state.threads[:state.words // 3]:
            inside = self.walker.split(ROOT, thread.lexeme)
            pieces.push_back(self.walker.pieces.flatten(inside.piece))
            self.follow(thread, inside.exits, pieces, suspects)
        cdef int32_t suspected = self.walker.pieces.join(suspects)
        if suspected != NO_PIECE:
            self.walker.pieces.list_tokens(suspected, doubtful)
            for token in doubtful:
                if self.after_token(id, token) == NO_STATE:
                    vetoes.push_back(token)
                else:
                    allowed.push_back(token)
            pieces.push_back(self.walker.pieces.of_tokens(allowed))
        state.vetoes = self.lists.intern_list(vetoes)
        state.piece = self.walker.pieces.join(pieces)
        return 0

    cdef inline int paint(self, int32_t id, int32_t* mask) except -1:
        cdef State* state = self.at(id)
        cdef int32_t token
        if state.piece == UNKNOWN:
            self.find_tokens(id)
        self.walker.pieces.paint(state.piece, mask)
        for token in self.lists.at(state.vetoes).items[:self.lists.at(state.vetoes).count]:
            forbid(mask, token)
        return 0
