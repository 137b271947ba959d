# Regexes run as a lazy DFA, and the questions that need a search of it.
#
# `step` is the derivative with one more promise: any result but NOTHING can still be finished.

cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

cdef enum:  # Goals
    CAN_END  # A terminal: it reaches a guard that some text meets.
    CAN_MATCH  # A guard: it matches some text to the end.

cdef enum:  # Regex.alive
    UNDECIDED
    ALIVE
    DEAD

cdef enum:
    STEPS_BEFORE_ROW = 12  # A row costs 1 KiB, and most states are only ever stepped a few times.

cdef struct Visit:
    int32_t state
    size_t successors_start
    bint on_cycle
    int byte  # The next class to try, or 256.


cdef inline RegexId step(Regexes rx, RegexId id, int byte) except -1:
    cdef RegexId target = rx.rows[rx.at(id).row + byte]
    return target if cython.likely(target != UNKNOWN) else take_new_step(rx, id, byte)


cdef RegexId take_new_step(Regexes rx, RegexId id, int byte) except -1:
    cdef Regex* regex = rx.at(id)
    cdef const ByteSet* cuts = rx.bytes.at(regex.cuts)
    cdef RegexId target = derivative(rx, id, byte)
    cdef int same
    if not is_alive(rx, target, CAN_END):
        target = NOTHING
    if not regex.row and target != NOTHING:
        regex.steps_taken += 1
        if regex.steps_taken > STEPS_BEFORE_ROW:
            rx.rows.resize(rx.rows.size() + 256, UNKNOWN)
            rx.meter.bytes += 1024
            regex.row = rx.rows.size() - 256
    if regex.row:
        for same in range(previous_byte(cuts, byte), next_byte(cuts, byte + 1)):
            rx.rows[regex.row + same] = target
    return target


cdef inline int next_class(Regexes rx, RegexId id, int byte) noexcept:
    """The first byte of the next class that `id` may start with, or 256. Begin with -1."""
    if byte >= 0:
        byte = next_byte(rx.bytes.at(rx.at(id).cuts), byte + 1)
    return next_byte(rx.bytes.at(rx.at(id).first), max(byte, 0))


cdef inline bint drops_finite_set(Regexes rx, RegexId id) noexcept:
    return rx.at(id).kind == NOT and rx.at(rx.item(id)).longest != INFINITE


cdef RegexId kept_part(Regexes rx, RegexId id) noexcept:
    """If `id` is one regex minus some finite ones, that regex; otherwise NOTHING."""
    cdef RegexId kept = NOTHING, item
    if rx.at(id).kind != BOTH:
        return NOTHING
    for item in rx.parts(id).items[:rx.parts(id).count]:
        if not drops_finite_set(rx, item):
            if kept != NOTHING:
                return NOTHING
            kept = item
    return kept


cdef inline bint is_surely_infinite(Regexes rx, RegexId id) noexcept:
    if rx.at(id).flags & INDIRECT:
        id = kept_part(rx, id)
    return rx.at(id).longest == INFINITE and not rx.at(id).flags & INDIRECT


cdef inline bint outlasts(Regexes rx, RegexId id, RegexId finite) noexcept:
    """Whether `id` surely has a text that is longer than all those of `finite`."""
    return is_surely_infinite(rx, id) or (
        rx.at(id).longest > rx.at(finite).longest and not rx.at(id).flags & INDIRECT
    )


cdef bint has_surviving_text(Regexes rx, RegexId id) noexcept:
    """Whether `id` is one regex minus some finite ones, and outlasts them all."""
    cdef RegexId kept = kept_part(rx, id), part
    if kept == NOTHING:
        return False
    for part in rx.parts(id).items[:rx.parts(id).count]:
        if part != kept and not outlasts(rx, kept, rx.item(part)):
            return False
    return True


cdef inline int32_t verdict(Regexes rx, RegexId id, int goal) except -1:
    """What is known of a state without looking at its successors."""
    cdef Regex* regex = rx.at(id)
    if not regex.flags & INDIRECT:
        return DEAD if id == NOTHING else ALIVE
    if regex.alive[goal] == UNDECIDED:
        if rx.matches_at_end(id) or has_surviving_text(rx, id) or (
            goal == CAN_END and is_alive(rx, regex.guard, CAN_MATCH)
        ):
            regex.alive[goal] = ALIVE
        elif regex.flags & COUNTED and not regex.flags & (LOOKS_AHEAD | LOOKS_BEHIND):
            regex.alive[goal] = verdict_by_parts(rx, id)
        if regex.alive[goal] == UNDECIDED and not rx.excerpt_text.empty():
            regex.alive[goal] = narrowed_excerpt_verdict(rx, id)
    return regex.alive[goal]


cdef int32_t verdict_by_parts(Regexes rx, RegexId id) except -1:
    if rx.at(id).kind == CONCAT and not rx.at(rx.tail(id)).flags & INDIRECT:
        return verdict(rx, rx.head(id), CAN_MATCH)
    return verdict_by_lengths(rx, id)


cdef inline bint is_alive(Regexes rx, RegexId id, int goal) except -1:
    cdef int32_t known = verdict(rx, id, goal)
    return known == ALIVE if known != UNDECIDED else search_for_end(rx, id, goal)


cdef bint search_for_end(Regexes rx, RegexId id, int goal) except -1:
    """Searches depth first, trying the state with the least length first. Verdicts are kept.

    A state that is nearer to an end is tried at once, so most searches make few derivatives.
    """
    cdef vector[Visit] path
    cdef vector[int64_t] successors
    cdef Ids unsettled
    cdef Memo seen = new_scratch()
    cdef Visit visit
    cdef Visit* top
    cdef RegexId target
    cdef int32_t known
    cdef bint is_nearer = False
    successors.push_back(id)
    while True:
        if not path.empty() and not is_nearer and path.back().byte < 256:
            top = &path.back()
            target = derivative(rx, top.state, top.byte)
            top.byte = next_class(rx, top.state, top.byte)
            known = verdict(rx, target, goal)
            if known == ALIVE:
                for visit in path:
                    rx.at(visit.state).alive[goal] = ALIVE
                return True
            if known == UNDECIDED:
                successors.push_back(pack(INFINITE - rx.at(target).shortest, target))
                is_nearer = rx.at(target).shortest < rx.at(top.state).shortest
            if top.byte == 256:
                sort(successors.begin() + top.successors_start, successors.end())
            continue
        is_nearer = False
        if path.empty() or successors.size() > path.back().successors_start:
            id = low_of(successors.back())
            successors.pop_back()
            if rx.at(id).alive[goal] == DEAD:
                continue
            if not seen.add(id, 0):
                path[path.size() - 1].on_cycle = True
                continue
            spend(8)
            path.push_back(Visit(id, successors.size(), False, next_class(rx, id, -1)))
            continue
        visit = path.back()
        path.pop_back()
        if path.empty():
            unsettled.push_back(visit.state)
            for id in unsettled:
                rx.at(id).alive[goal] = DEAD
            return False
        if visit.on_cycle:  # It lives if a state further up the path does.
            path[path.size() - 1].on_cycle = True
            unsettled.push_back(visit.state)
        else:
            rx.at(visit.state).alive[goal] = DEAD


cdef ListId outlook(Regexes rx, RegexId id) except -1:
    """The set of guards that a live state can end under, now or later."""
    cdef ListId known = rx.outlooks.get(id, 0)
    cdef RegexId state, target
    if known != UNKNOWN:
        return known
    cdef Ids guards, pending
    cdef Memo seen = new_scratch()
    cdef int byte
    pending.push_back(id)
    while not pending.empty():
        state = pending.back()
        pending.pop_back()
        known = rx.outlooks.get(state, 0)
        if known != UNKNOWN:
            extend(guards, rx.lists.at(known))
        elif not rx.at(state).flags & LOOKS_AHEAD:
            guards.push_back(ANYTHING)
        else:
            if is_alive(rx, rx.at(state).guard, CAN_MATCH):
                guards.push_back(rx.at(state).guard)
            byte = next_class(rx, state, -1)
            while byte < 256:
                spend(2)
                target = derivative(rx, state, byte)
                if is_alive(rx, target, CAN_END) and seen.add(target, 0):
                    pending.push_back(target)
                byte = next_class(rx, state, byte)
    return rx.outlooks.put(id, 0, rx.lists.intern_set(guards))


cdef ListId guards_after(Regexes rx, RegexId terminal, Guard guard) except -1:
    """The set of guards that `terminal`, begun under `guard`, can end under after some text."""
    cdef ListId known = rx.outlooks.get(terminal, guard)
    cdef RegexId start, target
    if known != UNKNOWN:
        return known
    cdef Ids guards
    start = rx.under_guard(guard, terminal)
    cdef int byte = next_class(rx, start, -1)
    while byte < 256:
        target = derivative(rx, start, byte)
        if is_alive(rx, target, CAN_END):
            extend(guards, rx.lists.at(outlook(rx, target)))
        byte = next_class(rx, start, byte)
    return rx.outlooks.put(terminal, guard, rx.lists.intern_set(guards))


cdef enum:
    MANY_TEXTS = 1 << 20  # No output lists this many, so more count as infinitely many.
    MANY_BYTES = 1 << 20  # The same goes for texts that are this long in all.


cdef int32_t count_texts(Regexes rx, RegexId id) except -1:
    """How many texts `id` matches, by counting the paths of each length; INFINITE if many."""
    cdef vector[int64_t] level, later  # States, each with the number of paths to it.
    cdef int64_t total = 0, length = 0, unfinished, entry, paths
    cdef RegexId state, target
    cdef int byte, width
    cdef Memo seen = new_scratch()
    cdef size_t depth = 0
    level.push_back(pack(id, 1))
    while not level.empty():
        depth += 1
        unfinished = 0
        later.clear()
        for entry in level:
            state = high_of(entry)
            seen.add(state, 0)
            if depth > seen.used or is_surely_infinite(rx, state):  # So long a path has a loop.
                return INFINITE
            if rx.matches_at_end(state):
                total, length = total + low_of(entry), length + low_of(entry) * depth
            byte = next_class(rx, state, -1)
            while byte < 256:
                spend(2)
                target = step(rx, state, byte)
                width = next_byte(rx.bytes.at(rx.at(state).cuts), byte + 1) - byte
                if target != NOTHING:
                    paths = <int64_t>low_of(entry) * width
                    unfinished += paths
                    later.push_back(pack(target, paths))
                byte = next_class(rx, state, byte)
            if length + unfinished * depth >= MANY_BYTES:
                return INFINITE
        sort(later.begin(), later.end())
        level.clear()
        for entry in later:
            if not level.empty() and high_of(level.back()) == high_of(entry):
                level[level.size() - 1] += low_of(entry)
            else:
                level.push_back(entry)
    return <int32_t>total
