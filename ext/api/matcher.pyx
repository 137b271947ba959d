# The public `Constraint` and `Matcher`.
#
# Tables belong to generations. Once one outgrows its budget, the next call starts a fresh one: a
# constraint reloads its IR, a matcher replays its tokens, and the old generation is freed with its
# last user. An answer never depends on which generation gives it.

cimport cython
from cpython.buffer cimport (
    PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer,
)
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset, strchr

import warnings

from cfgdecode import ir
from cfgdecode.errors import DeadEnd, GrammarError, GrammarWarning, VocabularyError

cdef enum:
    FINISHED = -1  # In place of a state, after an end token.
    WORK_OF_EMPTY_TABLES = 500
    BYTES_PER_STEP = 16
    BYTES_BETWEEN_PAUSES = 1 << 10


class NothingMatches(GrammarError):
    """The caller may catch this to work out the cause."""


@cython.final
cdef class Constraint:
    """A grammar compiled for a vocabulary. Sequences and threads may share it."""

    cdef readonly TokenTable vocabulary
    cdef object root
    cdef Parser parser  # None when its tables have been dropped.
    cdef object __weakref__

    def __cinit__(self, root, TokenTable vocabulary not None):
        self.root, self.vocabulary = root, vocabulary
        cdef Parser parser = self.current_parser()
        if parser.start == NO_STATE:
            raise NothingMatches("no text matches the grammar")
        if parser.unproved:
            warnings.warn(GrammarWarning(
                f"where {', '.join(sorted(parser.unproved))} can end depends on text far ahead, so "
                "not every dead end could be ruled out; a finished text is valid all the same"
            ), stacklevel=2)

    @property
    def memory_bytes(self):
        """About how much its own tables hold now. They grow with use, and may be dropped."""
        return 0 if self.parser is None else self.parser.meter.bytes

    def __repr__(self):
        return f"<Constraint for {self.vocabulary.size:,} tokens>"

    def __reduce__(self):
        return _restore_constraint, (ir.flattened(self.root), self.vocabulary)

    def matcher(self, bytes lead not None=b""):
        """A matcher at the start of a new text, which must begin with `lead`, outside the grammar.

        `lead` lets a model rewrite the last token of its prompt together with the text's start.
        """
        return Matcher.__new__(Matcher, self, lead)

    cdef Parser current_parser(self):
        cdef Parser parser = self.parser
        if parser is None or parser.must_be_left():
            parser = self.parser = new_parser(self.root, self.vocabulary)
            self.vocabulary.tables.users.add(self)
        return parser


def _restore_constraint(graph, vocabulary):
    return Constraint(ir.restored(graph), vocabulary)


cdef Parser new_parser(root, TokenTable vocabulary):
    start_work(None)
    spend(WORK_OF_EMPTY_TABLES)
    cdef Walker walker = vocabulary.shared_tables().current_walker()
    cdef int64_t shared_before = walker.meter.bytes
    cdef Parser parser = (Lalr if type(root) is ir.LalrTable else Earley)(root, vocabulary, walker)
    if type(parser) is Earley and (<Earley>parser).has_sets:
        parser = Watched(parser, vocabulary, walker)
    parser.make_room(0, shared_before)
    return parser


def matches_nothing(root, TokenTable vocabulary not None):
    return new_parser(root, vocabulary).start == NO_STATE


@cython.final
@cython.no_gc
cdef class Matcher:
    """One sequence's place in a constraint. It serves one thread at a time."""

    cdef readonly Constraint constraint
    cdef Parser parser
    cdef History history
    cdef bytes lead
    cdef bint is_paused

    def __cinit__(self, source=None, bytes lead not None=b""):
        """All the work is done here, so that no matcher can exist half made."""
        cdef Matcher twin
        if type(source) is Matcher:
            twin = source
            self.constraint, self.parser, self.lead = twin.constraint, twin.parser, twin.lead
            self.history = twin.history.fork()
        elif type(source) is Constraint:
            self.constraint, self.lead = source, lead
            while self.parser is None or self.parser.is_paused:
                self.parser = self.constraint.current_parser()
            start_work(self)
            self.history = new_history(self.parser.start_after(lead) if lead else self.parser.start)
            if self.history.start == NO_STATE:
                raise VocabularyError(f"this vocabulary cannot spell {lead!r}")
        else:
            raise TypeError("get a matcher from Constraint.matcher()")

    def __repr__(self):
        return f"<Matcher after {self.history.length():,} tokens{', finished' * self.is_finished}>"

    def __dealloc__(self):
        global running
        if running == <PyObject*>self:
            running = NULL

    @property
    def can_end(self):
        """Whether an end token is allowed."""
        self.prepare()
        return self.history.state == FINISHED or self.parser.can_end(self.history.state)

    @property
    def is_finished(self):
        """Whether an end token was taken."""
        return self.history.state == FINISHED

    def fill_mask(self, mask, Py_ssize_t row=0):
        """Overwrite a row of `mask` with one bit per token, set if the token is allowed."""
        cdef Py_buffer view
        open_mask(mask, &view)
        try:
            self.paint(mask_row(&view, row, self.constraint.vocabulary.mask_words))
        finally:
            PyBuffer_Release(&view)

    def advance(self, token_id):
        """Take a token if it is allowed, and say whether it was."""
        cdef TokenId token = self.constraint.vocabulary.checked_id(token_id)
        self.prepare()
        cdef StateId state = self.after_token(self.history.state, token)
        if state == NO_STATE:
            return False
        self.history.append(token, state)
        return True

    def count_allowed(self, token_ids):
        """How many of `token_ids` could be taken in turn. None is taken."""
        cdef Ids tokens = [self.constraint.vocabulary.checked_id(token) for token in token_ids]
        cdef size_t count
        self.prepare()
        cdef StateId state = self.history.state
        for count in range(tokens.size()):
            start_work(self)
            state = self.after_token(state, tokens[count])
            if state == NO_STATE:
                return count
        return tokens.size()

    def rollback(self, Py_ssize_t n):
        """Undo the last `n` tokens."""
        if not 0 <= n <= <Py_ssize_t>self.history.length():
            raise ValueError(f"cannot roll back {n} tokens: {self.history.length()} were taken")
        self.history.truncate(self.history.length() - n)

    def reset(self):
        """Go back to the start."""
        self.rollback(self.history.length())

    def fork(self):
        """An independent matcher at the same place, with the same history."""
        return Matcher.__new__(Matcher, self)

    def forced_bytes(self):
        """The bytes that every continuation begins with."""
        cdef Ids forced
        self.prepare()
        if self.history.state != FINISHED:
            find_forced_bytes(self.parser, self.history.state, forced)
        return bytes(<list>forced)

    def forced_tokens(self):
        """Tokens for the forced bytes, without a tail that could merge with what follows."""
        self.prepare()
        return [] if self.is_finished else find_forced_tokens(self.parser, self.history.state)

    def shortest_completion(self):
        """Tokens after which the text can end, in as few bytes as possible."""
        self.prepare()
        return [] if self.is_finished else find_completion(self.parser, self.history.state)

    def can_end_after(self, bytes text not None):
        """Whether the text could end after these further bytes, whatever tokens spell them."""
        self.prepare()
        cdef StateId state = self.history.state
        cdef const uint8_t* data = text
        cdef Py_ssize_t start, size = len(text)
        if state == FINISHED:
            return size == 0
        for start in range(0, size, BYTES_PER_STEP):
            start_work(self)
            state = self.parser.scan_text(
                state, data + start, data + min(start + BYTES_PER_STEP, size)
            )
            if start % BYTES_BETWEEN_PAUSES == 0:
                check_work()
        return self.parser.can_end(state)

    def describe(self):
        """The parser's state as text, for debugging. Its form may change."""
        return "finished" if self.is_finished else Printer(self.parser).state(self.history.state)

    def fewest_tokens_left(self):
        """A quick lower bound on the number of tokens that the text still needs."""
        self.prepare()
        cdef int64_t longest = max(self.parser.walker.trie.longest, 1)
        if self.is_finished or self.parser.has_checks:  # A CHECK counts as a byte, but reads none.
            return 0
        return (self.parser.shortest(self.history.state) + longest - 1) // longest

    cdef inline StateId after_token(self, StateId state, TokenId token) except -2:
        if self.constraint.vocabulary.is_end_token(token):
            if state == FINISHED or self.parser.can_end(state):
                return FINISHED
        return NO_STATE if state == FINISHED else self.parser.after_token(state, token)

    cdef int paint(self, int32_t* mask) except -1:
        cdef int32_t words = self.constraint.vocabulary.mask_words, i
        cdef TokenId token
        self.prepare()
        cdef StateId state = self.history.state
        if state == FINISHED:
            memset(mask, 0, 4 * words)
        else:
            self.parser.paint(state, mask)
        if state == FINISHED or self.parser.can_end(state):
            for token in self.constraint.vocabulary.end_tokens:
                set_bit(mask, token)
            return 0
        if self.parser.at(state).piece == NO_PIECE or self.parser.at(state).vetoes != NO_IDS:
            for i in range(words):
                if mask[i]:
                    return 0
            raise self.dead_end()
        return 0

    cdef dead_end(self):
        wanted = bytes([b for b in range(256) if self.parser.scan(self.history.state, b)])
        return DeadEnd(
            f"after {self.history.length()} tokens the text must go on with one of the bytes "
            f"{wanted!r}, but no token of this vocabulary fits there"
        )

    cdef inline int prepare(self) except -1:
        if cython.unlikely(self.parser.must_be_left()):
            self.move_to_fresh_tables()
            while self.parser.is_paused:  # Another thread can get in while old tables are freed.
                self.move_to_fresh_tables()
        start_work(self)
        return 0

    cdef int move_to_fresh_tables(self) except -1:
        cdef Matcher fresh = self.constraint.matcher(self.lead)
        cdef int64_t own = fresh.parser.meter.bytes, shared = fresh.parser.walker.meter.bytes
        cdef TokenId token
        cdef Ids tokens
        self.history.list_tokens(tokens)
        for token in tokens:
            start_work(fresh)
            fresh.history.append(token, fresh.after_token(fresh.history.state, token))
        fresh.parser.make_room(own, shared)
        if self.is_paused:
            raise RuntimeError("a matcher serves one thread at a time; give each thread a fork")
        self.parser, self.history = fresh.parser, fresh.history
        return 0


def fill_masks(matchers, mask):
    """Fill row `i` of `mask` from `matchers[i]`. None in place of a matcher allows every token."""
    cdef tuple rows = tuple(matchers)
    cdef Py_buffer view
    cdef Py_ssize_t row, words
    cdef Matcher matcher
    open_mask(mask, &view)
    try:
        for row in range(len(rows)):
            matcher = rows[row]
            if matcher is None:
                words = view.shape[view.ndim - 1]
                memset(mask_row(&view, row, words), 0xFF, 4 * words)
            else:
                matcher.paint(mask_row(&view, row, matcher.constraint.vocabulary.mask_words))
    finally:
        PyBuffer_Release(&view)


cdef int open_mask(mask, Py_buffer* view) except -1:
    if not PyObject_CheckBuffer(mask):
        if not getattr(mask, "is_cpu", False):
            raise VocabularyError(
                f"a mask is an int32 NumPy array or CPU tensor, not {type(mask).__name__}; "
                "make one with cfgdecode.allocate_mask"
            )
        mask = mask.numpy()
    PyObject_GetBuffer(mask, view, PyBUF_RECORDS_RO)
    if view.itemsize != 4 or not strchr(b"iIlL", view.format[0]):
        problem = f"it holds {getattr(mask, 'dtype', 'bytes')}"
    elif not 1 <= view.ndim <= 2:
        problem = f"it has {view.ndim} dimensions"
    elif view.strides[view.ndim - 1] != 4 and view.shape[view.ndim - 1] > 1:
        problem = "its rows are not contiguous"
    elif view.readonly:
        problem = "it is read-only"
    else:
        return 0
    PyBuffer_Release(view)
    raise VocabularyError(f"a mask is a writable int32 array of rows, but {problem}")


cdef inline int32_t* mask_row(Py_buffer* view, Py_ssize_t row, Py_ssize_t words) except NULL:
    cdef Py_ssize_t rows = view.shape[0] if view.ndim == 2 else 1
    if view.shape[view.ndim - 1] != words:
        raise VocabularyError(
            f"the mask's rows have {view.shape[view.ndim - 1]:,} words, "
            f"but this vocabulary needs {words:,}"
        )
    if not 0 <= row < rows:
        raise VocabularyError(f"there is no row {row} in a mask of {rows}")
    return <int32_t*>(<char*>view.buf + row * view.strides[0])
