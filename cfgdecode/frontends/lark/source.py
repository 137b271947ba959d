"""What is kept of a grammar in Lark's dialect, so that Lark can load it when a tree is wanted."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from lark.indenter import Indenter

from cfgdecode import ir
from cfgdecode.frontends.lark.loader import LarkGrammar

_INDENTER_FIELDS = (
    *("NL_type", "INDENT_type", "DEDENT_type"),
    *("OPEN_PAREN_types", "CLOSE_PAREN_types", "tab_len"),
)


class LarkSource(NamedTuple):
    text: str
    options: dict[str, Any]  # For `lark.Lark`.
    indenter: dict[str, Any] | None  # Its fields, since pickle may not know its class.
    define: Mapping[str, str | ir.Node]
    symbols: dict[str, ir.Node]  # With Earley: each terminal's node, and that of ignored text.

    @classmethod
    def of(
        cls,
        grammar: LarkGrammar,
        start: str,
        parser: str,
        lexer: str,
        postlex: Indenter | None,
        define: Mapping[str, str | ir.Node],
        path: str | os.PathLike[str] | None,
    ) -> Self:
        options: dict[str, Any] = {"start": start, "parser": parser, "lexer": lexer}
        options["g_regex_flags"] = grammar.regex_flags
        if path is not None:
            options["source_path"] = os.path.abspath(path)
        indenter = {name: getattr(postlex, name) for name in _INDENTER_FIELDS} if postlex else None
        return cls(grammar.text, options, indenter, define, {})
