# A parser for grammars with `ir.SetOpener`: the Earley parser, with a watch over each set's items.
#
# Here a thread is a whole state of the inner parser, with a watch as its note. A thread dies once
# its item repeats, and also once every way to finish the item would repeat. Only an item in doubt
# can die, so a mask is the inner parser's, less a few tokens: those that stay in doubt, and those
# that reach the comma before another item.
#
# The front end makes sure that there are enough values for the items that an array still needs.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memchr
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

cdef enum:
    MAX_COUNTED_BYTES = 200

# The order in which `count_endings` tries bytes. It prefers those that lead to more choices.
cdef bytes ROOMY_BYTES = bytes(dict.fromkeys([
    *b'",123456789:{[', *BYTE_PREFERENCE.translate(None, b"eE]} \t\r\n"), *b"eE]} \t\r\n"
]))

cdef struct Watching:  # At a trie node, or at a step of a search.
    int32_t place
    StateId inner
    WatchId watch


@cython.final
@cython.internal
cdef class Watched(Parser):
    cdef Earley inner
    cdef Watches watches
    cdef Memo verdicts  # By inner state and watch: whether the item can still become a new one.
    cdef Memo endings, risks  # By inner state and `context`.
    cdef Memo subtrees  # By those two, and a trie node.

    def __cinit__(self, Earley inner, TokenTable vocabulary, Walker walker):
        self.inner, self.meter = inner, inner.meter
        self.states.meter = self.lists.meter = self.steps.meter = self.meter
        self.special_tokens, self.unproved = inner.special_tokens, inner.unproved
        self.has_checks, self.checks_text = inner.has_checks, inner.checks_text
        self.watches, self.verdicts = Watches(self.meter), new_memo(self.meter)
        self.endings, self.risks = new_memo(self.meter), new_memo(self.meter)
        self.subtrees = new_memo(self.meter)
        self.start = self.unwatched(inner.start)

    cdef StateId unwatched(self, StateId inner) except -1:
        cdef Thread thread = Thread(EPSILON, inner, NO_WATCH)
        return self.states.intern_struct(&thread, sizeof(Thread) if inner != NO_STATE else 0)

    cdef StateId start_after(self, bytes lead) except -1:
        return self.unwatched(self.inner.start_after(lead))

    cdef FrameId close(self, Thread thread) except -2:
        return thread.frame

    cdef bint can_finish(self, FrameId closed_frame) except -1:
        return self.inner.can_end(closed_frame)

    cdef ByteSetId frame_first(self, FrameId closed_frame) except -1:
        self.inner.first_bytes(closed_frame)
        return self.inner.at(closed_frame).first

    cdef int32_t frame_shortest(self, FrameId frame) except -1:
        return self.inner.shortest(frame)

    cdef StateId count_token(self, StateId id) except -1:
        cdef Thread thread
        self.threads.clear()
        for thread in self.at(id).threads[:thread_count(self.at(id))]:
            thread.frame = self.inner.count_token(thread.frame)
            self.threads.push_back(thread)
        return self.intern_threads()

    cdef StateId scan_threads(self, State* state, Input symbol) except -1:
        cdef vector[Watching] reached
        cdef Thread thread
        for thread in state.threads[:thread_count(state)]:
            self.read(Watching(0, thread.frame, thread.note), symbol, reached)
        return self.state_of(reached)

    cdef StateId scan_text(self, StateId id, const uint8_t* text, const uint8_t* end) except -1:
        """Makes no states between the bytes, where nearly all would be new."""
        cdef vector[Watching] reached, before
        cdef Watching at
        cdef Thread thread
        cdef uint8_t byte
        for thread in self.at(id).threads[:thread_count(self.at(id))]:
            reached.push_back(Watching(0, thread.frame, thread.note))
        for byte in text[:end - text]:
            before.swap(reached)
            reached.clear()
            for at in before:
                if at.watch == NO_WATCH or not self.watches.at(at.watch).has_repeat:
                    self.read(at, byte, reached)
        return self.state_of(reached)

    cdef StateId state_of(self, vector[Watching]& reached) except -1:
        cdef Watching at
        self.threads.clear()
        for at in reached:
            if self.is_alive(at):
                self.threads.push_back(Thread(EPSILON, at.inner, at.watch))
        return self.intern_threads()

    cdef inline int read(self, Watching at, Input symbol, vector[Watching]& reached) except -1:
        """Add where `symbol` leads: to two places, if it may or may not open a set."""
        cdef StateId after = self.inner.scan(at.inner, symbol), opening
        spend(4)
        if symbol == c"[" and after != NO_STATE:
            opening, after = self.inner.openers(after, True), self.inner.openers(after, False)
            if opening != NO_STATE:
                reached.push_back(
                    Watching(at.place, opening, self.watches.after(at.watch, symbol, True))
                )
        if after != NO_STATE:
            at.watch = self.watches.after(at.watch, symbol) if symbol < FIRST_SPECIAL else at.watch
            reached.push_back(Watching(at.place, after, at.watch))
        return 0

    # Whether an item can still become a new one.

    cdef inline int32_t verdict(self, Watching at) except -1:
        if at.watch == NO_WATCH:
            return ALIVE
        cdef Watch* watch = self.watches.at(at.watch)
        if watch.has_repeat or watch.doubt == NO_DOUBT:
            return DEAD if watch.has_repeat else ALIVE
        if self.fewest_endings(at) > watch.item_count:
            return ALIVE
        return max(self.verdicts.get(at.inner, at.watch), <int32_t>UNDECIDED)

    cdef inline bint is_alive(self, Watching at) except -1:
        cdef int32_t known = self.verdict(at)
        return known == ALIVE if known != UNDECIDED else self.search_for_new_item(at)

    cdef bint search_for_new_item(self, Watching start) except -1:
        """Depth first, towards the end of the item. A `place` is the index of the step before."""
        cdef vector[Watching] visited, reached
        cdef vector[int64_t] pending
        cdef Memo seen = new_scratch()
        cdef Watching here, at
        cdef int32_t known, index
        cdef size_t before
        start.place = UNKNOWN
        visited.push_back(start)
        pending.push_back(0)
        while not pending.empty():
            index = low_of(pending.back())
            pending.pop_back()
            before = pending.size()
            reached.clear()
            self.read_any(Watching(index, visited[index].inner, visited[index].watch), reached)
            for at in reached:
                known = self.verdict(at)
                if known == ALIVE:
                    while index != UNKNOWN:
                        here = visited[index]
                        self.verdicts.put(here.inner, here.watch, ALIVE)
                        index = here.place
                    return True
                if known == UNDECIDED and seen.add(at.inner, at.watch):
                    pending.push_back(pack(-self.inner.shortest(at.inner), visited.size()))
                    visited.push_back(at)
            sort(pending.begin() + before, pending.end())
        for at in visited:
            self.verdicts.put(at.inner, at.watch, DEAD)
        return False

    cdef int read_any(self, Watching at, vector[Watching]& reached) except -1:
        """Whitespace between values changes no value, so it is tried only if nothing else fits."""
        cdef const ByteSet* first = self.inner.first_bytes(at.inner)
        cdef int byte = next_byte(first, c" " + 1)
        while byte < 256:
            self.read(at, byte, reached)
            byte = next_byte(first, byte + 1)
        if reached.empty() or self.watches.at(at.watch).mode >= IN_STRING:
            for byte in range(c" " + 1):
                if has_byte(first, byte):
                    self.read(at, byte, reached)
        return 0

    cdef StateId for_search(self, StateId id) except -1:
        """Once an item is known to be new, its text matters little to a search."""
        cdef Thread thread
        self.threads.clear()
        for thread in self.at(id).threads[:thread_count(self.at(id))]:
            if thread.note != NO_WATCH and not self.watches.is_in_doubt(thread.note):
                thread.frame = self.inner.for_search(thread.frame)
                thread.note = ~self.watches.at(thread.note).item_count
            self.threads.push_back(thread)
        return self.intern_threads()

    cdef inline int32_t closers(self, WatchId id) noexcept:
        return INFINITE if id == NO_WATCH else self.watches.container(self.watches.at(id)).closers

    cdef inline int32_t context(self, WatchId id) noexcept:
        """All that matters of a watch to what is remembered by inner state."""
        if id == NO_WATCH:
            return INFINITE
        cdef int32_t digits = min(self.watches.digits(id), <int32_t>EXACT_DIGITS)
        return self.watches.container(self.watches.at(id)).kinds * (EXACT_DIGITS + 1) + digits

    cdef inline int32_t fewest_endings(self, Watching at) except -1:
        """A lower bound on the values that the innermost item can still take, repeats included."""
        cdef int32_t context = self.context(at.watch), known = self.endings.get(at.inner, context)
        if known != UNKNOWN:
            return known
        cdef StateId alike = self.inner.for_search(at.inner)
        known = self.endings.get(alike, context)
        if known == UNKNOWN:
            known = self.endings.put(alike, context, self.count_endings(at))
        return self.endings.put(at.inner, context, known)

    cdef int32_t count_endings(self, Watching at) except -1:
        """Follows one text. Where n bytes lead to the same state, there are n times as many."""
        cdef int32_t count = 1, items = self.watches.at(at.watch).item_count, width, mode, best
        cdef uint8_t byte
        cdef StateId after
        for _ in range(MAX_COUNTED_BYTES):
            spend(64)
            mode, best, width = self.watches.at(at.watch).mode, UNKNOWN, 1
            if mode == IN_STRING and not self.watches.is_in_key(at.watch):  # Keys can swap.
                best, width = self.widest_step(at.inner, c"0", c"z")
            elif mode < IN_STRING and self.watches.digits(at.watch) < EXACT_DIGITS:
                best, width = self.widest_step(at.inner, c"0", c"9")
            for byte in ROOMY_BYTES:
                if best == UNKNOWN and has_byte(self.inner.first_bytes(at.inner), byte):
                    best = byte if self.inner.scan(at.inner, byte) != NO_STATE else UNKNOWN
            count *= width
            if count >= MANY_TEXTS or best == UNKNOWN or self.watches.begins_item(at.watch, best):
                break
            after = self.inner.scan(at.inner, best)
            if best == c"[" and self.inner.openers(after, True) != NO_STATE:
                break
            at = Watching(0, after, self.watches.after(at.watch, best))
            if at.watch == NO_WATCH or self.watches.at(at.watch).item_count != items:
                break
        return count

    cdef (int32_t, int32_t) widest_step(self, StateId state, int low, int high) except *:
        """The first byte of the longest run that leads to one state, and the run's length."""
        cdef int32_t best = UNKNOWN, width = 1, run = 0, byte
        cdef StateId before = NO_STATE, after
        for byte in range(low, high + 1):
            after = NO_STATE
            if byte != ESCAPE and has_byte(self.inner.first_bytes(state), byte):
                after = self.inner.for_search(self.inner.scan(state, byte))
            run = run + 1 if after == before else 1
            if after != NO_STATE and run > width:
                best, width = byte + 1 - run, run
            before = after
        return best, width

    # Masks.

    cdef int follow(self, Thread thread, ListId exits, Ids& pieces, Ids& suspects) except -1:
        cdef Watching at = Watching(0, thread.frame, thread.note)
        cdef State* inner = self.inner.at(at.inner)
        cdef int32_t items = self.watches.at(at.watch).item_count if at.watch != NO_WATCH else 0, i
        cdef Ids tokens
        if inner.piece == UNKNOWN:
            self.inner.find_tokens(at.inner)
        pieces.push_back(inner.piece)
        extend(tokens, self.inner.lists.at(inner.vetoes))
        cdef IdList* risks = self.risky_tokens(at)
        for i in range(0, risks.count, 2):
            if risks.items[i] > items + 1:
                break
            tokens.push_back(risks.items[i + 1])
        if self.watches.is_in_doubt(at.watch):
            self.list_repeating_tokens(at, tokens)
        suspects.push_back(self.walker.pieces.of_tokens(tokens))
        return 0

    cdef int list_repeating_tokens(self, Watching start, Ids& tokens) except -1:
        """Walks the trie as far as the item stays in doubt, and lists what lies below dead ends."""
        cdef Trie trie = self.walker.trie
        cdef vector[Watching] pending, reached
        cdef Watching here, at
        cdef ByteSet wanted
        cdef NodeId child
        cdef int32_t rank
        cdef bint is_space
        self.walker.plain_text.refuel()
        pending.push_back(start)
        while not pending.empty():
            here = pending.back()
            pending.pop_back()
            if self.watches.at(here.watch).mode == IN_STRING:  # Any other byte makes it new.
                if self.has_endless_string(here):
                    continue
                wanted = self.watches.words.next_bytes(self.watches.at(here.watch).alike)
                add_byte(&wanted, c'"')
                add_byte(&wanted, ESCAPE)
            else:
                wanted = self.inner.first_bytes(here.inner)[0]
            reached.clear()
            child = trie.next_child(here.place, trie.nodes[here.place].first_child, &wanted)
            while child:
                self.read(Watching(child, here.inner, here.watch), trie.label[child], reached)
                child = trie.next_child(here.place, child + 1, &wanted)
            for at in reached:
                is_space = at.watch == here.watch and trie.label[at.place] <= c" "
                if not is_space and not self.is_alive(at):
                    for rank in range(trie.nodes[at.place].start, trie.nodes[at.place].end):
                        tokens.push_back(trie.by_rank[rank])
                elif trie.nodes[at.place].height and self.watches.is_in_doubt(at.watch):
                    if self.fewest_endings_below(at) <= self.watches.at(at.watch).item_count:
                        pending.push_back(at)
        return 0

    cdef bint has_endless_string(self, Watching at) except -1:
        """Whether every token below a trie node leaves a string that can go on without limit."""
        cdef State* state = self.inner.at(at.inner)
        cdef Thread thread
        for thread in state.threads[:thread_count(state)]:
            if self.walker.plain_text.never_ends(thread.lexeme, &self.walker.trie.nodes[at.place]):
                return True
        return False

    cdef int32_t fewest_endings_below(self, Watching start) except -1:
        """The least for any token below a trie node, if all stay inside a number; otherwise 0."""
        if self.watches.at(start.watch).mode != IN_WORD:
            return 0
        cdef Trie trie = self.walker.trie
        cdef int32_t[2] key = [start.inner, self.context(start.watch)]
        cdef int32_t key_id = self.lists.intern(key, 2)
        cdef int32_t fewest = self.subtrees.get(key_id, start.place)
        cdef vector[Watching] reached
        cdef Watching at
        cdef NodeId child
        if fewest != UNKNOWN:
            return fewest
        fewest = INFINITE
        for child in range(trie.nodes[start.place].first_child, trie.children_end(start.place)):
            self.read(Watching(child, start.inner, start.watch), trie.label[child], reached)
        for at in reached:
            if at.watch == NO_WATCH or self.watches.at(at.watch).mode != IN_WORD:
                fewest = 0
            elif fewest:
                fewest = min(fewest, self.fewest_endings(at))
                if trie.nodes[at.place].height:
                    fewest = min(fewest, self.fewest_endings_below(at))
        return self.subtrees.put(key_id, start.place, fewest)

    cdef IdList* risky_tokens(self, Watching at) except NULL:
        """Sorted pairs: the `fewest_endings` of an item, and a token that begins that item."""
        cdef int32_t context = self.context(at.watch), endings
        cdef StateId alike = self.inner.for_search(at.inner)
        cdef ListId known = self.risks.get(alike, context)
        if known != UNKNOWN:
            return self.lists.at(known)
        cdef bint in_string = at.watch != NO_WATCH and self.watches.at(at.watch).mode >= IN_STRING
        cdef IdList* candidates = tokens_with_comma(self.walker, self.closers(at.watch), in_string)
        cdef vector[int64_t] risks
        cdef Ids listed
        cdef TokenId token
        cdef int64_t risk
        for token in candidates.items[:candidates.count]:
            endings = self.endings_after(at, token)
            if endings < MANY_TEXTS:
                risks.push_back(pack(endings, token))
        sort(risks.begin(), risks.end())
        for risk in risks:
            listed.push_back(high_of(risk))
            listed.push_back(low_of(risk))
        return self.lists.at(self.risks.put(alike, context, self.lists.intern_list(listed)))

    cdef int32_t endings_after(self, Watching at, TokenId token) except -1:
        """For the item that `token` begins. It is 0 if the token may finish that item too."""
        cdef const uint8_t* spelling = self.walker.trie.spelling(token)
        cdef int32_t items = UNKNOWN
        cdef uint8_t byte
        cdef bint begins
        for byte in spelling[:self.walker.trie.length(token)]:
            begins = self.watches.begins_item(at.watch, byte)
            at.inner = self.inner.scan(at.inner, byte)
            if at.inner == NO_STATE:
                return INFINITE
            if byte == c"[" and self.inner.openers(at.inner, True) != NO_STATE:
                return 0
            at.watch = self.watches.after(at.watch, byte)
            if at.watch != NO_WATCH and self.watches.at(at.watch).has_repeat and byte == c"]":
                return 0
            if items != UNKNOWN and (
                at.watch == NO_WATCH or self.watches.at(at.watch).item_count != items
            ):
                return 0
            if begins:
                items = self.watches.at(at.watch).item_count
        return INFINITE if items == UNKNOWN else self.fewest_endings(at)


cdef IdList* tokens_with_comma(Walker walker, int32_t closers, bint in_string) except NULL:
    """At least the tokens that close so many brackets, or open one, and then have a comma."""
    cdef ListId known = walker.comma_tokens.get(closers, in_string)
    if known != UNKNOWN:
        return walker.rx.lists.at(known)
    cdef Trie trie = walker.trie
    cdef Ids tokens, candidates
    cdef TokenId token
    cdef int32_t due
    cdef uint8_t byte
    cdef bint is_quoted
    if closers or in_string:
        extend(candidates, tokens_with_comma(walker, 0, False))
    else:
        for token in range(<int32_t>trie.spelling_start.size() - 1):
            if trie.length(token) and memchr(trie.spelling(token), c",", trie.length(token)):
                tokens.push_back(token)
    for token in candidates:
        due, is_quoted = closers, in_string
        for byte in trie.spelling(token)[:trie.length(token)]:
            if is_quoted:
                is_quoted = byte != c'"'
            elif byte == c"," and due <= 0:
                tokens.push_back(token)
                break
            else:
                due = 0 if byte == c"[" else due - (byte == c"]" or byte == c"}")
    known = walker.comma_tokens.put(closers, in_string, walker.rx.lists.intern_list(tokens))
    return walker.rx.lists.at(known)
