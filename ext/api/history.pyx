# The tokens that a matcher has taken, each with the state that it led to.
#
# Forks share their past. A history is a chain of frozen segments, followed by a short list of steps
# of its own, so a fork takes the same time and memory however long the text is.

cimport cython
from libcpp.vector cimport vector

cdef enum:
    MAX_COPIED_STEPS = 16  # A fork copies this many steps at most. More are frozen and shared.

cdef struct Step:
    TokenId token
    StateId state


@cython.final
@cython.internal
@cython.trashcan(True)  # A long chain is freed without deep recursion.
cdef class Segment:
    cdef Segment before
    cdef size_t start  # How many steps of the history come before this segment.
    cdef vector[Step] steps


@cython.final
@cython.no_gc
@cython.internal
cdef class History:
    cdef Segment shared
    cdef size_t shared_length  # After a rollback, this may end in the middle of `shared`.
    cdef vector[Step] own
    cdef StateId start, state  # The state before the first token, and after the last.

    cdef inline size_t length(self) noexcept:
        return self.shared_length + self.own.size()

    cdef inline int append(self, TokenId token, StateId state) except -1:
        self.own.push_back(Step(token, state))
        self.state = state
        return 0

    cdef int truncate(self, size_t length) except -1:
        self.shared_length = min(self.shared_length, length)
        self.own.resize(length - self.shared_length)
        while self.shared is not None and self.shared.start >= length:
            self.shared = self.shared.before
        if not self.own.empty():
            self.state = self.own.back().state
        elif length:
            self.state = self.shared.steps[length - 1 - self.shared.start].state
        else:
            self.state = self.start
        return 0

    cdef History fork(self):
        cdef Segment frozen
        if self.own.size() > MAX_COPIED_STEPS:
            frozen = Segment.__new__(Segment)
            frozen.before, frozen.start = self.shared, self.shared_length
            self.shared, self.shared_length = frozen, self.length()
            frozen.steps.swap(self.own)
        cdef History twin = new_history(self.start)
        twin.shared, twin.shared_length = self.shared, self.shared_length
        twin.own, twin.state = self.own, self.state
        return twin

    cdef int list_tokens(self, Ids& tokens) except -1:
        cdef Segment segment = self.shared
        cdef size_t i
        tokens.resize(self.length())
        for i in range(self.own.size()):
            tokens[self.shared_length + i] = self.own[i].token
        for i in reversed(range(self.shared_length)):
            if i < segment.start:
                segment = segment.before
            tokens[i] = segment.steps[i - segment.start].token
        return 0


cdef History new_history(StateId start):
    cdef History history = History.__new__(History)
    history.start = history.state = start
    return history
