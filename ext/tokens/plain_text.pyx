# Taking a whole subtree of the trie without walking it.
#
# Most of a vocabulary is plain text, and most wide terminals fit all plain text of some kind. So
# each trie node records its *plainness*: the lowest of a few nested levels that holds every byte
# below it, and the phase of UTF-8 that it is in. If a state fits all text of that plainness, as
# long as the subtree is high, and cannot end within it, then every token of the subtree is allowed.
# What is left to walk are the paths to the odd tokens: a twentieth of the trie, for a JSON string.

cimport cython
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset
from libcpp.vector cimport vector

cdef enum:  # A plainness is a level times PHASES, plus a phase.
    PHASES = 8
    LEVELS = 6
    NOT_PLAIN = 255
    MAX_PLAIN_HEIGHT = 40
    ANY_LENGTH = 255
    FUEL_PER_WALK = 4000  # Past this many states, proving costs more than walking.

cdef struct Trial:
    RegexId state
    int32_t plainness, depth

cdef struct Proof:  # The working space of one walk.
    vector[Trial] trials
    int fuel
    RegexId character

cdef uint8_t BYTE_LEVEL[256]
cdef uint8_t NEXT_PHASE[PHASES][256]
cdef ByteSet PLAIN_BYTES[LEVELS * PHASES]
cdef ByteSet PHASE_CUTS = no_bytes()


cdef int fill_plainness_tables() except -1:
    lower, digits = b"abcdefghijklmnopqrstuvwxyz", b"0123456789"
    odd_leads = b"\xc2\xe1\xe2\xe3\xef"  # Unicode's spaces start so, which `.` and `\S` leave out.
    levels = [
        lower, lower.upper(), digits + b"_", set(range(0x80, 0xF5)) - set(odd_leads),
        set(range(0x20, 0x7F)) - set(b'"\\'), odd_leads,
    ]
    # Phases 1 to 3 count the bytes still due; 4 to 7 follow the leads that narrow the next byte.
    moves = [
        (0, 0x00, 0x7F, 0), (0, 0xC2, 0xDF, 1), (0, 0xE1, 0xEF, 2), (0, 0xF1, 0xF3, 3),
        (0, 0xE0, 0xE0, 4), (0, 0xED, 0xED, 5), (0, 0xF0, 0xF0, 6), (0, 0xF4, 0xF4, 7),
        (1, 0x80, 0xBF, 0), (2, 0x80, 0xBF, 1), (3, 0x80, 0xBF, 2),
        (4, 0xA0, 0xBF, 1), (5, 0x80, 0x9F, 1), (6, 0x90, 0xBF, 2), (7, 0x80, 0x8F, 2),
    ]
    cdef int byte, level, phase, low, high, after
    memset(BYTE_LEVEL, LEVELS, sizeof(BYTE_LEVEL))
    memset(NEXT_PHASE, NOT_PLAIN, sizeof(NEXT_PHASE))
    for level in reversed(range(LEVELS)):
        for member in levels[level]:
            BYTE_LEVEL[<int>member] = level
    for phase, low, high, after in moves:
        add_byte(&PHASE_CUTS, low)
        add_byte(&PHASE_CUTS, high + 1)
        for byte in range(low, high + 1):
            NEXT_PHASE[phase][byte] = after
            for level in range(BYTE_LEVEL[byte], LEVELS):
                add_byte(&PLAIN_BYTES[level * PHASES + phase], byte)
    return 0


fill_plainness_tables()


cdef inline int next_phase(int phase, int byte) noexcept:
    return NOT_PLAIN if phase == NOT_PLAIN else NEXT_PHASE[phase][byte]


cdef inline int widened(int plainness, int below, int byte) noexcept:
    """A node's plainness, taking in an edge and the plainness below that."""
    cdef int level = max(plainness // PHASES, below // PHASES, <int>BYTE_LEVEL[byte])
    return level * PHASES + plainness % PHASES if level < LEVELS else NOT_PLAIN


@cython.final
@cython.internal
cdef class PlainText:
    """With `needs`, text fits if it leaves the state's need as it was, as lengths.pyx wants."""

    cdef Needs needs
    cdef Regexes rx
    cdef Memo lengths  # By state and plainness: a length known to fit, and one not worth trying.
    cdef Proof proof

    def __cinit__(self, Regexes rx, Needs needs):
        self.rx, self.needs, self.lengths = rx, needs, new_memo(rx.meter)

    cdef inline void refuel(self, RegexId character=NOTHING) noexcept:
        self.proof.fuel, self.proof.character = FUEL_PER_WALK, character

    cdef inline bint fits(self, RegexId state, Node* node) except -1:
        if node.plainness == NOT_PLAIN:
            return False
        cdef Result known = self.lengths.lookup(state, node.plainness)
        if node.height <= known.value or node.height >= known.other > 0:
            return node.height <= known.value
        if node.end - node.start <= 2 or node.height > MAX_PLAIN_HEIGHT:
            return False  # A thin subtree is walked sooner than a new state is proved.
        return self.proof.fuel > 0 and self.prove(state, node.plainness, node.height)

    cdef inline bint never_ends(self, RegexId state, Node* node) except -1:
        """Whether `state` fits the kind of text below `node`, however long that text were."""
        cdef Regex* regex = self.rx.at(state)
        return regex.flags & WIDE and regex.longest == INFINITE and self.fits(state, node) and (
            self.lengths.get(state, node.plainness) == ANY_LENGTH
        )

    cdef bint prove(self, RegexId state, int plainness, int wanted) except -1:
        """Step breadth first over all such text, until it is rejected, can end, or repeats."""
        cdef Memo seen = new_scratch()
        cdef Trial trial
        cdef Result known
        cdef size_t done = 0
        cdef bint is_closed = True
        self.proof.trials.clear()
        self.proof.trials.push_back(Trial(state, plainness, 0))
        seen.add(state, plainness)
        while done < self.proof.trials.size():
            trial = self.proof.trials[done]
            done += 1
            known = self.lengths.lookup(trial.state, trial.plainness)
            if known.value == ANY_LENGTH:
                continue
            if trial.depth + max(known.value, 0) >= wanted:
                is_closed = False
                continue
            self.proof.fuel -= 1
            spend(8)
            if self.proof.fuel < 0 or not self.try_each_byte(trial, seen):
                self.lengths.put(state, plainness, trial.depth, trial.depth + 1)
                return False
        for trial in self.proof.trials:
            known = self.lengths.lookup(trial.state, trial.plainness)
            known.value = ANY_LENGTH if is_closed else max(known.value, wanted - trial.depth)
            self.lengths.put(trial.state, trial.plainness, known.value, max(known.other, 0))
        return True

    cdef inline int32_t need_of(self, RegexId state) except -1:
        return self.needs.of(state, EPSILON, self.proof.character)

    cdef bint try_each_byte(self, Trial trial, Memo seen) except -1:
        cdef Regexes rx = self.rx
        cdef const ByteSet* cuts = rx.bytes.at(rx.at(trial.state).cuts)
        cdef Guard guard = rx.at(trial.state).guard
        cdef RegexId target
        cdef int phase = trial.plainness % PHASES, later
        cdef int byte = next_byte(&PLAIN_BYTES[trial.plainness], 0)
        while byte < 256:
            if rx.bytes.has(rx.alphabet, byte):
                target = step(rx, trial.state, byte)
                if target == NOTHING:
                    return False
                if self.needs is None:
                    if guard != NOTHING and step(rx, guard, byte) != NOTHING:
                        return False
                elif self.need_of(target) != self.need_of(trial.state):
                    return False
                later = trial.plainness - phase + NEXT_PHASE[phase][byte]
                if seen.add(target, later):
                    self.proof.trials.push_back(Trial(target, later, trial.depth + 1))
                byte = min(next_byte(cuts, byte + 1), next_byte(&PHASE_CUTS, byte + 1)) - 1
            byte = next_byte(&PLAIN_BYTES[trial.plainness], byte + 1)
        return True
