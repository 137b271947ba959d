# Bounds on work, nesting and memory, so that no grammar can hang or exhaust the process.
#
# The engine holds the GIL from the start of a call to its end. That is what lets threads share
# tables without locks, and lets one global count the work of the call in progress.

cimport cython
from cpython.exc cimport PyErr_CheckSignals, PyErr_SetInterrupt
from libc.stdint cimport int64_t

from cfgdecode.errors import LimitExceeded

cdef extern from "Python.h":
    int PyOS_InterruptOccurred()

cdef enum:
    WORK_BETWEEN_CHECKS = 1 << 18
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

    def check(self, str name, amount, str what):
        if amount > getattr(self, name):
            raise self.exceeded(name, what)

    def exceeded(self, str name, str what):
        return LimitExceeded(
            f"{what} is over the limit of {getattr(self, name):,}; "
            f"raise cfgdecode.limits.{name} to allow it"
        )


cdef Limits LIMITS = Limits()
limits = LIMITS

cdef int64_t work_until_check = 0
cdef int64_t work_after_check = 0
cdef bint compiling = False


cdef inline void start_work(bint compile) noexcept:
    global work_until_check, work_after_check, compiling
    cdef int64_t allowed = LIMITS.compile_work if compile else LIMITS.step_work
    work_until_check = min(allowed, WORK_BETWEEN_CHECKS)
    work_after_check = allowed - work_until_check
    compiling = compile


cdef inline int spend(int64_t work) except -1:
    """Count work. This may raise, so call it only where every table is consistent."""
    global work_until_check
    work_until_check -= work
    return check_work() if cython.unlikely(work_until_check < 0) else 0


cdef int check_work() except -1:
    global work_until_check, work_after_check
    if PyOS_InterruptOccurred():
        # A Python handler may let another thread into these tables, so the call cannot resume.
        PyErr_SetInterrupt()
        PyErr_CheckSignals()
        raise LimitExceeded("the work was interrupted")
    cdef int64_t left = work_after_check + work_until_check
    if left < 0:
        start_work(compiling)  # A compile in another thread may be between two of its calls.
        if compiling:
            raise LIMITS.exceeded("compile_work", "the work of compiling")
        raise LIMITS.exceeded("step_work", "the work of one step")
    work_until_check = min(left, WORK_BETWEEN_CHECKS)
    work_after_check = left - work_until_check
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
    cdef int64_t least_budget  # Twice what a fresh group needed, or renewing would never stop.

    cdef inline bint is_over_budget(self) noexcept:
        return self.bytes > LIMITS.cache_bytes and self.bytes > self.least_budget
