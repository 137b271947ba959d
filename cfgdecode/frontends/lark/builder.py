"""Lark's reader of definitions and imports, extended to count each costly step before it runs."""

import os
import re
from collections.abc import Callable
from typing import Any

from lark import Tree
from lark.exceptions import LarkError
from lark.grammar import Symbol, Terminal
from lark.load_grammar import Grammar, GrammarBuilder, _get_mangle, stdlib_loader

from cfgdecode._core import limits
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.common.problems import line_of

_MAX_NESTING = 100  # Lark's loader recurses.
_MAX_PARAMETERS = 100  # Lark searches a template's parameters for each name in it.
_LAST_NAME = "END_OF_FILE__"

LEXEME = re.compile(
    r"""//.* | \#.* | \w+ | [()\[\]{}] | "(?>(?:[^"\\\n]++|\\.)*)" | /(?>(?:[^/\\]++|\\[\s\S])+)/
      | (?P<unclosed>".*|/[\s\S]*)""",
    re.VERBOSE,
)
_LONG_GAP = re.compile(r"\n\s{50,}")
_DEPTH_CHANGES = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)

_Mangle = Callable[[str], str] | None


def read_definitions(text: str, path: str | os.PathLike[str] | None, work: Work) -> Grammar:
    builder = _Builder(work, reads_files=path is not None, lengths=[])
    builder.load_grammar(text, os.fspath(path or "<string>"))
    return builder.build()


class _Builder(GrammarBuilder):
    def __init__(self, work: Work, reads_files: bool, lengths: list[int]) -> None:
        """`lengths` has the length of each file read so far. Builders of imports share the list."""
        super().__init__()
        self._work, self._reads_files, self._lengths = work, reads_files, lengths

    def load_grammar(
        self, grammar_text: str, grammar_name: Any = "", mangle: _Mangle = None
    ) -> None:
        self._lengths.append(len(grammar_text))
        self._work.spend(500 + len(self._lengths) / 100, "following imports")
        limits.check("lark_text_length", sum(self._lengths), "the length of a Lark grammar")
        _check_lexemes(grammar_text, self._work)
        # Lark inlines terminals into one another as soon as it has read a file. An extra last
        # statement makes it call `_define` just before that, so that we can count the work.
        self._last_name = mangle(_LAST_NAME) if mangle else _LAST_NAME
        super().load_grammar(f"{grammar_text}\n%declare {_LAST_NAME}", grammar_name, mangle)

    def _define(
        self, name: str, is_term: bool, exp: Any, params: Any = (), *rest: Any, **options: Any
    ) -> None:
        if len(params) > _MAX_PARAMETERS:
            raise LimitExceeded(f"template '{name}' has more than {_MAX_PARAMETERS} parameters")
        if name == self._last_name and exp is None:
            self._count_terminals()
        else:
            super()._define(name, is_term, exp, params, *rest, **options)  # type: ignore[no-untyped-call]

    def _count_terminals(self) -> None:
        """Count the work of inlining terminals, whose size can double at each level of nesting."""
        trees = {name: each.tree for name, each in self._definitions.items() if each.is_term}

        def size_of(tree: Tree[Any]) -> int:
            if sizes.get(id(tree)) == 0:
                raise LarkError(f"terminal '{name}' leads to recursion, which only rules may have")
            if id(tree) not in sizes:
                sizes[id(tree)], size = 0, 10
                for child in tree.children:
                    if isinstance(child, Terminal):
                        child = trees.get(child.name)
                    if isinstance(child, Tree):
                        size += size_of(child)
                    elif child is not None and not isinstance(child, Symbol):
                        size += 4 * len(child)
                sizes[id(tree)] = size
            return sizes[id(tree)]

        for name, tree in trees.items():
            if tree is not None:
                sizes: dict[int, int] = {}  # Zero while a tree is being measured.
                # Lark also scans the whole subtree of each node.
                steps = size_of(tree) + sum(sizes.values()) // 50
                self._work.spend(steps, f"writing out terminal {name}")

    def do_import(
        self,
        dotted_path: tuple[str, ...],
        base_path: Any,
        aliases: dict[str, str],
        base_mangle: _Mangle = None,
    ) -> None:
        """Replaces Lark's method, which would read the file with a builder that counts no work."""
        mangle = _get_mangle("__".join(dotted_path), aliases, base_mangle)
        path, text = self._find(os.path.join(*dotted_path) + ".lark", base_path)
        imported = _Builder(self._work, self._reads_files, self._lengths)
        imported.load_grammar(text, path, mangle)
        imported._remove_unused(map(mangle, aliases))  # type: ignore[no-untyped-call]
        if clash := self._definitions.keys() & imported._definitions.keys():
            raise LarkError(f"cannot import '{min(clash)}', which is already defined")
        self._definitions.update(imported._definitions)

    def _find(self, name: str, folder: Any) -> tuple[Any, str]:
        try:
            if not (self._reads_files and isinstance(folder, str)):
                return stdlib_loader(folder, name)
            path = os.path.join(folder, name)
            with open(path, encoding="utf-8") as file:
                return path, file.read(limits.lark_text_length + 1)
        except (OSError, UnicodeError) as error:
            if self._reads_files:
                raise GrammarError(f"%import cannot read {name!r}: {error}") from None
            raise GrammarError(
                f"%import cannot find {name!r}: a grammar given as text imports only those that "
                "come with Lark; load it with Grammar.from_file, or pass source_path="
            ) from None


def _check_lexemes(text: str, work: Work) -> None:
    depth = rescans = 0
    for lexeme in LEXEME.finditer(text):
        if lexeme.lastgroup:  # Lark would try both readings of each backslash that follows.
            kind, offset = "string" if lexeme[0][0] == '"' else "regex", lexeme.start()
            line, column = line_of(text, offset), offset - text.rfind("\n", 0, offset)
            raise LarkError(f"this {kind} is never closed at line {line} column {column}")
        depth += _DEPTH_CHANGES.get(lexeme[0], 0)
        if depth > _MAX_NESTING:
            raise LimitExceeded(f"brackets nest more than {_MAX_NESTING} deep; split the rule")
        if depth > 0:  # Lark's work on a name is quadratic in the number of brackets around it.
            rescans += depth * depth
    work.spend(rescans / 10, "reading nested brackets")
    for gap in _LONG_GAP.findall(text):  # From each line break, Lark searches on for a `|`.
        work.spend(len(gap) * gap.count("\n") / 100, "skipping blank lines")
