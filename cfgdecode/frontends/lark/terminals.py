"""The terminals of a grammar in Lark's dialect, with the regexes and names that Lark gives them.

Both decide the language: Lark's lexers break ties by the length of a regex, and then by name.
"""

from contextlib import suppress
from typing import Any

from lark import Tree
from lark.exceptions import LarkError
from lark.grammar import Symbol, Terminal
from lark.lexer import Pattern, PatternRE, PatternStr, TerminalDef
from lark.load_grammar import _TERMINAL_NAMES, eval_escaping
from lark.utils import is_id_continue, is_id_start

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.common.limits import Work
from cfgdecode.frontends.lark.definitions import Definitions
from cfgdecode.frontends.lark.patterns import reach_of
from cfgdecode.frontends.lark.syntax import Atom
from cfgdecode.frontends.regex.reader import read_regex


class Terminals:
    """Raises `Problem`."""

    def __init__(self, definitions: Definitions, work: Work) -> None:
        self._definitions, self._work = definitions, work
        self._patterns: dict[int, Pattern | None] = {}  # None while a tree is being written out.
        self._symbols: dict[str, tuple[str, bool]] = {}
        self._anonymous = 0
        self.named: dict[str, TerminalDef] = {}
        for name, definition in definitions.named.items():
            if definition.is_terminal and definition.tree:
                self._current = name
                pattern = self._pattern(definition.tree)
                self.named[name] = TerminalDef(name, pattern, definition.priority or 0)
        self._names = {terminal.pattern: name for name, terminal in self.named.items()}

    def symbol(self, literal: Atom, keeps_tokens: bool) -> Terminal:
        """The terminal for a literal in a rule."""
        if literal.source not in self._symbols:
            pattern = _literal_pattern(literal)
            name = self._names.get(pattern) or self._new_name(pattern)
            if name not in self.named:
                self.named[name], self._names[pattern] = TerminalDef(name, pattern), name
                if literal.offset is not None:
                    self._definitions.offsets[name] = literal.offset
            self._symbols[literal.source] = name, literal.kind == "string"
        name, is_string = self._symbols[literal.source]
        return Terminal(name, is_string and not keeps_tokens)

    def _new_name(self, pattern: Pattern) -> str:
        text = pattern.value if type(pattern) is PatternStr else ""
        name = _TERMINAL_NAMES.get(text)
        if not name and _is_identifier(text):
            name = text.upper()
        if name and name not in self.named:
            return name
        self._anonymous += 1
        return f"__ANON_{self._anonymous - 1}"

    def _pattern(self, node: Any) -> Pattern:
        if type(node) is Atom:
            return _literal_pattern(node)
        name, problem = self._current, self._definitions.problem
        if isinstance(node, Symbol):
            used = self._definitions.named.get(node.name)
            if not (used and used.is_terminal and used.tree):
                fault = "a declared terminal" if node.is_term else "a rule"
                raise problem(name, f"terminal '{name}' cannot use '{node.name}', which is {fault}")
            node = used.tree
        if id(node) not in self._patterns:
            self._patterns[id(node)] = None
            self._patterns[id(node)] = self._joined(node)
        if not (pattern := self._patterns[id(node)]):
            raise problem(name, f"terminal '{name}' leads to recursion, which only rules may have")
        return pattern

    def _joined(self, node: Tree[Any]) -> Pattern:
        if node.data in ("alias", "template_usage"):
            message = f"terminal '{self._current}' cannot have an alias or use a template"
            raise self._definitions.problem(self._current, message)
        is_repeat = node.data in ("expr", "maybe")
        parts = list(map(self._pattern, node.children[: 1 if is_repeat else None]))
        if len(parts) < 2 and not is_repeat:
            return parts[0] if parts else PatternStr("")
        size = sum([10 + 4 * len(part.value) for part in parts])
        self._work.spend(size, f"writing out terminal {self._current}")
        if is_repeat:
            operator, *counts = map(str, node.children[1:] or ["?"])
            operator = f"{{{','.join(counts)}}}" if counts else operator
            return PatternRE(f"(?:{parts[0].to_regexp()}){operator}", parts[0].flags)
        if node.data == "expansion":
            return PatternRE("".join([part.to_regexp() for part in parts]))
        parts.sort(key=_widest_first)
        return PatternRE(f"(?:{'|'.join([part.to_regexp() for part in parts])})")


def _is_identifier(text: str) -> bool:
    """Lark's own test is slow, and differs from Python's only outside ASCII."""
    return text.isidentifier() if text.isascii() else is_id_start(text[0]) and is_id_continue(text)


def _widest_first(pattern: Pattern) -> tuple[int, int, int]:
    shortest = longest = len(pattern.value)
    if type(pattern) is PatternRE:
        with suppress(GrammarError):  # The lexer reports it, if the terminal is used.
            _, shortest, longest, _ = reach_of(read_regex(pattern.to_regexp()))
    return -longest, -shortest, -len(pattern.value)


def _literal_pattern(literal: Atom) -> Pattern:
    if literal.kind == "range":
        first, last = (end[1:-1] for end in literal.value)
        if len(_unescaped(first, literal)) != 1 or len(_unescaped(last, literal)) != 1:
            raise literal.problem("each end of a range must be one character")
        return PatternRE(f"[{first}-{last}]")
    body, _, flags = literal.source[1:].rpartition(literal.source[0])
    if "\n" in body and "x" not in flags:
        raise literal.problem("a regex can span lines only with the flag x")
    if not body:
        raise literal.problem("Lark allows no empty string; make the part optional instead")
    if literal.kind == "regex":
        return PatternRE(_unescaped(body, literal), flags, literal.source)
    return PatternStr(_unescaped(body, literal).replace("\\\\", "\\"), flags, literal.source)


def _unescaped(body: str, literal: Atom) -> str:
    try:
        return body if "\\" not in body and body.isprintable() else str(eval_escaping(body))
    except (LarkError, ValueError):
        raise literal.problem("Lark cannot read the escapes in this literal") from None
