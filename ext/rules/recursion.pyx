# Ranks rules by which can start with which, and rewrites left recursion into loops.
#
# Without left recursion, prediction has an order, so the parser can intern what it predicts, and a
# rule's summary never depends on itself. The rewrite is the left-corner transform (Rosenkrantz and
# Lewis, 1970), applied only within each cycle: A starts as some B of the cycle starts, and then
# *grows* from B up to A.

from libc.stdint cimport int32_t
from libcpp.vector cimport vector

cdef struct RuleVisit:
    RuleId rule
    int32_t next_move


cdef int remove_left_recursion(Positions ps) except -1:
    """Tarjan's algorithm, which finds each cycle after all the rules it can start with."""
    cdef size_t count = ps.rules.size()
    cdef Ids order, lowest, unassigned, cycle
    cdef vector[RuleVisit] path
    cdef int32_t found = 0, rank = 0
    cdef RuleId root, rule, callee
    cdef Moves* moves
    cdef Position* symbol
    order.resize(count, UNKNOWN)
    lowest.resize(count)
    for root in range(<int32_t>count):
        if order[root] == UNKNOWN:
            path.push_back(RuleVisit(root, 0))
        while not path.empty():
            rule = path.back().rule
            if order[rule] == UNKNOWN:
                order[rule] = lowest[rule] = found
                found += 1
                unassigned.push_back(rule)
            moves = ps.moves(ps.rules[rule].body)
            if path.back().next_move < move_count(moves):
                symbol = ps.at(moves.items[path.back().next_move].symbol)
                callee = symbol.of.rule
                if symbol.kind == CALL and order[callee] == UNKNOWN:
                    path.push_back(RuleVisit(callee, 0))
                    continue
                if symbol.kind == CALL and ps.rules[callee].rank == UNKNOWN:
                    lowest[rule] = min(lowest[rule], lowest[callee])
                path[path.size() - 1].next_move += 1
                continue
            path.pop_back()
            if lowest[rule] == order[rule]:
                cycle.clear()
                while ps.rules[rule].rank == UNKNOWN:
                    cycle.push_back(unassigned.back())
                    ps.rules[unassigned.back()].rank = rank
                    unassigned.pop_back()
                rank += 1
                rewrite_cycle(ps, cycle)
    return 0


cdef inline bint calls_rank(Positions ps, PositionId symbol, int32_t rank) noexcept:
    return ps.at(symbol).kind == CALL and ps.rules[ps.at(symbol).of.rule].rank == rank


cdef int rewrite_cycle(Positions ps, Ids& cycle) except -1:
    cdef int32_t rank = ps.rules[cycle[0]].rank, goal, member
    cdef PositionId grow, start
    cdef RuleId first_grow
    cdef vector[Moves*] old_moves
    cdef vector[Ids] grows  # By member B: the ways to go on from a finished B.
    cdef Ids starts
    cdef Memo index = None
    cdef Move move
    for member in cycle:
        old_moves.push_back(ps.moves(ps.rules[member].body))
        for move in old_moves.back().items[:move_count(old_moves.back())]:
            if index is None and calls_rank(ps, move.symbol, rank):
                index = new_scratch()
    if index is None:
        return 0
    for member in range(<int32_t>cycle.size()):
        index.put(cycle[member], 0, member)
    for goal in range(<int32_t>cycle.size()):
        start, first_grow = ps.nodes.count(), ps.rules.size()
        starts.clear()
        grows.clear()
        grows.resize(cycle.size())
        grows[goal].push_back(DONE)
        if ps.at(ps.rules[cycle[goal]].body).shortest == 0:
            starts.push_back(DONE)
        for _ in range(cycle.size()):
            ps.new_rule(FAIL, UNKNOWN)
        for member in range(<int32_t>cycle.size()):
            spend(16 * move_count(old_moves[member]))
            for move in old_moves[member].items[:move_count(old_moves[member])]:
                grow = ps.then(move.next, ps.node(JUMP, first_grow + member))
                if calls_rank(ps, move.symbol, rank):
                    grows[index.get(ps.at(move.symbol).of.rule, 0)].push_back(grow)
                else:
                    starts.push_back(ps.then(ps.node(NONEMPTY, move.symbol), grow))
        for member in range(<int32_t>cycle.size()):
            ps.rules[first_grow + member].body = ps.one_of(grows[member])
        ps.rules[cycle[goal]].body = ps.one_of(starts)
        while ps.measure_range(start, ps.nodes.count()):
            pass
    return 0
