"""What is kept of a grammar in Lark's dialect, so that Lark can load it when a tree is wanted."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from lark.indenter import Indenter

from cfgdecode import ir
from cfgdecode.frontends.common.limits import counting_classes, lark_work
from cfgdecode.frontends.lark.definitions import Definitions, Loading
from cfgdecode.frontends.lark.loader import LarkGrammar, load_lark
from cfgdecode.frontends.lark.syntax import parse

STAND_IN = "defined:"  # With a name, the regex that Lark is given for something in `define`.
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

    def completed_text(self) -> str:
        """The text with a terminal for each name in `define`."""
        work, start = lark_work(), self.options["start"]
        loading = Loading(self.text, self.options.get("source_path"), work)
        definitions = Definitions(parse(self.text, work), loading)
        used = definitions.reached([*definitions.named, *definitions.ignored, start])
        lines = [self.text]
        for name in filter(used.__contains__, self.define):
            terminal = name if name.isupper() else f"DEFINED_{name.upper()}"
            lines += [f"{name}: {terminal}"] * (name != terminal)
            lines += [
                "%override " * (name in definitions.named) + f"{terminal}: /{STAND_IN}{name}/"
            ]
        if "dynamic" in self.options["lexer"]:  # Lark expands these rules too, with no limit.
            with counting_classes():
                load_lark(definitions, start, self.define, None, True, work)
        return "\n".join(lines)
