# A pattern together with a bound on its length, such as an email address with `maxLength`.
#
# A token fits if its characters, plus the fewest that the pattern still *needs* after it, are
# within the bound. That sum does not depend on the count so far. So the pattern is walked once
# without the bound, the tokens are grouped by what they leave needed, and the mask for each count
# comes from comparing their lengths.

cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.deque cimport deque
from libcpp.vector cimport vector

cdef enum:
    ESCAPE = 0x5C  # The one byte that may begin a character that is spelled with several.
    MAX_NEED_STATES = 4000  # A pattern that needs a longer search is walked for each count.

cdef struct CostGroup:  # Each of these tokens costs `extra` more than its length in UTF-8.
    int32_t extra
    vector[int64_t] ranks
    PieceId piece

cdef struct Counting:  # A trie node, or a step of a search, with the characters begun on the way.
    NodeId node
    RegexId state
    RegexId escape  # What is left of the current escape, or EPSILON.
    int32_t count, spelled  # As the pattern counts them, and in UTF-8.
    bint has_looped

cdef struct Costs:
    bint is_usable
    int32_t least, most  # Bounds on the cost of a token: its characters and the need after it.
    int32_t slack  # See `find_slack`. It is UNKNOWN until it is asked for.
    vector[CostGroup] groups


@cython.final
@cython.internal
cdef class Needs:
    cdef Regexes rx
    cdef Memo known

    def __cinit__(self, Regexes rx):
        self.rx, self.known = rx, new_memo(rx.meter)

    cdef inline bint take(self, Counting* at, int byte, RegexId character) except -1:
        """Move `at` over a byte, and say whether the pattern allows it."""
        cdef bint begins = byte & 0xC0 != 0x80
        at.state = step(self.rx, at.state, byte)
        at.spelled += begins
        at.count += begins and at.escape == EPSILON
        if at.escape != EPSILON or byte == ESCAPE:
            at.escape = step(self.rx, character if at.escape == EPSILON else at.escape, byte)
        return at.state != NOTHING

    cdef inline int32_t of(self, RegexId state, RegexId escape, RegexId character) except -1:
        cdef int32_t known = self.known.get(state, False)
        if known != UNKNOWN:
            return known
        cdef Span span = span_of(self.rx, state, escape, character, 0)
        if span.due == EPSILON:
            return self.known.put(state, False, span.least)
        return self.search(state, escape, character, False)

    cdef int32_t search(
        self, RegexId start, RegexId escape, RegexId character, bint loops
    ) except -1:
        """The fewest further characters to an end, or INFINITE if the search is too long.

        With `loops`, the way must pass a state that one character leads back to.
        """
        cdef deque[Counting] queue
        cdef Counting here, after
        cdef Memo seen = new_scratch()
        cdef int byte
        queue.push_back(Counting(0, start, escape, 0, 0, not loops))
        while not queue.empty() and seen.used < MAX_NEED_STATES:
            here = queue.front()
            queue.pop_front()
            if not seen.add(here.state, here.has_looped):
                continue
            if here.has_looped and self.rx.matches_at_end(here.state):
                return self.known.put(start, loops, here.count)
            byte = next_class(self.rx, here.state, -1)
            while byte < 256:
                spend(4)
                after = here
                if self.take(&after, byte, character):
                    if after.state == here.state and after.escape == here.escape == EPSILON:
                        after.count, after.has_looped = here.count, True
                    if after.count == here.count:
                        queue.push_front(after)
                    else:
                        queue.push_back(after)
                byte = next_class(self.rx, here.state, byte)
        return self.known.put(start, loops, INFINITE)


@cython.final
@cython.internal
cdef class Lengths:
    cdef Regexes rx
    cdef Trie trie
    cdef Pieces pieces
    cdef Needs needs
    cdef PlainText same_need
    cdef deque[Costs] costs  # Unlike a vector, it never moves them.
    cdef Memo by_pattern

    def __cinit__(self, Regexes rx, Pieces pieces):
        self.rx, self.trie, self.pieces = rx, pieces.trie, pieces
        self.needs, self.by_pattern = Needs(rx), new_memo(rx.meter)
        self.same_need = PlainText(rx, self.needs)

    cdef Costs* costs_of(self, RegexId pattern, RegexId character) except NULL:
        """`pattern` must match nothing but runs of `character`."""
        cdef int32_t index = self.by_pattern.get(pattern, character)
        cdef Costs made
        cdef size_t i
        if index == UNKNOWN:
            made.least, made.most, made.slack = INFINITE, 0, UNKNOWN
            made.is_usable = self.walk(pattern, character, &made)
            for i in range(made.groups.size()):
                made.groups[i].piece = self.pieces.of_ranks(made.groups[i].ranks)
                made.groups[i].ranks.clear()
            self.costs.push_back(made)
            index = self.by_pattern.put(pattern, character, self.costs.size() - 1)
        return &self.costs[index]

    cdef bint walk(self, RegexId pattern, RegexId character, Costs* costs) except -1:
        cdef Trie trie = self.trie
        cdef vector[Counting] queue
        cdef Counting here, below
        cdef Node* node
        cdef NodeId child
        cdef int32_t cost, end
        cdef size_t done = 0
        cdef bint is_whole
        self.same_need.refuel(character)
        queue.push_back(Counting(0, pattern, EPSILON, 0, 0, False))
        while done < queue.size():
            here = queue[done]
            done += 1
            spend(2)
            node = &trie.nodes[here.node]
            is_whole = not node.height or here.escape == EPSILON and (
                self.rx.at(here.state).flags & WIDE and self.same_need.fits(here.state, node)
            )
            end = node.end if is_whole else trie.own_end(here.node)
            if node.start < end:
                cost = add_lengths(here.count, self.needs.of(here.state, here.escape, character))
                if cost == INFINITE:
                    return False
                costs.least = min(costs.least, cost)
                costs.most = max(costs.most, cost + self.height_of(node) * is_whole)
                group_for(costs, cost - here.spelled).ranks.push_back(pack(node.start, end))
            for child in range(node.first_child, 0 if is_whole else trie.children_end(here.node)):
                below = here
                below.node = child
                if self.needs.take(&below, trie.label[child], character):
                    queue.push_back(below)
        return True

    cdef inline int32_t height_of(self, Node* node) noexcept:
        return node.height if node.height < ANY_LENGTH else self.trie.longest

    cdef int32_t find_slack(self, Costs* costs, RegexId pattern, RegexId character) except -1:
        """How far apart two bounds must be for the lower one never to forbid a token.

        A text that is too short can be stretched at a loop, but the way there may be a detour. This
        is the longest such way from any state that the pattern can reach.
        """
        if costs.slack != UNKNOWN:
            return costs.slack
        cdef vector[Counting] pending
        cdef Counting here, after
        cdef Memo seen = new_scratch()
        cdef int32_t slack = 0, way
        cdef int byte
        pending.push_back(Counting(0, pattern, EPSILON, 0, 0, False))
        while not pending.empty() and slack != INFINITE:
            here = pending.back()
            pending.pop_back()
            way = self.needs.known.get(here.state, True)
            if way == UNKNOWN:
                way = self.needs.search(here.state, here.escape, character, True)
            slack = max(slack, way) if seen.used < MAX_NEED_STATES // 10 else INFINITE
            byte = next_class(self.rx, here.state, -1)
            while byte < 256:
                after = here
                if self.needs.take(&after, byte, character) and seen.add(after.state, 0):
                    pending.push_back(after)
                byte = next_class(self.rx, here.state, byte)
        costs.slack = slack
        return slack


cdef inline CostGroup* group_for(Costs* costs, int32_t extra) except NULL:
    cdef size_t i
    for i in range(costs.groups.size()):
        if costs.groups[i].extra == extra:
            return &costs.groups[i]
    costs.groups.resize(costs.groups.size() + 1)
    costs.groups[costs.groups.size() - 1].extra = extra
    return &costs.groups.back()
