# A long call pauses now and then, so that it holds other threads up no more than Python code would.
#
# A pause comes only inside `spend`, where every table is consistent, and others may use the shared
# tables meanwhile. The walker's working space is put aside for that time. A parser's is not, so
# another thread that needs a paused parser moves to a fresh one.

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t
from libcpp.algorithm cimport swap
from libcpp.vector cimport vector

from contextlib import nullcontext

cdef extern from *:
    """
    static thread_local PyObject* cfgdecode_running;
    """
    PyObject* running "cfgdecode_running"  # The matcher of this thread's step, or NULL.

# Entering any Python function makes the interpreter hand over the GIL if another thread is waiting
# for it, and run signal handlers. Merely releasing the GIL would take it back too soon.
cdef object run_python = nullcontext().__enter__

cdef struct Workspace:
    vector[Place] queue
    vector[int64_t] ranks
    Ids guards, canvas
    vector[Ids] gathered
    Proof proofs[2]


cdef int let_others_run() except -1:
    global running
    if running == NULL:  # A compile leaves nothing in the working space across a `spend`.
        try:
            run_python()
        finally:
            running = NULL  # A signal handler may have made calls of its own.
        return 0
    cdef Matcher matcher = <Matcher>running
    cdef Parser parser = matcher.parser
    cdef Workspace aside
    aside.canvas = parser.walker.pieces.canvas
    swap_workspace(parser.walker, &aside)
    matcher.is_paused = parser.is_paused = True
    try:
        run_python()
    finally:
        matcher.is_paused = parser.is_paused = False
        swap_workspace(parser.walker, &aside)
        running = <PyObject*>matcher
    return 0


cdef void swap_workspace(Walker walker, Workspace* aside) noexcept:
    """Swapping moves no element, so pointers into these vectors are valid again afterwards."""
    walker.queue.swap(aside.queue)
    walker.ranks.swap(aside.ranks)
    walker.pieces.canvas.swap(aside.canvas)
    walker.frontiers.guards.swap(aside.guards)
    walker.frontiers.gathered.swap(aside.gathered)
    swap(walker.plain_text.proof, aside.proofs[0])
    swap(walker.lengths.same_need.proof, aside.proofs[1])
