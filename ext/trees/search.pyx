# Finds the parse that backtracking would find first, without its exponential time.
#
# This is GLL parsing (Scott and Johnstone, 2010) with its threads taken depth first. A thread that
# comes to a state a second time is dropped. A call of a rule at an offset is a *frame*, which runs
# once and keeps its results for all its callers. There are four refinements:
#
# - A left-recursive call waits on its own frame, and gets each result before the outer caller does.
# - A tail call is a jump, so that right recursion takes linear time.
# - A rule that has returned the empty text and is called again gets a frame of its own, because
#   sharing the unfinished one would change the order of the parses.
# - A caller is resumed only if it can read the next character that is not a space. Otherwise each
#   space in `list ::= item ws | item ws "," list ws` would be offered to every open list.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.unicode cimport PyUnicode_Tailmatch
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libcpp.algorithm cimport reverse
from libcpp.vector cimport vector

from cfgdecode._core import limits

cdef enum:
    NONE = -1
    # In place of an address: in a key, the other things that the table holds.
    COUNTER = -1
    FRAME = -2
    # In place of an address: on the stack, the place where a frame has run out of threads.
    EXHAUSTED = -1
    # In place of an op, in an event.
    RESULT = -1
    VISIT = -2

cdef enum Goal:
    FIRST_PARSE
    ONLY_PARSE
    ALL_ENDS

cdef enum:
    WORK_OF_A_RECORD = 4  # In the units of `limits.step_work`.
    CHARACTERS_OF_A_STEP = 100_000  # This much text gets that limit once more.
    BLOCK_LENGTH = 256
    RECORDS_BETWEEN_CHECKS = 1 << 16
    CHARACTERS_BETWEEN_CHECKS = 1 << 14

cdef struct Thread:
    Address address
    int32_t context  # A frame; or, in a counted loop, the complement of a counter's key.
    Offset offset
    int32_t empty_turns  # How many of the loops around it began their turn at this offset.
    int32_t trace  # Its last event in this frame.

cdef struct Event:
    int32_t previous
    int32_t op
    int32_t subject  # An address; for RESULT, the callee's trace; for VISIT, a key.
    Offset offset

cdef struct Frame:
    Thread caller  # The first one, as it goes on after the call.
    int32_t waiters, results  # The latest link of each list.
    bint is_shareable

cdef struct Link:
    Thread thread
    int32_t previous

# A key is (address, context, offset, empty_turns) for a state, (FRAME, entry, offset, 0), or
# (COUNTER, outer context, count, 0).
cdef struct Key:
    int32_t a, b, c, d
    int32_t value  # For a state, whether it was reached twice. For FRAME, the latest such frame.

cdef struct Block:  # Each stretch of the text has its own hash table, to stay in the CPU's cache.
    vector[int32_t] slots
    size_t used


cdef inline uint32_t hash_of(Key key) noexcept:
    cdef uint64_t mixed = <uint64_t><uint32_t>key.a << 32 | <uint32_t>key.b
    mixed *= 0x9E3779B97F4A7C15ULL
    mixed = (mixed ^ mixed >> 29) + (<uint64_t><uint32_t>key.d << 32 | <uint32_t>key.c)
    return mixed * 0xBF58476D1CE4E5B9ULL >> 32


@cython.final
@cython.internal
cdef class Search:
    cdef Program program
    cdef object scope
    cdef str text
    cdef Offset start, limit  # No thread reads past `limit`.
    cdef Offset spaces_start, spaces_end  # The last run of spaces that was measured.
    cdef Goal goal
    cdef vector[Thread] stack
    cdef vector[Offset] ends
    cdef int32_t first_trace  # That of the parse which gave the first of `ends`.
    cdef vector[Event] events
    cdef vector[Frame] frames
    cdef vector[Link] links
    cdef vector[Key] keys
    cdef vector[Block] blocks
    cdef int64_t records

    def __cinit__(self, scope):
        self.scope, self.program, self.text = scope, scope.program, scope.text
        self.limit = min(<Offset>scope.limit, len(self.text))

    cdef int run(self, Address entry, Offset start, Offset end, Goal goal) except -1:
        """Fill `ends` with the offsets at which `entry` returns: only `end`, unless it is NONE."""
        cdef Thread thread = Thread(entry, 0, start, 0, NONE)
        if end != NONE:
            self.limit = min(self.limit, end)
        if not 0 <= start <= self.limit or not 0 <= entry < <Address>self.program.code.size():
            raise IndexError("a search must start inside the text and the program")
        self.goal, self.start = goal, start
        self.add_frame(thread, False)
        self.push(thread)
        while not self.stack.empty():
            thread = self.stack.back()
            self.stack.pop_back()
            if thread.address == EXHAUSTED:
                self.frames[thread.context].is_shareable = True
            elif self.follow(&thread) and end in (NONE, thread.offset):
                if self.ends.empty():
                    self.first_trace = thread.trace
                self.ends.push_back(thread.offset)
                if goal == FIRST_PARSE:
                    break
        return 0

    cdef bint follow(self, Thread* thread) except -1:
        """Run a thread until it fails or branches. True means that it returned from the entry."""
        cdef Instruction* at
        cdef Address address
        cdef Key counter
        cdef str literal
        cdef size_t i
        while True:
            address = thread.address
            at = &self.program.code[address]
            if at.op in (RETURN, CHOICE, CALL, ASK) and not self.visit(thread):
                return False
            thread.address = at.next
            if at.op == RETURN:
                return thread.context == 0 or self.give_result(thread[0])
            elif at.op == CHARS:
                if thread.offset == self.limit:
                    return False
                if not self.program.has_char(at, <Py_UCS4>self.text[thread.offset]):
                    return False
                move(thread, thread.offset + 1)
            elif at.op == TEXT:
                literal = self.program.operands[address]
                if not PyUnicode_Tailmatch(self.text, literal, thread.offset, self.limit, -1):
                    return False
                move(thread, thread.offset + len(literal))
            elif at.op == CHOICE:
                for i in range(at.high, at.low, -1):
                    thread.address = self.program.numbers[i - 1]
                    self.push(thread[0])
                return False
            elif at.op == CALL:
                if not self.call(thread, at.other):
                    return False
            elif at.op == ASK:
                return self.ask(thread[0], self.program.operands[address], at.other)
            elif at.op in (OPEN, OPEN_LAST, CLOSE, LEAF):
                self.record(thread, at.op, address)
            elif at.op == PUSH_COUNT:
                thread.context = ~self.intern(Key(COUNTER, thread.context, 0, 0, 0))
            elif at.op == COUNT:
                counter = self.keys[~thread.context]
                if counter.c < self.program.numbers[at.low]:
                    counter.c += 1
                    thread.context = ~self.intern(counter)
                else:
                    thread.address = at.other
            elif at.op == POP_COUNT:
                thread.context = self.keys[~thread.context].b
            elif at.op == BEGIN_TURN:
                thread.empty_turns += 1
            elif at.op == END_TURN and thread.empty_turns:
                thread.empty_turns -= 1
                thread.address = at.other

    cdef bint call(self, Thread* thread, Address entry) except -1:
        """Whether `thread` goes on, inside the rule."""
        if not self.is_viable(entry, thread.offset):
            return False
        cdef int32_t key = self.intern(Key(FRAME, entry, thread.offset, 0, NONE))
        cdef int32_t frame = self.keys[key].value, link
        if frame != NONE and self.frames[frame].is_shareable:
            self.frames[frame].waiters = self.link(thread[0], self.frames[frame].waiters)
            link = self.frames[frame].results
            while link != NONE:
                self.resume(thread[0], self.links[link].thread)
                link = self.links[link].previous
            return False
        cdef bint is_left_recursive = self.program.is_left_recursive(entry)
        if thread.address == 0 and not is_left_recursive:
            thread.address = entry
            return True
        frame = self.keys[key].value = self.frames.size()
        cdef bint is_shareable = is_left_recursive or not self.program.code[entry].is_nullable
        self.add_frame(thread[0], is_shareable)
        if not is_shareable:
            self.stack.push_back(Thread(EXHAUSTED, frame, 0, 0, NONE))
        thread[0] = Thread(entry, frame, thread.offset, 0, NONE)
        return True

    cdef bint give_result(self, Thread result) except -1:
        cdef Frame* frame = &self.frames[result.context]
        cdef int32_t link = frame.waiters
        frame.results = self.link(result, frame.results)
        self.resume(frame.caller, result)
        while link != NONE:
            self.resume(self.links[link].thread, result)
            link = self.links[link].previous
        return False

    cdef int resume(self, Thread caller, Thread result) except -1:
        self.spend()
        cdef Address then = caller.address
        if self.is_viable(then, result.offset) and self.is_viable_past_spaces(then, result.offset):
            move(&caller, result.offset)
            self.record(&caller, RESULT, result.trace)
            self.stack.push_back(caller)
        return 0

    cdef bint ask(self, Thread thread, function, Address outline) except -1:
        cdef Thread moved
        cdef Offset end
        if self.is_viable(outline, thread.offset):
            for end in reversed(<list?>function(self.scope, thread.offset)):
                if thread.offset <= end <= self.limit:
                    moved = thread
                    move(&moved, end)
                    self.push(moved)
        return False

    cdef inline bint is_viable(self, Address address, Offset offset) except -1:
        cdef Instruction* at = &self.program.code[address]
        return at.is_nullable if offset == self.limit else can_read(at, <Py_UCS4>self.text[offset])

    cdef inline bint is_viable_past_spaces(self, Address address, Offset offset) except -1:
        if offset == self.limit or not is_space(self.text[offset]):
            return True
        if not self.spaces_start <= offset < self.spaces_end:
            self.spaces_start = self.spaces_end = offset
            while self.spaces_start > self.start and is_space(self.text[self.spaces_start - 1]):
                self.spaces_start -= 1
                self.spend()
            while self.spaces_end < self.limit and is_space(self.text[self.spaces_end]):
                self.spaces_end += 1
                self.spend()
        cdef Instruction* at = &self.program.past_spaces.code[address]
        return self.spaces_end == self.limit or can_read(at, <Py_UCS4>self.text[self.spaces_end])

    cdef inline int push(self, Thread thread) except -1:
        if self.is_viable(thread.address, thread.offset):
            self.spend()
            self.stack.push_back(thread)
        return 0

    cdef inline int32_t link(self, Thread thread, int32_t previous) except -1:
        cdef Link link
        link.thread, link.previous = thread, previous
        self.links.push_back(link)
        return self.links.size() - 1

    cdef inline int add_frame(self, Thread caller, bint is_shareable) except -1:
        cdef Frame frame
        frame.caller, frame.is_shareable = caller, is_shareable
        frame.waiters = frame.results = NONE
        self.frames.push_back(frame)
        return 0

    cdef inline int record(self, Thread* thread, int32_t op, int32_t subject) except -1:
        self.spend()
        self.events.push_back(Event(thread.trace, op, subject, thread.offset))
        thread.trace = self.events.size() - 1
        return 0

    cdef inline bint visit(self, Thread* thread) except -1:
        """Whether the thread is the first in its state."""
        cdef size_t known = self.keys.size()
        cdef int32_t key = self.intern(
            Key(thread.address, thread.context, thread.offset, thread.empty_turns, False)
        )
        if self.keys.size() == known:
            self.keys[key].value = True
            return False
        if self.goal == ONLY_PARSE:
            self.record(thread, VISIT, key)
        return True

    cdef int32_t intern(self, Key key) except -1:
        cdef size_t number = 0 if key.a == COUNTER else (key.c - self.start) // BLOCK_LENGTH
        while number >= self.blocks.size():
            self.blocks.resize(self.blocks.size() + 1)
            self.blocks.back().slots.resize(32, NONE)
        cdef Block* block = &self.blocks[number]
        cdef int32_t* slot = self.slot_of(block, key)
        cdef vector[int32_t] old
        cdef int32_t index
        self.spend()
        if slot[0] != NONE:
            return slot[0]
        self.keys.push_back(key)
        slot[0] = self.keys.size() - 1
        block.used += 1
        if 2 * block.used > block.slots.size():
            old.resize(4 * block.slots.size(), NONE)
            old.swap(block.slots)
            for index in old:
                if index != NONE:
                    self.slot_of(block, self.keys[index])[0] = index
        return self.keys.size() - 1

    cdef inline int32_t* slot_of(self, Block* block, Key key) noexcept:
        cdef size_t mask = block.slots.size() - 1, slot = hash_of(key) & mask
        cdef Key* other
        while block.slots[slot] != NONE:
            other = &self.keys[block.slots[slot]]
            if other.a == key.a and other.b == key.b and other.c == key.c and other.d == key.d:
                break
            slot = (slot + 1) & mask
        return &block.slots[slot]

    cdef inline int spend(self) except -1:
        self.records += 1
        return 0 if self.records % RECORDS_BETWEEN_CHECKS else self.check_work()

    cdef int check_work(self) except -1:
        with nogil:  # Other threads get a turn, and keep it while a large table is moved.
            if self.keys.size() + RECORDS_BETWEEN_CHECKS > self.keys.capacity():
                self.keys.reserve(2 * self.keys.size() + RECORDS_BETWEEN_CHECKS)
            if self.events.size() + RECORDS_BETWEEN_CHECKS > self.events.capacity():
                self.events.reserve(2 * self.events.size() + RECORDS_BETWEEN_CHECKS)
        PyErr_CheckSignals()
        steps = 1 + <double>len(self.text) / CHARACTERS_OF_A_STEP
        allowed = min(limits.step_work * steps / WORK_OF_A_RECORD, 2e9)  # Indices have 32 bits.
        if self.records > allowed:
            raise limits.exceeded("step_work", "the work of parsing so ambiguous a text")
        return 0

    cdef bint list_events(self, vector[Event]& listed) except -1:
        """List the events that shape the tree, in order. False if the goal is not met."""
        if self.ends.empty():
            return False
        cdef Event event = Event(NONE, RESULT, self.first_trace, self.ends[0])
        cdef vector[int32_t] callers
        cdef int32_t index
        while True:  # This goes backwards through the text.
            self.spend()
            if event.op == RESULT:
                callers.push_back(event.previous)
                index = event.previous = event.subject
                while index != NONE:
                    if self.events[index].op == OPEN_LAST:
                        listed.push_back(Event(NONE, CLOSE, 0, event.offset))
                    index = self.events[index].previous
            elif event.op != VISIT:
                listed.push_back(event)
            elif self.keys[event.subject].value:
                return False
            while event.previous == NONE and not callers.empty():
                event.previous = callers.back()
                callers.pop_back()
            if event.previous == NONE:
                reverse(listed.begin(), listed.end())
                return True
            event = self.events[event.previous]


cdef inline void move(Thread* thread, Offset offset) noexcept:
    if offset != thread.offset:
        thread.offset, thread.empty_turns = offset, 0


def find_ends(scope, Address entry, Offset start, bint only_first=False):
    """The offsets at which a text of `entry` can end, in the order in which they are found."""
    cdef Search search = Search.__new__(Search, scope)
    search.run(entry, start, NONE, FIRST_PARSE if only_first else ALL_ENDS)
    return search.ends


def accepted_ends(matcher, str text not None, Offset start, Offset limit):
    """The offsets at which a new matcher on bytes can end, the farthest first."""
    cdef list ends = [start] if matcher.can_end else []
    cdef Offset offset
    cdef Py_UCS4 char
    advance = matcher.advance
    for offset in range(start, min(limit, len(text))):
        char = text[offset]
        if offset % CHARACTERS_BETWEEN_CHECKS == 0:
            with nogil:  # Other threads get a turn.
                pass
            PyErr_CheckSignals()
        if char < 0x80:
            if not advance(<int>char):
                break
        elif not all(map(advance, (<str>char).encode("utf-8", "surrogatepass"))):
            break
        if matcher.can_end:
            ends.append(offset + 1)
    ends.reverse()
    return ends
