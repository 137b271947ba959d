# Rewrites a grammar so that no loop or recursion can go round on lookaheads alone.
#
# A lookahead between terminals reads no text, so the parser would never get out of `(&"a")*` or of
# `s ::= (&"a") s "b"`. This is the textbook removal of empty rules, with one addition: a part may
# be empty only under a guard. That guard is carried forward to the next terminal, so a loop always
# reads text, and hidden left recursion becomes plain left recursion.

cimport cython
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

cdef struct Variant:  # A new rule for the non-empty texts of an old one, begun under a guard.
    RuleId rule
    Guard guard


@cython.final
@cython.internal
cdef class LookaheadCycles:
    cdef Positions ps
    cdef Regexes rx
    cdef Ids empty_rules  # By rule: the guard under which it can be empty.
    cdef Memo empty_positions, rewritten_positions, reading_positions
    cdef vector[Variant] variants

    def __cinit__(self, Positions ps):
        self.ps, self.rx = ps, ps.rx
        self.rewritten_positions, self.reading_positions = new_scratch(), new_scratch()

    cdef int rewrite(self) except -1:
        """Replace the body of the start rule."""
        cdef Positions ps = self.ps
        cdef PositionId first_position = ps.nodes.count(), body
        cdef RuleId first_rule = ps.rules.size()
        cdef Variant variant
        cdef size_t done = 0
        self.find_empty_rules()
        body = self.rewritten(ps.rules[0].body, 0)
        ps.rules[0].body = body
        while done < self.variants.size():
            variant = self.variants[done]
            body = self.reading(ps.rules[variant.rule].body, variant.guard, 0)
            ps.rules[first_rule + done].body = body
            done += 1
        while ps.measure_range(first_position, ps.nodes.count()):
            pass
        return 0

    cdef int find_empty_rules(self) except -1:
        cdef RuleId rule
        cdef Guard guard
        cdef bint changed = True
        self.empty_rules.resize(self.ps.rules.size(), NOTHING)
        while changed:
            changed, self.empty_positions = False, new_scratch()
            for rule in reversed(range(<int32_t>self.empty_rules.size())):
                guard = self.empty(self.ps.rules[rule].body, 0)
                if is_alive(self.rx, self.rx.without(guard, self.empty_rules[rule]), CAN_MATCH):
                    self.empty_rules[rule], changed = guard, True
        return 0

    cdef Guard empty(self, PositionId id, int depth) except -1:
        """The guard under which a position can match without reading any text."""
        cdef Position* node = self.ps.at(id)
        cdef Guard guard = self.empty_positions.get(id, 0)
        cdef PositionId item
        if node.shortest == 0 or not node.guarded:
            return NOTHING if node.shortest else ANYTHING
        if guard != UNKNOWN:
            return guard
        check_nesting(depth)
        spend(8)
        guard = NOTHING
        if node.kind == CHECK:
            guard = node.of.guard
        elif node.kind == CALL:
            guard = self.empty_rules[node.of.rule]
        elif node.kind == LOOP:
            guard = self.empty(node.of.item, depth + 1)
        elif node.kind == THEN:
            guard = self.empty(node.of.then.head, depth + 1)
            guard = self.rx.both(guard, self.empty(node.of.then.tail, depth + 1))
        elif node.kind == ONE_OF:
            for item in self.ps.parts(node).items[:self.ps.parts(node).count]:
                guard = self.rx.either(guard, self.empty(item, depth + 1))
        return self.empty_positions.put(id, 0, guard)

    cdef PositionId check(self, Guard guard) except -1:
        if guard == ANYTHING:
            return DONE
        return self.ps.node(CHECK, guard) if is_alive(self.rx, guard, CAN_MATCH) else FAIL

    cdef PositionId rewritten(self, PositionId id, int depth) except -1:
        """A position with the same texts, and no cycle that reads nothing."""
        cdef PositionId known = self.rewritten_positions.get(id, 0)
        if not self.ps.at(id).guarded:
            return id
        if known != UNKNOWN:
            return known
        cdef Ids ways = two_ids(self.reading(id, ANYTHING, depth), self.check(self.empty(id, 0)))
        return self.rewritten_positions.put(id, 0, self.ps.one_of(ways))

    cdef PositionId rewritten_loop(
        self, PositionId item, int32_t low, int32_t high, int depth
    ) except -1:
        """Empty items are needed only to make up the least count."""
        return self.ps.then(
            self.ps.loop(self.rewritten(item, depth), low, low),
            self.ps.loop(self.reading(item, ANYTHING, depth), 0, lowered(high, low)),
        )

    cdef PositionId reading(self, PositionId id, Guard guard, int depth) except -1:
        """A position for the texts of `id` that are not empty, begun under `guard`."""
        cdef Positions ps = self.ps
        cdef Position* node = ps.at(id)
        cdef PositionId known = self.reading_positions.get(id, guard), item, rest
        cdef Guard after_empty
        cdef Loop loop = node.of.loop
        cdef Ids ways
        if guard == NOTHING or node.kind == CHECK or node.kind == DONE:
            return FAIL
        if known != UNKNOWN:
            return known
        check_nesting(depth)
        spend(32)
        depth += 1
        if node.guarded and node.kind == CALL:
            self.variants.push_back(Variant(node.of.rule, guard))
            ways.push_back(ps.node(CALL, ps.new_rule(FAIL, UNKNOWN)))
        elif node.guarded and node.kind == ONE_OF:
            for item in ps.parts(node).items[:ps.parts(node).count]:
                ways.push_back(self.reading(item, guard, depth))
        elif node.guarded and node.kind == THEN:
            after_empty = self.rx.both(guard, self.empty(node.of.then.head, 0))
            rest = self.rewritten(node.of.then.tail, depth)
            ways.push_back(ps.then(self.reading(node.of.then.head, guard, depth), rest))
            ways.push_back(self.reading(node.of.then.tail, after_empty, depth))
        elif node.guarded and node.kind == LOOP:
            low = max(loop.low - 1, 0)
            rest = self.rewritten_loop(loop.item, low, lowered(loop.high, 1), depth)
            ways.push_back(ps.then(self.reading(loop.item, guard, depth), rest))
            if loop.low > 1:
                after_empty = self.rx.both(guard, self.empty(loop.item, 0))
                rest = self.rewritten_loop(loop.item, 0, lowered(loop.high, 2), depth)
                ways.push_back(ps.then(self.reading(loop.item, after_empty, depth), rest))
        else:
            ways.push_back(ps.then(self.check(guard), ps.node(NONEMPTY, id)))
        return self.reading_positions.put(id, guard, ps.one_of(ways))
