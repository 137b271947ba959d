# Tells each terminal that ends in a wide loop which bytes can follow it in the grammar.
#
# A terminal such as `[a-z]+` can end at nearly every edge of the trie, and listing those edges
# costs milliseconds. Few of them have a byte that anything could go on with.

cimport cython
from libc.stdint cimport int32_t


@cython.final
@cython.internal
cdef class FollowSets:
    cdef Positions ps
    cdef Ids follow  # By position.
    cdef Ids pending

    cdef int add(self, int32_t id, int32_t bytes) except -1:
        bytes = self.ps.rx.bytes.join(self.follow[id], bytes)
        if bytes != self.follow[id]:
            self.follow[id] = bytes
            self.pending.push_back(id)
        return 0

    cdef int pass_down(self, int32_t id) except -1:
        cdef Positions ps = self.ps
        cdef Position* node = ps.at(id)
        cdef int32_t after = self.follow[id], part, i
        cdef Collection* members
        cdef IdList* entries
        spend(4)
        if node.kind == CALL:
            self.add(ps.rules[node.a].body, after)
        elif node.kind == THEN:
            self.add(node.b, after)
            self.add(node.a, ps.at(node.b).first)
            if ps.at(node.b).shortest == 0:
                self.add(node.a, after)
        elif node.kind == ONE_OF:
            for part in ps.lists.at(node.a).items[:ps.lists.at(node.a).count]:
                self.add(part, after)
        elif node.kind == LOOP:
            self.add(node.a, ps.rx.bytes.join(after, node.first if node.c > 1 else NO_BYTES))
        elif node.kind == MEMBERS:
            members = &ps.collections[node.a]
            after = ps.rx.bytes.join(after, node.first)
            after = ps.rx.bytes.join(after, ps.at(members.separator).first)
            self.add(members.separator, after)
            for i in range(<int32_t>members.listed.size()):
                self.add(members.listed[i].entry, after)
            entries = ps.lists.at(members.unlisted)
            for i in range(0, entries.count, 2):
                self.add(entries.items[i], after)
        return 0


cdef int narrow_open_ends(Positions ps) except -1:
    cdef FollowSets sets = FollowSets()
    cdef Position* node
    cdef int32_t id
    sets.ps = ps
    sets.follow.resize(ps.nodes.count(), NO_BYTES)
    for id in range(ps.nodes.count()):
        sets.pending.push_back(id)
    while not sets.pending.empty():
        id = sets.pending.back()
        sets.pending.pop_back()
        sets.pass_down(id)
    for id in range(ps.nodes.count()):
        node = ps.at(id)
        if node.kind == TERMINAL and ps.rx.at(node.a).flags & OPEN_ENDED:
            node.a = ps.rx.followed_by(node.a, sets.follow[id])  # No later position has this key.
    return 0
