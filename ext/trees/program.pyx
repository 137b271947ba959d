# A grammar as the instructions of a backtracking machine, and what can be known of them in advance.
#
# Every rule, and every pattern that is run by itself, has an *entry* and ends at instruction 0.

cimport cython
from libc.stdint cimport int32_t, uint64_t
from libcpp.vector cimport vector

ctypedef int32_t Address
ctypedef int32_t Offset  # In the text, in characters.


cpdef enum Op:  # Each goes on at `next`, unless it says otherwise.
    RETURN
    JUMP
    CHARS  # Reads one character of some ranges.
    TEXT  # Reads a string.
    CHOICE  # Tries each of some addresses in turn.
    CALL  # Reads a text of the entry `other`.
    ASK  # Tries each end that a Python function gives. They are among the ends of entry `other`.
    OPEN  # Begins a part of the tree.
    OPEN_LAST  # The same, for a part that ends where the rule does, so that it needs no CLOSE.
    CLOSE
    LEAF  # Makes a leaf of the text since the last of these four.
    PUSH_COUNT
    COUNT  # Adds one to the count if that is below a limit, or else goes to `other`.
    POP_COUNT
    BEGIN_TURN  # Of a loop.
    END_TURN  # Goes to `other` if the turn has read nothing.


cdef enum:
    OTHER_CHARS = 127  # All characters from here on share one bit of a set.
    UNKNOWN = -1

cdef str SPACES = " \t\r\n"
cdef uint64_t SPACE_BITS = sum([<uint64_t>1 << ord(space) for space in SPACES])

cdef struct CharSet:
    uint64_t[2] words

cdef struct Instruction:
    Op op
    Address next, other
    size_t low, high  # The part of `numbers` that has its ranges, addresses or limit.
    CharSet first  # The characters that can be read first from here.
    CharSet follow  # Those that can come after the rule has returned.
    bint is_nullable  # Whether the rule can return from here without reading.
    int32_t is_left_recursive  # For an entry, once it is known.
    Address last_seeker  # The entry whose test for left recursion came by last.


@cython.final
cdef class Program:
    cdef vector[Instruction] code
    cdef vector[int32_t] numbers
    cdef list operands
    cdef Program past_spaces  # Its sets are those of the next character that is not a space.

    def __cinit__(self, list instructions not None, open_entries, bint skips_spaces=False):
        """Each instruction is `(op, next, other, operand)`.

        A search from one of `open_entries` may end anywhere. Any other is told where to end.
        With `skips_spaces`, reading a space counts as reading nothing; such a program is never run.
        """
        cdef Instruction* made
        cdef Address address, count = len(instructions)
        self.code.resize(count)
        self.operands = [each[3] for each in instructions]
        for address, (op, following, other, operand) in enumerate(instructions):
            made = &self.code[address]
            made.op, made.next, made.other = op, following, other
            if not 0 <= min(made.next, made.other) <= max(made.next, made.other) < count:
                raise IndexError(f"{(<object>made.op).name} at {address} leads outside the program")
            if skips_spaces and made.op == TEXT:
                operand = operand.lstrip(SPACES)
                made.op = TEXT if operand else JUMP
            made.is_nullable = made.op == RETURN
            made.is_left_recursive = made.last_seeker = UNKNOWN
            made.low = self.numbers.size()
            if made.op == CHARS:
                for low, high in operand:
                    self.numbers.push_back(low)
                    self.numbers.push_back(high)
                    add_range(&made.first, low, high)
            elif made.op == TEXT:
                add_range(&made.first, ord(operand[0]), ord(operand[0]))
            elif made.op == CHOICE or made.op == COUNT:
                for number in operand:
                    self.numbers.push_back(number)
            made.high = self.numbers.size()
            if skips_spaces and made.op == ASK:  # Its outline tells only the first character.
                add_range(&made.first, 0, OTHER_CHARS)
            if skips_spaces and made.first.words[0] & SPACE_BITS:
                made.op = JUMP
        for address in open_entries:
            add_range(&self.code.at(address).follow, 0, OTHER_CHARS)
        self.find_first()
        self.find_follow()
        if not skips_spaces:
            self.past_spaces = Program(instructions, open_entries, True)

    cdef int find_first(self) except -1:
        """Pass the first characters backwards, from each instruction to those that lead to it."""
        cdef vector[vector[Address]] users
        cdef vector[Address] pending, sources
        cdef Address address, source
        cdef Instruction* at
        cdef bint changed, is_nullable
        users.resize(self.code.size())
        for address in range(1, <Address>self.code.size()):
            sources.clear()
            self.add_reached(address, sources)
            sources.push_back(self.code[address].next)
            for source in sources:
                users[source].push_back(address)
            pending.push_back(address)
        while not pending.empty():
            address = pop(pending)
            at, changed, is_nullable = &self.code[address], False, False
            sources.clear()
            self.add_reached(address, sources)
            for source in sources:
                changed |= add_all(&at.first, self.code[source].first)
                is_nullable |= self.code[source].is_nullable
            if at.op == CALL or at.op == ASK:
                is_nullable = self.code[at.other].is_nullable and self.code[at.next].is_nullable
            if changed or is_nullable != at.is_nullable:
                at.is_nullable = is_nullable
                pending.insert(pending.end(), users[address].begin(), users[address].end())
        return 0

    cdef int find_follow(self) except -1:
        cdef vector[Address] pending = range(self.code.size() - 1, 0, -1)
        cdef vector[Address] targets
        cdef Address address, target
        cdef Instruction* at
        while not pending.empty():
            address = pop(pending)
            at = &self.code[address]
            targets.clear()
            if at.op != CALL and at.op != ASK:
                self.add_reached(address, targets)
            elif add_all(&self.code[at.other].follow, self.code[at.next].first):
                pending.push_back(at.other)
            if (at.op == CALL or at.op == ASK) and self.code[at.next].is_nullable:
                targets.push_back(at.other)
            targets.push_back(at.next)
            for target in targets:
                if add_all(&self.code[target].follow, at.follow):
                    pending.push_back(target)
        return 0

    cdef int add_reached(self, Address address, vector[Address]& reached) except -1:
        """Add the instructions that can come straight after one without any text between."""
        cdef Instruction* at = &self.code[address]
        cdef size_t i
        if at.op == CHOICE:
            for i in range(at.low, at.high):
                reached.push_back(self.numbers[i])
        elif at.op == CALL or at.op == ASK:
            reached.push_back(at.other)
            if self.code[at.other].is_nullable:
                reached.push_back(at.next)
        elif at.op != RETURN and at.op != CHARS and at.op != TEXT:
            reached.push_back(at.next)
            if at.op == COUNT or at.op == END_TURN:
                reached.push_back(at.other)
        return 0

    cdef bint is_left_recursive(self, Address entry) except -1:
        cdef vector[Address] pending
        cdef Instruction* at
        cdef Address address
        if self.code[entry].is_left_recursive != UNKNOWN:
            return self.code[entry].is_left_recursive
        pending.push_back(entry)
        while not pending.empty():
            address = pop(pending)
            at = &self.code[address]
            if at.op == CALL and at.other == entry:
                self.code[entry].is_left_recursive = True
                return True
            if at.last_seeker != entry:
                at.last_seeker = entry
                self.add_reached(address, pending)
        self.code[entry].is_left_recursive = False
        return False

    cdef inline bint has_char(self, Instruction* at, int32_t char) noexcept:
        if char < OTHER_CHARS:
            return holds(&at.first, char)
        cdef size_t low = 0, high = (at.high - at.low) // 2, middle
        while low < high:
            middle = (low + high) // 2
            if char < self.numbers[at.low + 2 * middle]:
                high = middle
            elif char > self.numbers[at.low + 2 * middle + 1]:
                low = middle + 1
            else:
                return True
        return False


cdef inline Address pop(vector[Address]& addresses) noexcept:
    cdef Address last = addresses.back()
    addresses.pop_back()
    return last


cdef inline void add_range(CharSet* to, int32_t low, int32_t high) noexcept:
    cdef int32_t char
    for char in range(min(low, OTHER_CHARS), min(high, OTHER_CHARS) + 1):
        to.words[char >> 6] |= <uint64_t>1 << (char & 63)


cdef inline bint add_all(CharSet* to, CharSet more) noexcept:
    """Whether the set has grown."""
    cdef bint grows = (more.words[0] & ~to.words[0] | more.words[1] & ~to.words[1]) != 0
    to.words[0] |= more.words[0]
    to.words[1] |= more.words[1]
    return grows


cdef inline bint is_space(Py_UCS4 char) noexcept:
    return char <= " " and SPACE_BITS >> <int32_t>char & 1


cdef inline bint can_read(Instruction* at, int32_t char) noexcept:
    return holds(&at.first, char) or at.is_nullable and holds(&at.follow, char)


cdef inline bint holds(CharSet* chars, int32_t char) noexcept:
    char = min(char, OTHER_CHARS)
    return chars.words[char >> 6] >> (char & 63) & 1
