# Shows a terminal's state and a parser's state as text, for `cfgdecode check --debug`.
#
# A terminal is written like a regex over bytes. `&` is an intersection, `~` a negation, and the
# other kinds are spelled out by name. Large expressions are cut short with `...`.

cimport cython
from libc.stdint cimport int32_t

cdef enum:
    PRINTED_NODES = 60  # For each expression.
    PRINTED_FRAMES = 8  # For each thread.

cdef dict REGEX_WRAPPERS = {
    NOT: "~", AHEAD: "ahead", BEHIND: "behind", FULL: "full", CUT_SHORT: "cut_short",
    EXCEPT_GUARDS: "viable", FOLLOW: "ahead",
}
cdef dict REGEX_SEPARATORS = {UNION: " | ", PREFER: " / ", FIRST: " / ", BOTH: " & "}


cdef str show_byte(int byte):
    return bytes([byte]).decode("latin-1").encode("unicode_escape").decode()


cdef str show_count(int32_t low, int32_t high):
    usual = {(0, INFINITE): "*", (1, INFINITE): "+", (0, 1): "?", (low, low): f"{{{low}}}"}
    return usual.get((low, high), f"{{{low},{'' if high == INFINITE else high}}}")


cdef str show_bytes(const ByteSet* members):
    cdef int low = next_byte(members, 0), high
    ranges = []
    while low < 256:
        high = low
        while high < 255 and has_byte(members, high + 1):
            high += 1
        ranges.append(show_byte(low) + (f"-{show_byte(high)}" if high > low else ""))
        low = next_byte(members, high + 1)
    return f"[{''.join(ranges)}]"


@cython.final
@cython.internal
cdef class Printer:
    cdef Parser parser
    cdef Regexes rx
    cdef int nodes_left

    def __cinit__(self, Parser parser):
        self.parser, self.rx = parser, parser.rx

    cdef str state(self, StateId id):
        cdef State* state = self.parser.at(id)
        cdef Thread thread
        lines = []
        for thread in state.threads[:thread_count(state)]:
            if type(self.parser) is Watched:
                lines.append(Printer((<Watched>self.parser).inner).state(thread.frame))
                continue
            self.nodes_left = PRINTED_NODES
            lines.append(f"in the terminal {self.regex(thread.lexeme)}")
            if type(self.parser) is Earley:
                lines += self.earley_frame(<Earley>self.parser, thread.frame)
            else:
                lines += self.lalr_frame(<Lalr>self.parser, thread.frame)
        return "\n".join(lines)

    cdef str regex(self, RegexId id):
        cdef Regex* regex = self.rx.at(id)
        cdef Multiple number = regex.of.multiple
        self.nodes_left -= 1
        if id <= ANYTHING or self.nodes_left < 0:
            return ("nothing", "''", "anything", "...")[min(id, ANYTHING + 1)]
        if regex.kind == CONCAT or regex.kind == BYTES:
            return self.chain(id)
        if regex.kind == REPEAT or regex.kind == LAZY_REPEAT:
            item = self.regex(regex.of.item)
            if self.rx.at(regex.of.item).kind in (CONCAT, REPEAT, LAZY_REPEAT):
                item = f"({item})"
            count = show_count(regex.of.repeat.low, regex.of.repeat.high)
            return item + count + ("?" if regex.kind == LAZY_REPEAT else "")
        if regex.kind == MULTIPLE:
            return f"multiple(of {number.divisor}, remainder {number.remainder})"
        if regex.kind == EXCERPT:
            return f"excerpt(at {regex.of.excerpt.end - regex.of.excerpt.first} places)"
        if regex.kind == LIMITED:
            return f"within({regex.of.limited.tokens} tokens, {self.regex(regex.of.item)})"
        if regex.kind in REGEX_WRAPPERS:
            return f"{REGEX_WRAPPERS[regex.kind]}({self.regex(regex.of.item)})"
        cdef IdList* parts = self.rx.parts(id)
        shown = [self.regex(part) for part in parts.items[:min(parts.count, PRINTED_NODES)]]
        return f"({REGEX_SEPARATORS[regex.kind].join(dict.fromkeys(shown))})"

    cdef str chain(self, RegexId id):
        """A concatenation, with each run of single bytes as one string."""
        cdef RegexId head
        cdef Regex* link
        shown, text = [], ""
        while id != EPSILON and self.nodes_left >= 0:
            head, id = id, EPSILON
            if self.rx.at(head).kind == CONCAT:
                head, id = self.rx.head(head), self.rx.tail(head)
            link = self.rx.at(head)
            if link.kind == BYTES and self.rx.bytes.count(link.first) == 1:
                text += show_byte(next_byte(self.rx.bytes.at(link.first), 0))
                continue
            shown += [f"'{text}'"] * bool(text)
            text = ""
            if link.kind == BYTES:
                shown.append(show_bytes(self.rx.bytes.at(link.first)))
            else:
                shown.append(self.regex(head))
        return " ".join(shown + [f"'{text}'"] * bool(text) + ["..."] * (id != EPSILON))

    cdef list earley_frame(self, Earley parser, FrameId id):
        """What is left of each rule on the stack. Where the stack forks, one way is followed."""
        cdef Item* item = parser.item_at(id)
        cdef IdList* callers
        lines = []
        while item.origin != NO_IDS and len(lines) < PRINTED_FRAMES:
            self.nodes_left, callers = PRINTED_NODES, parser.lists.at(item.origin)
            line = f"  then {self.position(parser.ps, item.position)}"
            if item.seen != NOTHING:
                line += f", without the keys {self.regex(item.seen)}"
            if item.position != DONE or callers.count > 1:
                lines.append(line + (f", for {callers.count} callers" if callers.count > 1 else ""))
            item = parser.item_at(callers.items[0])
        return lines + ["  then the end" if item.origin == NO_IDS else "  ..."]

    cdef str position(self, Positions ps, PositionId id):
        cdef Position* node = ps.at(id)
        self.nodes_left -= 1
        if id <= DONE or self.nodes_left < 0:
            return ("nothing", "''", "...")[min(id, DONE + 1)]
        if TERMINAL <= node.kind <= OPENER:
            return self.regex(node.of.regex)
        if node.kind == CHECK:
            return f"ahead({self.regex(node.of.guard)})"
        if node.kind == SPECIAL:
            return f"<token {ps.lists.at(node.of.special.tokens).items[0]}>"
        if node.kind == CALL or node.kind == JUMP:
            return f"<{self.parser.rule_names.get(node.of.rule) or f'rule {node.of.rule}'}>"
        if node.kind == THEN:
            return f"{self.position(ps, node.of.then.head)} {self.position(ps, node.of.then.tail)}"
        if node.kind == ONE_OF:
            parts = ps.parts(node)
            shown = [self.position(ps, part) for part in parts.items[:parts.count]]
            return f"({' | '.join(dict.fromkeys(shown))})"
        if node.kind == LOOP:
            count = show_count(node.of.loop.low, node.of.loop.high)
            return f"({self.position(ps, node.of.item)}){count}"
        if node.kind == NONEMPTY or node.kind == AVOID:
            return self.position(ps, node.of.item)
        return "<more entries>" if node.kind <= NEXT_MEMBER else "<the rest of an entry>"

    cdef list lalr_frame(self, Lalr parser, FrameId id):
        cdef Frame* frame = parser.frame_at(id)
        cdef IdList* indents = parser.lists.at(frame.indents)
        cdef StackId stack = frame.stack
        states = []
        while stack != NO_STACK and len(states) < PRINTED_FRAMES:
            states.append(str(parser.top_state(stack)))
            stack = parser.stack_at(stack).below
        action = "skip it" if frame.terminal == IGNORED else f"shift symbol {frame.terminal}"
        lines = [f"  then {action}, on the LR states {' '.join(states + ['...'] * (stack >= 0))}"]
        columns = [column for column in indents.items[:indents.count]]
        return lines + [f"  in blocks at the columns {columns}"] * bool(columns)
