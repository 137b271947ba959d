# Loads the IR's patterns as regexes.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.algorithm cimport lower_bound
from libcpp.vector cimport vector

from cfgdecode import ir
from cfgdecode.errors import GrammarError

cdef type TEXT_NODE = ir.Text, CHARS_NODE = ir.Chars, SEQUENCE_NODE = ir.Sequence
cdef type CHOICE_NODE = ir.Choice, REPEAT_NODE = ir.Repeat, TERMINAL_NODE = ir.Terminal
cdef type RULE_NODE = ir.Rule, MEMBERS_NODE = ir.Members, TOKENS_NODE = ir.Tokens
cdef type EXCERPT_NODE = ir.Excerpt
cdef tuple ANY_RANGES = ir.ANY_CHAR.ranges


@cython.final
@cython.internal
cdef class PatternLoader:
    cdef Regexes rx
    cdef object stamp
    cdef dict plain, prioritised
    cdef bint counts_tokens

    def __cinit__(self, Walker walker):
        self.rx, self.stamp = walker.rx, walker.stamp
        self.plain, self.prioritised = {}, {}
        self.counts_tokens = walker.trie is not BYTE_VOCABULARY.tables.trie

    cdef RegexId load(self, node, bint by_priority, int depth) except -1:
        cdef type kind = type(node)
        if kind is TEXT_NODE:
            return self.load_text(node.text)
        cdef dict loaded = self.prioritised if by_priority else self.plain
        known = loaded.get(node)
        if known is None:
            check_nesting(depth)
            spend(16)
            if kind is CHARS_NODE or kind is EXCERPT_NODE or (
                kind is TERMINAL_NODE and not by_priority
            ):
                known = self.load_lasting(node, kind, depth + 1)
            else:
                known = self.load_new(node, kind, by_priority, depth + 1)
            loaded[node] = known
        return known

    cdef RegexId load_lasting(self, node, type kind, int depth) except -1:
        """Front ends keep their common terminals and classes, which need loading only once."""
        remembered = node.loaded
        if remembered is None or remembered[0] is not self.stamp:
            remembered = node.loaded = (self.stamp, self.load_new(node, kind, False, depth))
        return remembered[1]

    cdef RegexId load_text(self, str text) except -1:
        cdef bytes data
        try:
            data = text.encode("utf-8")
        except UnicodeEncodeError:  # Output is valid UTF-8, which has no surrogates.
            return NOTHING
        return self.rx.literal(data, len(data))

    cdef RegexId load_new(self, node, type kind, bint by_priority, int depth) except -1:
        cdef Regexes rx = self.rx
        cdef Ids items
        cdef RegexId id = EPSILON
        if kind is SEQUENCE_NODE:
            for item in reversed(node.items):
                id = rx.concat(self.load(item, by_priority, depth), id)
            return id
        if kind is CHOICE_NODE or kind is ir.Intersection:
            for item in node.items:
                items.push_back(self.load(item, by_priority, depth))
            if kind is CHOICE_NODE:
                return rx.prefer(items) if by_priority else rx.union_of(items)
            return rx.intersection(items)
        if kind is CHARS_NODE:
            return load_chars(rx, node.ranges)
        if kind is REPEAT_NODE:
            id = self.load(node.item, by_priority, depth)
            if repeat_bound(node.high) < repeat_bound(node.low):
                return NOTHING
            return rx.repeat(
                LAZY_REPEAT if by_priority and node.lazy else REPEAT,
                id, repeat_bound(node.low), repeat_bound(node.high),
            )
        if kind is TERMINAL_NODE or kind is RULE_NODE:
            return self.load(node.body if kind is RULE_NODE else node.pattern, by_priority, depth)
        if kind is ir.Difference:
            id = self.load(node.keep, False, depth)
            return rx.without(id, self.load(node.drop, False, depth))
        if kind is ir.MultipleOf:
            return rx.multiple(Multiple(node.divisor, 0, node.decimals, False))
        if kind is EXCERPT_NODE:
            return load_excerpt(rx, node.text, node.marks)
        if kind is ir.TokenLimit:
            id = self.load(node.item, by_priority, depth)
            if not self.counts_tokens:
                return id
            rx.has_token_limits = True
            if node.high == 0:
                return shift_limited(rx, Limited(id, 0, False), id, COUNT_TOKEN)
            return rx.node(LIMITED, id, repeat_bound(node.high), False)
        if kind is ir.FirstMatch:
            id = first_match(rx, self.load(node.item, True, depth))
            return rx.wrap(CUT_SHORT, id) if node.or_shorter else id
        if kind is ir.FullMatch:
            return rx.wrap(FULL, self.load(node.item, False, depth))
        if kind is ir.Lookahead:
            if node.negated and type(node.item) is CHARS_NODE and node.item.ranges == ANY_RANGES:
                return rx.ahead(EPSILON)  # The end of the text, in its simplest form.
            id = rx.starts_with(self.load(node.item, False, depth))
            return rx.ahead(rx.negate(id) if node.negated else id)
        if kind is ir.Lookbehind:
            id = self.load(node.item, False, depth)
            return rx.behind(rx.negate(id) if node.negated else id)
        raise misplaced(node)


cdef misplaced(node):
    if type(node) is ir.LalrTable:
        return GrammarError('a grammar with parser="lalr" cannot be part of another; use "earley"')
    return GrammarError("special tokens, JSON objects and sets cannot be part of a regex")


cdef int32_t repeat_bound(bound) except -1:
    """A huge bound is cut down to fit 32 bits. No output is long enough to tell."""
    return INFINITE if bound is None else min(bound, INFINITE - 1)


cdef RegexId load_chars(Regexes rx, tuple ranges) except -1:
    """A class as a trie of UTF-8 bytes, in which bytes with the same rest share a branch."""
    cdef Ids bounds, lengths  # Each range's first and last code point.
    cdef int32_t low, high
    for low, high in ranges:
        for part_low, part_high in ((low, min(high, 0xD7FF)), (max(low, 0xE000), high)):
            if part_low <= part_high:
                bounds.push_back(part_low)
                bounds.push_back(part_high)
    lengths.push_back(utf8_level(rx, bounds, 0, 0x7F, 0, 0x00))
    if not bounds.empty() and bounds.back() > 0x7F:
        lengths.push_back(utf8_level(rx, bounds, 0x80, 0x7FF, 6, 0xC0))
        lengths.push_back(utf8_level(rx, bounds, 0x800, 0xFFFF, 12, 0xE0))
        lengths.push_back(utf8_level(rx, bounds, 0x10000, 0x10FFFF, 18, 0xF0))
    return rx.union_of(lengths)


cdef RegexId utf8_level(
    Regexes rx, Ids& bounds, int32_t low, int32_t high, int shift, uint8_t marker
) except -1:
    """The class's members from `low` to `high`, from the byte that holds bit `shift` on."""
    cdef vector[int64_t] branches  # What follows, and after which byte.
    cdef int32_t start, end, byte
    cdef RegexId rest
    cdef size_t i = lower_bound(bounds.begin(), bounds.end(), low) - bounds.begin()
    i -= i % 2
    while i < bounds.size() and max(low, bounds[i]) <= high:
        start = max(low, bounds[i]) >> shift << shift
        end = start + (1 << shift) - 1
        byte = marker | start >> shift & (0x3F if marker else 0x7F)
        if bounds[i] <= start and end <= bounds[i + 1] and low <= start:
            rest = EPSILON
            for _ in range(shift // 6):
                rest = rx.concat(rx.continuation, rest)
        else:
            rest = utf8_level(rx, bounds, max(low, start), end, shift - 6, 0x80)
        branches.push_back(pack(rest, byte))
        low = end + 1
        while i < bounds.size() and bounds[i + 1] < low:
            i += 2
    return rx.branch(branches)
