# Bounds on work, nesting and memory, so that no grammar can hang or exhaust the process.
#
# The engine holds the GIL while it works. That is what lets threads share tables without locks, and
# lets one global count the work of the call in progress. Long calls pause, as pauses.pyx describes.

cimport cython
from cpython.contextvars cimport get_value
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from contextlib import nullcontext
from contextvars import ContextVar

from cfgdecode.errors import LimitExceeded

cdef enum:
    WORK_BETWEEN_CHECKS = 1 << 14  # A checked build pauses far more often, to test that.
    WORK_OF_A_CALL = 16  # What even a call that finds everything cached takes from an allowance.
    MAX_NESTING = 1000  # Bounds every recursion here to a fraction of a thread's stack.


@cython.final
cdef class Limits:
    """What one grammar or step may cost, for the whole process. See docs/limits.md."""

    cdef public int64_t compile_work, step_work, cache_bytes
    cdef public int64_t text_length, nesting, lark_text_length, lark_alternatives
    cdef public int64_t schema_length, schema_work

    def __init__(self):
        self.compile_work = 50_000_000
        self.step_work = 40_000_000
        self.cache_bytes = 32 << 20
        self.text_length = 4_000_000
        self.schema_length = 20_000_000
        self.lark_text_length = 500_000
        self.lark_alternatives = 50_000
        self.nesting = 5_000
        self.schema_work = 1_000_000

    def __repr__(self):
        values = {name: getattr(self, name) for name in dir(self)}
        shown = [f"{name}={value:_}" for name, value in values.items() if type(value) is int]
        return f"Limits({', '.join(shown)})"

    def check(self, str name, amount, str what):
        if amount > getattr(self, name):
            raise self.exceeded(name, what)

    def shared(self, str name, str what):
        """A `with` block in which all of this thread's calls together get the work limit `name`."""
        cdef Allowance outer = get_value(CURRENT_ALLOWANCE)
        return Allowance(name, what) if outer is None or outer.name != name else nullcontext()

    def spend(self, int64_t work):
        """Count work that Python code does inside a `shared` block."""
        start_work(None)
        spend(work)

    def exceeded(self, str name, str what):
        return LimitExceeded(
            f"{what} is over the limit of {getattr(self, name):,}; "
            f"raise cfgdecode.limits.{name} to allow it"
        )


cdef Limits LIMITS = Limits()
limits = LIMITS

cdef int64_t work_until_check = 0
cdef int64_t work_after_check = 0
cdef object CURRENT_ALLOWANCE = ContextVar("allowance", default=None)
cdef int open_allowances = 0  # In all threads. Calls look for their own only if there is any.
cdef Allowance charged = None  # The allowance that the counters above were taken from.


@cython.final
@cython.internal
cdef class Allowance:
    cdef str name, what
    cdef int64_t left
    cdef object outer

    def __cinit__(self, str name, str what):
        self.name, self.what, self.left = name, what, getattr(LIMITS, name)

    def __enter__(self):
        global open_allowances
        self.outer = CURRENT_ALLOWANCE.set(self)
        open_allowances += 1

    def __exit__(self, *exception):
        global open_allowances, charged
        CURRENT_ALLOWANCE.reset(self.outer)
        open_allowances -= 1
        if charged is self:
            charged = None


cdef inline int start_work(Matcher matcher) except -1:
    """Begin to count a step of `matcher`, or a compile if that is None."""
    global running
    running = <PyObject*>NULL if matcher is None else <PyObject*>matcher
    if cython.unlikely(open_allowances):
        charge(get_value(CURRENT_ALLOWANCE))
        if charged is not None:
            allow_work(charged.left)
            return spend(WORK_OF_A_CALL)
    allow_work(LIMITS.compile_work if matcher is None else LIMITS.step_work)
    return 0


cdef inline void allow_work(int64_t allowed) noexcept:
    global work_until_check, work_after_check
    work_until_check = min(allowed, 300 if CFGDECODE_CHECKED else WORK_BETWEEN_CHECKS)
    work_after_check = allowed - work_until_check


cdef void charge(Allowance allowance) noexcept:
    """Settle the account of the call before, whichever thread made it, and open this call's."""
    global charged
    if charged is not None:
        charged.left = work_after_check + work_until_check
    charged = allowance


cdef inline int spend(int64_t work) except -1:
    """Count work. This may raise or pause, so call it only where every table is consistent."""
    global work_until_check
    work_until_check -= work
    return check_work() if cython.unlikely(work_until_check < 0) else 0


cdef int check_work() except -1:
    cdef int64_t left = work_after_check + work_until_check
    cdef Allowance allowance = charged
    cdef bint is_compile = running == NULL
    if left < 0 and allowance is not None:
        raise LIMITS.exceeded(allowance.name, allowance.what)
    if left < 0:
        allow_work(LIMITS.compile_work)  # A compile in another thread may be running Python code.
        if is_compile:
            raise LIMITS.exceeded("compile_work", "the work of compiling")
        raise LIMITS.exceeded("step_work", "the work of one step")
    let_others_run()
    charge(allowance)
    allow_work(left)
    return 0


cdef inline int check_nesting(int depth) except -1:
    if cython.unlikely(depth > MAX_NESTING):
        raise LimitExceeded(
            f"a rule or a regular expression is nested more than {MAX_NESTING:,} levels deep"
        )
    return 0


@cython.final
@cython.internal
cdef class Meter:
    """The bytes held by a group of tables that are dropped together."""

    cdef int64_t bytes
    # Twice what a fresh group needed. With a smaller budget, every call would renew the group.
    cdef int64_t least_budget

    cdef inline bint is_over_budget(self) noexcept:
        return self.bytes > LIMITS.cache_bytes and self.bytes > self.least_budget
