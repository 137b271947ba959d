"""One function for each syntax of grammar text. Each gives IR that is ready for the engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from cfgdecode import ir
from cfgdecode.frontends.common.limits import counting_classes
from cfgdecode.frontends.ebnf.reader import read_ebnf
from cfgdecode.frontends.gbnf import read_gbnf
from cfgdecode.frontends.lark.reader import read_lark
from cfgdecode.frontends.regex.reader import read_regex
from cfgdecode.ir.fold import fold_regex, fold_terminals

Definitions = Mapping[str, ir.Node]


def lower_ebnf(
    text: str, start: str | None = None, define: Definitions | None = None, skip: str | None = None
) -> ir.Node:
    with counting_classes():
        return fold_terminals(read_ebnf(text, start, define or {}, skip))


def lower_gbnf(text: str, start: str | None = None, define: Definitions | None = None) -> ir.Node:
    return fold_terminals(read_gbnf(text, start, define or {}))


def lower_lark(text: str, *options: Any) -> ir.Node:
    """The options are those of `read_lark`."""
    with counting_classes():
        return read_lark(text, *options)


def lower_regex(pattern: str, flags: int = 0) -> ir.Node:
    return fold_regex(read_regex(pattern, flags))


# By the names that `detect_syntax` gives.
LOWERINGS: dict[str, Callable[[str], ir.Node]] = {
    "ebnf": lower_ebnf,
    "gbnf": lower_gbnf,
    "lark": lower_lark,
}
