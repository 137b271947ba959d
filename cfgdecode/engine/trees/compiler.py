"""Compiles the IR, as its notes say to read it, to a program for the parser of finished texts.

A node is compiled together with the address of what follows it. Nothing recurses, since users
choose the depth: a node gets a slot at once, which later becomes a jump to its code.
"""

import re
from enum import Enum
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode._trees import Mark, Op, Program
from cfgdecode.engine.trees import lark_rules, lexemes, patterns
from cfgdecode.engine.trees.json_rules import json_value
from cfgdecode.engine.trees.scope import Asked, Marked
from cfgdecode.frontends.lark.lexemes import Lexeme
from cfgdecode.frontends.lark.places import Embedded
from cfgdecode.ir.graph import reachable

_RETURN, _FAIL = 0, 1
_MAX_COUNT = 2**31 - 1
_STRUCTURE = (ir.Sequence, ir.Choice, ir.Repeat, ir.Rule)
_CAPTURING = ("group", "capture")
_SKIPPED = Mark(is_skipped=True)
JSON = Mark(is_recorded=True)


class _Mode(Enum):
    RULES = 1  # A rule is a node, and a terminal is a leaf.
    LEXED = 2  # The same, in the second pass of `lexemes`.
    PATTERN = 3  # Only a group is a node, and the text around it is one leaf.


class _In(NamedTuple):
    node: ir.Node
    mode: _Mode


class Compiler:
    def __init__(self, root: ir.Node) -> None:
        self.capture_names: dict[str, None] = {}
        self._code: list[tuple[Op, int, int, Any]] = [(Op.RETURN, 0, 0, ()), (Op.CHOICE, 0, 0, ())]
        self._pending: list[tuple[int, ir.Node, _Mode, int]] = []
        self._entries: dict[_In, int] = {}
        self._open_entries: set[int] = set()
        self._seen: set[_In] = set()
        self._rule_marks: dict[str, Mark] = {}
        self._lexemes: dict[str, Lexeme] = {}
        self._whole = root  # The grammar that has all of the text, inside any captures.
        while (note := getattr(self._whole, "note", None)) and note.role == "group":
            self._whole = note.written
        self.start = self._entry(root, _Mode.RULES)
        while self._pending:
            slot, node, mode, then = self._pending.pop()
            self._code[slot] = (Op.JUMP, self._compile(node, mode, then), 0, ())
        for name, mark in self._rule_marks.items():  # A transformer needs a method of this name.
            identifier = re.sub(r"\W", "_", name)
            mark.name = name if identifier in self._rule_marks else identifier
        self.program = Program(self._code, self._open_entries)

    def _add(self, op: Op, then: int = 0, other: int = 0, operand: Any = ()) -> int:
        self._code.append((op, then, other, operand))
        return len(self._code) - 1

    def _slot(self, node: ir.Node, mode: _Mode, then: int) -> int:
        self._pending.append((self._add(Op.JUMP), node, mode, then))
        return len(self._code) - 1

    def _entry(self, node: ir.Node, mode: _Mode) -> int:
        if (key := _In(node, mode)) not in self._entries:
            self._entries[key] = self._slot(node, mode, _RETURN)
        return self._entries[key]

    def _apart(self, pattern: ir.Node) -> int:
        """The entry for a search that asks where `pattern` can end."""
        self._open_entries.add(entry := self._entry(pattern, _Mode.PATTERN))
        return entry

    def _use(self, node: ir.Node, mode: _Mode, then: int) -> int:
        """A node is written out where it is first used. After that it is called, like a rule."""
        body = node.body if isinstance(node, ir.Rule) else node
        if type(body) not in (ir.Text, ir.Chars):  # These are quicker than a call.
            if type(node) is ir.Rule or _In(node, mode) in self._seen:
                return self._add(Op.CALL, then, self._entry(node, mode))
            self._seen.add(_In(node, mode))
        return self._slot(node, mode, then)

    def _marked(self, node: ir.Node, mark: Mark, mode: _Mode, then: int) -> int:
        if then == _RETURN:  # Without a CLOSE after it, a call in `node` can be a tail call.
            return self._add(Op.OPEN_LAST, self._use(node, mode, then), 0, mark)
        return self._add(Op.OPEN, self._use(node, mode, self._add(Op.CLOSE, then)), 0, mark)

    def _compile(self, node: ir.Node, mode: _Mode, then: int) -> int:
        note: ir.Note | None = getattr(node, "note", None)
        is_structure = note.role in _CAPTURING if note else isinstance(node, _STRUCTURE)
        if mode is _Mode.LEXED and not is_structure:
            return self._use(node, _Mode.RULES, self._use(lexemes.IGNORED, _Mode.PATTERN, then))
        if note:
            return self._noted(note.written or _without_note(node), note, node, mode, then)
        match node:
            # A special sequence, `? like this ?`, is a terminal to its author.
            case ir.Rule() if node.name[:1] not in ("", "?") and mode is not _Mode.PATTERN:
                mark = self._rule_marks.setdefault(node.name, Mark())
                return self._marked(node.body, mark, mode, then)
            case ir.Rule():
                return self._use(node.body, mode, then)
            case ir.Sequence():
                for item in reversed(node.items):
                    then = self._use(item, mode, then)
                return then
            case ir.Choice():
                items = patterns.alternatives(node.items)
                return self._add(Op.CHOICE, operand=[self._use(n, mode, then) for n in items])
            case ir.Repeat() if mode is _Mode.PATTERN or not _is_class(node.item):
                return self._repeat(node, mode, then)
            case Marked():
                return self._marked(node.item, node.mark, mode, then)
            case Embedded():
                return self._use(node.root, mode, then)
            case Lexeme():
                self._lexemes[node.name] = node
                terminal = lexemes.lexed(node, self._apart(node.pattern), self._lexemes)
                return self._use(terminal, mode, then)
        return self._pattern(node, then) if mode is _Mode.PATTERN else self._terminal(node, then)

    def _terminal(self, node: ir.Node, then: int) -> int:
        pattern = patterns.anchored(node, self._apart)
        if isinstance(node, ir.Difference | ir.Intersection | ir.TokenLimit):
            kept = ir.children(node)[0]
            if any(type(n) is ir.Rule or hasattr(n, "note") for n in reachable(kept)):
                pattern = patterns.reread(pattern, self._entry(kept, _Mode.RULES))
        name = node.name if isinstance(node, ir.Terminal) else ""
        is_type = name.replace("-", "_").isidentifier() and not name.islower()
        leaf = self._add(Op.LEAF, then, 0, Mark(name if is_type else "TEXT", name))
        return self._use(pattern, _Mode.PATTERN, leaf)

    def _pattern(self, node: ir.Node, then: int) -> int:
        match node:
            case ir.Text():
                return self._add(Op.TEXT, then, 0, node.text) if node.text else then
            case ir.Chars():
                return self._add(Op.CHARS, then, 0, node.ranges)
            case Asked():
                return self._add(Op.ASK, then, self._entry(node.outline, _Mode.PATTERN), node.ends)
            case ir.Tokens():
                return self._use(patterns.one_token(node), _Mode.PATTERN, then)
        return self._use(patterns.runnable(node, self._apart), _Mode.PATTERN, then)

    def _repeat(self, node: ir.Repeat, mode: _Mode, then: int) -> int:
        """The turns that must be taken, and then those that may."""
        item, order = node.item, -1 if node.lazy else 1
        spare = None if node.high is None else node.high - node.low
        if (node.low, spare) == (0, 1):
            return self._add(Op.CHOICE, operand=[self._use(item, mode, then), then][::order])
        if spare != 0 or not node.low:
            done = then if spare is None else self._add(Op.POP_COUNT, then)
            head = self._add(Op.CHOICE)
            # `re` leaves a loop after an empty turn. In a tree, that turn would be a stray node.
            end = self._add(Op.END_TURN, head, done if mode is _Mode.PATTERN else _FAIL)
            turn = self._add(Op.BEGIN_TURN, self._use(item, mode, end))
            if spare is not None:
                turn = self._add(Op.COUNT, turn, _FAIL, [min(spare, _MAX_COUNT)])
            self._code[head] = (Op.CHOICE, 0, 0, [turn, done][::order])
            then = head if spare is None else self._add(Op.PUSH_COUNT, head)
        if node.low < 2:
            return self._use(item, mode, then) if node.low else then
        done, head = self._add(Op.POP_COUNT, then), self._add(Op.COUNT)
        turn = self._use(item, mode, head)
        self._code[head] = (Op.COUNT, turn, done, [min(node.low, _MAX_COUNT)])
        return self._add(Op.PUSH_COUNT, head)

    def _noted(self, item: ir.Node, note: ir.Note, node: ir.Node, mode: _Mode, then: int) -> int:
        """`item` is what `node` stands for under its note."""
        if note.role in _CAPTURING:
            self.capture_names[note.name] = None
            mark = Mark(note.name * (note.role == "group"), note, is_recorded=True)
            return self._marked(item, mark, mode, then)
        if note.role == "skip":
            return self._marked(item, _SKIPPED, _Mode.PATTERN, then)
        if note.role == "regex":
            item = ir.FullMatch(item)
        elif note.role == "json":
            item = patterns.by_engine(item)
            if mode is not _Mode.PATTERN:
                item = Marked(patterns.reread(item, self._entry(json_value(), mode)), JSON)
        elif note.inner and mode is not _Mode.PATTERN:
            second_pass = ir.Sequence((ir.EMPTY, note.inner))  # Ignored text may come first.
            item = lexemes.relexed(item, self._entry(second_pass, _Mode.LEXED))
        elif note.role == "lark" and mode is not _Mode.PATTERN:
            source, parser = note.detail, lark_rules.load(note.detail)
            rules = lark_rules.as_rules(parser, source) if source.symbols else None
            if node is self._whole and all(type(part) is str for part in source.define.values()):
                rules = lark_rules.whole_text(parser, self._entry(rules, mode) if rules else None)
            item = rules or item
        return self._use(item, mode, then)


def _is_class(node: ir.Node) -> bool:
    return type(node) is ir.Chars and not hasattr(node, "note")


def _without_note(node: ir.Node) -> ir.Node:
    if isinstance(node, ir.Rule):
        return node.body
    return type(node)(*[getattr(node, name) for name in node.__match_args__])  # type: ignore[attr-defined]
