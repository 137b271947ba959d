"""The rules and terminals of a grammar, once %import, %override, %extend and %ignore are done."""

import os
from collections.abc import Callable, Collection, Iterable
from typing import Any

from lark import Tree
from lark.grammar import Symbol, Terminal
from lark.load_grammar import PackageResource, stdlib_loader

from cfgdecode._core import limits
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.common.problems import (
    MAX_SHOWN,
    Problem,
    did_you_mean,
    grammar_error,
    line_of,
)
from cfgdecode.frontends.lark.syntax import Definition, Statements, parse

# Lark defines these with lazy repeats, which llguidance does not have.
_LLGUIDANCE_COMMON = r"""
%override ESCAPED_STRING: /"([^"\\]|\\.)*"/
%override C_COMMENT: /\/\*[^*]*\*+([^\/*][^*]*\*+)*\//
"""


class Loading:
    """What all the files of one grammar share."""

    def __init__(
        self,
        text: str,
        path: str | os.PathLike[str] | None,
        work: Work,
        is_llguidance: bool = False,
        as_xgrammar: bool = False,
    ) -> None:
        self.as_xgrammar = as_xgrammar
        self.text, self.work, self.is_llguidance = text, work, is_llguidance
        self.path = None if path is None else os.fspath(path)
        self._length, self._files = len(text), 0

    def read(self, name: str, importer: Any) -> tuple[Any, str]:
        """The path and the text of a file. `importer` is a path only for a relative import."""
        try:
            if isinstance(importer, PackageResource):
                folder = importer._replace(path=os.path.dirname(importer.path))
                path, text = stdlib_loader(folder, name)
            elif importer is None:
                path, text = stdlib_loader(None, name)
                text += _LLGUIDANCE_COMMON if self.is_llguidance and name == "common.lark" else ""
            elif self.path is None:
                raise FileNotFoundError
            else:
                path = os.path.join(os.path.dirname(importer), name)  # type: ignore[assignment]
                with open(path, encoding="utf-8") as file:  # type: ignore[call-overload]
                    text = file.read(limits.lark_text_length + 1)
        except (OSError, UnicodeError) as error:
            if self.path is not None:
                raise GrammarError(f"%import cannot read {name!r}: {error}") from None
            raise GrammarError(
                f"%import cannot find {name!r}: a grammar given as text imports only those that "
                "come with Lark; load it with Grammar.from_file, or pass source_path="
            ) from None
        self._length, self._files = self._length + len(text), self._files + 1
        self.work.spend(500 + self._files / 100, "following imports")
        limits.check("lark_text_length", self._length, "the length of a Lark grammar")
        return path, text


class Definitions:
    def __init__(
        self,
        statements: Statements,
        loading: Loading,
        imported_from: tuple[Any, str, Callable[[str], str]] | None = None,
    ) -> None:
        """`imported_from` has the path, the text and the renaming of an imported file."""
        self._rename: Callable[[str], str]
        path, self.text, self._rename = imported_from or (loading.path or "", loading.text, str)
        self._loading, self.offsets = loading, statements.offsets
        self.problems = list(statements.problems)
        self.named: dict[str, Definition] = {}
        self.ignored: list[str] = []
        for dotted, (is_relative, aliases) in statements.imports.items():
            self._import(dotted, path if is_relative else None, aliases)
        for definition in statements.definitions:
            self._add(definition)

    def problem(self, name: str, message: str) -> Problem:
        """A problem at the definition of `name`, or else where it is first written."""
        return Problem(message, self.offsets.get(name), len(name))

    def report(self, name: str, message: str) -> None:
        self.problems.append(self.problem(name, message))

    def raise_problems(self) -> None:
        if self.problems:
            raise grammar_error(self.text, self.problems)

    def _add(self, new: Definition) -> None:
        name, old = new.name, self.named.get(new.name)
        if new.directive == "%ignore":
            assert new.tree
            only: Any = new.tree
            while isinstance(only, Tree) and len(only.children) == 1 and only.data != "maybe":
                only = only.children[0]
                if isinstance(only, Tree) and only.data == "expansions":
                    break
            if not isinstance(only, Terminal):
                only = Terminal(f"__IGNORE_{len(self.ignored)}")
                self.named[only.name] = Definition(only.name, True, None, tree=new.tree)
            self.ignored.append(only.name)
        elif new.tree is None and not new.is_terminal:
            self.report(name, f"'{name}' is a rule's name, and %declare takes only terminals")
        elif new.directive in ("%override", "%extend") and not old:
            self.report(name, f"{new.directive} needs an earlier definition of '{name}'")
        elif old and new.directive == "%extend":
            if old.tree and new.tree and old.parameters == new.parameters:
                old.tree.children.insert(0, new.tree)
            else:
                self.report(name, f"%extend needs a '{name}' with a body and the same parameters")
        elif old and new.directive != "%override":
            if len(self.problems) <= MAX_SHOWN:
                first = f"line {line_of(self.text, old.offset)}" if old.offset is not None else ""
                self.report(name, f"'{name}' is defined more than once; see {first or '%import'}")
        else:
            self.named[name] = new

    def _import(self, dotted: tuple[str, ...], importer: Any, aliases: dict[str, str]) -> None:
        prefix = "__".join(dotted)

        def rename(name: str) -> str:
            private = f"_{prefix}__{name[1:]}" if name[0] == "_" else f"{prefix}__{name}"
            return self._rename(aliases.get(name, private))

        file_name = os.path.join(*dotted) + ".lark"
        path, text = self._loading.read(file_name, importer)
        statements = parse(text, self._loading.work, rename)
        statements.definitions = [d for d in statements.definitions if d.directive != "%ignore"]
        other = Definitions(statements, self._loading, (path, text, rename))
        if statements.llguidance_syntax:
            other.problems.append(statements.llguidance_syntax)
        other._bind_terminals()
        if other.problems:
            raise GrammarError(f"in {file_name}, {grammar_error(text, other.problems)}")
        wanted = other.reached(map(rename, aliases))
        for name, definition in other.named.items():
            if name in wanted and self.named.setdefault(name, definition) is not definition:
                self.report(name, f"cannot import '{name}', which is already defined")

    def _bind_terminals(self) -> None:
        """Put terminals into those that use them, out of reach of an importer's %override."""
        trees = {name: each.tree for name, each in self.named.items() if each.is_terminal}
        for node in [node for tree in trees.values() if tree for node in subtrees(tree)]:
            for index, child in enumerate(node.children):
                if isinstance(child, Symbol) and (tree := trees.get(child.name)):
                    node.children[index] = tree
                elif isinstance(child, Symbol):
                    self.report(child.name, f"'{child.name}' is not a terminal with a pattern")

    def used_by(self, name: str) -> list[str]:
        definition = self.named.get(name)
        if not definition or not definition.tree:
            return []
        used = symbols_in(definition.tree)
        used += [value for value in definition.attributes.values() if isinstance(value, Symbol)]
        return [symbol.name for symbol in used if symbol.name not in definition.parameters]

    def reached(self, roots: Iterable[str]) -> dict[str, None]:
        found = dict.fromkeys(roots)
        pending = list(found)
        while pending:
            fresh = dict.fromkeys(name for name in self.used_by(pending.pop()) if name not in found)
            found |= fresh
            pending += fresh
        return found

    def check_defined(self, names: Iterable[str], given: Collection[str]) -> None:
        """Report those of `names` that neither the grammar nor `given` defines."""
        for name in given:
            if name in self.named and self.named[name].tree:
                self.report(name, f"{name!r} is in `define`, but the grammar defines it too")
        for name in dict.fromkeys(names):
            if name not in self.named and name not in given:
                hint = did_you_mean(name, self.named) if len(self.problems) < MAX_SHOWN else ""
                self.report(name, f"{name[:200]!r} is not defined{hint}")

    def start_rule(self, start: str) -> str:
        """`start`. If the default is missing, the one unused rule, if it leads to the first."""
        rules = [d.name for d in self.named.values() if not d.is_terminal and not d.parameters]
        if start in rules:
            return start
        used = {other for name in self.named for other in self.used_by(name) if other != name}
        own = [name for name in rules if self.named[name].offset is not None]
        unused = [name for name in own if name not in used]
        if start == "start" and len(unused) == 1 and own[0] in self.reached(unused):
            return unused[0]
        hint = did_you_mean(start, rules) or "; name the first rule with start="
        if start == "start" and unused:
            first = f"{own[0]!r} comes first, and " if own[0] in used else ""
            hint += f" ({first}no rule uses {', '.join(map(repr, unused[:5]))})"
        self.problems.append(Problem(f"there is no start rule {start!r}{hint}"))
        return start


def subtrees(tree: Tree[Any]) -> list[Tree[Any]]:
    """The nodes in the order in which Lark visits them: the deepest first, then left to right."""
    found, seen = [tree], set()
    for node in found:
        for child in reversed(node.children):
            if type(child) is Tree and id(child) not in seen:  # Imported terminals share trees.
                seen.add(id(child))
                found.append(child)
    return found[::-1]


def symbols_in(tree: Tree[Any]) -> list[Symbol]:
    nodes = [node for node in subtrees(tree) if node.data != "alias"]
    return [child for node in nodes for child in node.children if isinstance(child, Symbol)]
