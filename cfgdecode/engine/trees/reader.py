"""Runs a grammar's program on a text, and gives the tree and the captures."""

import json
from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple, Self

from lark import Token, Tree

from cfgdecode import ir
from cfgdecode._trees import Builder, Mark
from cfgdecode.engine.trees.compiler import JSON, Compiler
from cfgdecode.engine.trees.scope import Generated, Marked, Scope
from cfgdecode.errors import ParseError
from cfgdecode.frontends.common.nodes import SURROGATE


class Capture(str):
    """The text of a captured part, which lies from `start_pos` to `end_pos`."""

    start_pos: int
    end_pos: int
    _to_value: Callable[[str], Any]

    @classmethod
    def _of(cls, text: str, start: int, end: int, to_value: Callable[[str], Any]) -> Self:
        capture = cls(text[start:end])
        capture.start_pos, capture.end_pos, capture._to_value = start, end, to_value
        return capture

    @property
    def value(self) -> Any:
        """The text as its own grammar means it, such as JSON data or an instance of a type."""
        return self._to_value(str(self))


class Reading(NamedTuple):
    tree: Tree[Token]
    captures: dict[str, list[Capture]]


class Reader:
    """A grammar compiled for finished texts. Threads may share it."""

    def __init__(self, root: ir.Node) -> None:
        has_own_root = hasattr(root, "note") and root.note.role != "regex"
        compiler = Compiler(root if has_own_root else Marked(root, Mark("start")))
        self._program, self._start = compiler.program, compiler.start
        self._capture_names = sorted(compiler.capture_names)

    def read(self, text: str, generated: Generated | None = None) -> Reading:
        starts = [0, *accumulate(map(len, generated.pieces))] if generated else []
        scope = Scope(self._program, text, len(text), 0, generated, starts)
        builder = Builder(text)
        if SURROGATE.search(text) or not builder.read(scope, self._start, 0, len(text)):
            raise ParseError("the text is not in the grammar")
        [tree] = builder.children
        if builder.has_empty_nodes and isinstance(tree, Tree):
            _place_empty_nodes(tree)
        json_spans = {(start, end) for mark, start, end in builder.spans if mark is JSON}
        captures: dict[str, list[Capture]] = {name: [] for name in self._capture_names}
        for mark, start, end in builder.spans:
            if note := mark.detail:
                to_value = note.detail or (json.loads if (start, end) in json_spans else str)
                captures[note.name].append(Capture._of(text, start, end, to_value))
        return Reading(tree, captures)


def _place_empty_nodes(root: Tree[Token]) -> None:
    """A node without text lies where the one before it ends, or else where its parent starts."""
    if root.meta.empty:
        root.meta.start_pos = root.meta.end_pos = 0
    trees = [root]
    for tree in trees:
        offset = tree.meta.start_pos
        for child in tree.children:
            if isinstance(child, Tree):
                if child.meta.empty:
                    child.meta.start_pos = child.meta.end_pos = offset
                offset = child.meta.end_pos
                trees.append(child)
            elif child is not None:
                offset = child.end_pos or offset
