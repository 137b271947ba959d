# Turns the events of a parse into Lark's trees and tokens, and notes the spans of the captures.
#
# A node reaches from its first leaf to its last, so skipped text at its edges is outside it.

cimport cython
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from lark import Token, Tree
from lark.tree import Meta

cdef extern from "Python.h":
    int PyGC_Disable()
    int PyGC_Enable()

cdef object new_token = str.__new__


@cython.final
cdef class Mark:
    """What an OPEN or a LEAF instruction makes.

    `name` is the node's name or the leaf's type. Without one, the part's children take its place.
    `build(children)` makes the node instead. `reread(builder, scope, start, end, leaves)` reads the
    part's text once more, given the start, the end and the mark of each leaf that it had.
    """

    cdef public str name
    cdef readonly object detail
    cdef object build, reread
    cdef bint is_skipped, is_recorded

    def __cinit__(
        self, str name not None="", detail=None, build=None, reread=None, bint is_skipped=False,
        bint is_recorded=False,
    ):
        self.name, self.detail, self.build, self.reread = name, detail, build, reread
        self.is_skipped, self.is_recorded = is_skipped, is_recorded


cdef struct OpenPart:
    Offset start  # NONE until it has a leaf.
    Py_ssize_t first_child
    Py_ssize_t span  # Its index in `spans`, if it is recorded.


@cython.final
cdef class Builder:
    cdef readonly list children  # Those of all the open parts, and in the end the roots.
    cdef readonly list spans  # The mark, start and end of each recorded part, as they begin.
    cdef readonly bint has_empty_nodes  # These have no positions yet.
    cdef str text
    cdef list marks
    cdef vector[OpenPart] parts
    cdef Offset done, last_leaf_end
    cdef int32_t skip_depth
    cdef vector[int32_t] lines  # By offset.
    cdef vector[Offset] line_starts

    def __cinit__(self, str text not None):
        cdef Py_UCS4 char
        self.text, self.children, self.spans, self.marks = text, [], [], []
        self.line_starts.resize(2, 0)  # Lines count from 1.
        self.lines.push_back(1)
        for char in text:
            if char == "\n":
                self.line_starts.push_back(self.lines.size())
            self.lines.push_back(self.line_starts.size() - 1)

    def read(self, scope, Address entry, Offset start, Offset end, bint if_only=False):
        """Add the first parse of a span, and say if there is one. `if_only` allows no second."""
        cdef Search search = Search.__new__(Search, scope)
        cdef vector[Event] events
        search.run(entry, start, end, ONLY_PARSE if if_only else FIRST_PARSE)
        if not search.list_events(events):
            return False
        search = None  # Its tables are as large as the tree.
        # A tree has no garbage, but the collector would search it often enough to triple the time.
        cdef bint was_collecting = PyGC_Disable()
        try:
            self.add_events(scope, events)
        finally:
            if was_collecting:
                PyGC_Enable()
        self.add_leaf("TEXT", end)
        return True

    cdef int add_events(self, scope, vector[Event]& events) except -1:
        cdef list operands = (<Program?>scope.program).operands
        cdef size_t index = 0
        cdef Event event
        while index < events.size():
            event = events[index]
            if event.op == LEAF:
                self.add_leaf((<Mark?>operands[event.subject]).name, event.offset)
            elif event.op == CLOSE:
                self.close(event.offset)
            else:
                mark = <Mark?>operands[event.subject]
                self.open(mark, event.offset)
                if mark.reread is not None:
                    index = self.reread(mark, scope, operands, events, index)
            index += 1
        return 0

    def read_aside(self, scope, Address entry, Offset start):
        """Record the captures of a lookaround, which has no place in the tree."""
        cdef Offset done = self.done, last_leaf_end = self.last_leaf_end
        cdef list children = self.children
        cdef vector[OpenPart] parts
        self.parts.swap(parts)
        self.children, self.done = [], start
        self.read(scope, entry, start, NONE)
        self.parts.swap(parts)
        self.children, self.done, self.last_leaf_end = children, done, last_leaf_end

    def add(self, child, Offset start, Offset end):
        """Add what another parser has made of the rest of the text."""
        self.children.append(child)
        self.cover(start, end)
        self.done, self.has_empty_nodes = len(self.text), True

    cdef size_t reread(
        self, Mark mark, scope, list operands, vector[Event]& events, size_t opening
    ) except? 0:
        """Return the index of the last event that is replaced."""
        cdef size_t index = opening
        cdef int32_t depth = 1
        cdef Event event
        cdef list leaves = []
        while depth:
            index += 1
            event = events[index]
            if event.op == LEAF:
                leaves.append((events[index - 1].offset, event.offset, operands[event.subject]))
            else:
                depth += -1 if event.op == CLOSE else 1
        mark.reread(self, scope, events[opening].offset, event.offset, leaves)
        return index - 1

    cdef int open(self, Mark mark, Offset offset) except -1:
        self.add_leaf("TEXT", offset)
        self.marks.append(mark)
        self.parts.push_back(OpenPart(NONE, len(self.children), len(self.spans)))
        self.skip_depth += mark.is_skipped
        if mark.is_recorded:
            self.spans.append(None)
        return 0

    cdef int close(self, Offset offset) except -1:
        self.add_leaf("TEXT", offset)
        cdef Mark mark = self.marks.pop()
        cdef OpenPart part = self.parts.back()
        cdef Offset start = part.start, end = self.last_leaf_end
        self.parts.pop_back()
        self.skip_depth -= mark.is_skipped
        if mark.is_recorded:
            self.spans[part.span] = (mark, offset, offset) if start == NONE else (mark, start, end)
        if self.skip_depth or not mark.name and mark.build is None:
            return 0
        children = self.children[part.first_child:]
        del self.children[part.first_child:]
        self.has_empty_nodes |= start == NONE
        if mark.build is not None:
            self.children.append(mark.build(children))
            return 0
        meta = Meta()
        if start != NONE:
            meta.empty = False
            self.place(meta, start, end)
        self.children.append(Tree(mark.name, children, meta))
        return 0

    cdef int add_leaf(self, str kind, Offset end) except -1:
        cdef Offset start = self.done
        if end <= start:
            return 0
        self.done = end
        if self.skip_depth:
            return 0
        value = self.text[start:end]
        token = new_token(Token, value)  # Lark's constructor takes several times as long.
        token.type, token.value = kind, value
        self.place(token, start, end)
        self.children.append(token)
        return self.cover(start, end)

    cdef int cover(self, Offset start, Offset end) except -1:
        cdef size_t index = self.parts.size()
        self.last_leaf_end = end
        while index and self.parts[index - 1].start == NONE:
            index -= 1
            self.parts[index].start = start
        return 0

    cdef int place(self, target, Offset start, Offset end) except -1:
        cdef int32_t line = self.lines.at(start), end_line = self.lines.at(end)
        target.start_pos, target.end_pos = start, end
        target.line, target.column = line, start - self.line_starts[line] + 1
        target.end_line, target.end_column = end_line, end - self.line_starts[end_line] + 1
        return 0
