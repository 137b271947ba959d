"""One entry point per syntax of grammar text. Each returns IR that is ready for the engine."""

from collections.abc import Callable, Mapping

from cfgdecode import ir
from cfgdecode.frontends.common.limits import check_names, counting_classes
from cfgdecode.frontends.ebnf.reader import read_ebnf
from cfgdecode.frontends.gbnf import read_gbnf
from cfgdecode.frontends.lark.reader import lower_lark as lower_lark
from cfgdecode.frontends.regex.reader import read_regex
from cfgdecode.ir.fold import fold_regex, fold_terminals

Definitions = Mapping[str, ir.Node]


def lower_ebnf(
    text: str, start: str | None = None, define: Definitions | None = None, skip: str | None = None
) -> ir.Node:
    check_names(start, define or {})
    with counting_classes():
        return fold_terminals(read_ebnf(text, start, define or {}, skip))


def lower_gbnf(text: str, start: str | None = None, define: Definitions | None = None) -> ir.Node:
    check_names(start, define or {})
    return fold_terminals(read_gbnf(text, start, define or {}))


def lower_regex(pattern: str, flags: int = 0) -> ir.Node:
    return fold_regex(read_regex(pattern, flags))


# The keys are the names that `detect_syntax` returns.
LOWERINGS: dict[str, Callable[[str], ir.Node]]
LOWERINGS = {"ebnf": lower_ebnf, "gbnf": lower_gbnf, "lark": lower_lark}
