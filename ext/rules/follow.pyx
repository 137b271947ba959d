# Tells each terminal that ends in a wide loop which bytes can follow it in the grammar.
#
# A terminal such as `[a-z]+` can end at nearly every edge of the trie, and listing those edges
# costs milliseconds. Few of them have a byte that anything could go on with.

cimport cython


@cython.final
@cython.internal
cdef class FollowSets:
    cdef Positions ps
    cdef Ids follow  # By position.
    cdef Ids pending

    cdef int add(self, PositionId id, ByteSetId bytes) except -1:
        bytes = self.ps.rx.bytes.join(self.follow[id], bytes)
        if bytes != self.follow[id]:
            self.follow[id] = bytes
            self.pending.push_back(id)
        return 0

    cdef int pass_down(self, PositionId id) except -1:
        cdef Positions ps = self.ps
        cdef Position* node = ps.at(id)
        cdef ByteSetId after = self.follow[id]
        cdef PositionId part
        cdef Collection* members
        cdef Listed listed
        cdef Unlisted unlisted
        spend(4)
        if node.kind == CALL:
            self.add(ps.rules[node.of.rule].body, after)
        elif node.kind == THEN:
            self.add(node.of.then.tail, after)
            self.add(node.of.then.head, ps.at(node.of.then.tail).first)
            if ps.at(node.of.then.tail).shortest == 0:
                self.add(node.of.then.head, after)
        elif node.kind == ONE_OF:
            for part in ps.parts(node).items[:ps.parts(node).count]:
                self.add(part, after)
        elif node.kind == LOOP:
            self.add(node.of.item, after)
            self.add(node.of.item, node.first if node.of.loop.high > 1 else NO_BYTES)
        elif node.kind == MEMBERS:
            members = collection_of(ps, node)
            after = ps.rx.bytes.join(after, node.first)
            after = ps.rx.bytes.join(after, ps.at(members.separator).first)
            self.add(members.separator, after)
            for listed in members.listed:
                self.add(listed.entry, after)
            for unlisted in members.unlisted:
                self.add(unlisted.entry, after)
        return 0


cdef int narrow_open_ends(Positions ps) except -1:
    cdef FollowSets sets = FollowSets()
    cdef Position* node
    cdef PositionId id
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
        if node.kind == TERMINAL and ps.rx.at(node.of.regex).flags & OPEN_ENDED:
            # Changing the key in place is safe, as no later position can have the new one.
            node.of.regex = ps.rx.followed_by(node.of.regex, sets.follow[id])
    return 0
