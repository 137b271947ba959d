"""One entry point per syntax of grammar text. Each returns IR that is ready for the engine."""

from collections.abc import Callable, Mapping
from functools import partial

from cfgdecode import ir
from cfgdecode.frontends.abnf import read_abnf
from cfgdecode.frontends.common.limits import check_names, counting_classes
from cfgdecode.frontends.common.rules import Settled
from cfgdecode.frontends.detect import detect_syntax
from cfgdecode.frontends.ebnf.reader import read_ebnf
from cfgdecode.frontends.gbnf.reader import read_gbnf
from cfgdecode.frontends.lark.reader import lower_lark as lower_lark
from cfgdecode.frontends.regex import xgrammar
from cfgdecode.frontends.regex.reader import read_regex
from cfgdecode.ir.fold import fold_regex, fold_terminals

Definitions = Mapping[str, ir.Node]


def lower_ebnf(
    text: str,
    start: str | None = None,
    define: Definitions | None = None,
    skip: str | None = None,
    settled: Settled | None = None,
) -> ir.Node:
    """Here and below, `settled` is filled with how the text was read."""
    return _lower(partial(read_ebnf, skip=skip), text, start, define, settled)


def lower_gbnf(
    text: str,
    start: str | None = None,
    define: Definitions | None = None,
    settled: Settled | None = None,
) -> ir.Node:
    return _lower(read_gbnf, text, start, define, settled)


def lower_abnf(
    text: str,
    start: str | None = None,
    define: Definitions | None = None,
    settled: Settled | None = None,
) -> ir.Node:
    return _lower(read_abnf, text, start, define, settled)


def _lower(
    read: Callable[..., ir.Node],
    text: str,
    start: str | None,
    define: Definitions | None,
    settled: Settled | None,
) -> ir.Node:
    check_names(start, define or {})
    with counting_classes():
        root = read(text, start, define or {}, settled={} if settled is None else settled)
    return ir.noted(fold_terminals(root), ir.Note("rules", root))


def lower_regex(pattern: str, flags: int = 0) -> ir.Node:
    return fold_regex(read_regex(pattern, flags, captures=True))


def lower_xgrammar_regex(pattern: str) -> ir.Node:
    node = read_regex(pattern, xgrammar.MEANING, ecma=True)
    return fold_regex(xgrammar.without_outer_anchors(node))


def lower_xgrammar_grammar(text: str) -> ir.Node:
    """A grammar in any syntax. Only Lark means something else to XGrammar than to us."""
    syntax = detect_syntax(text)
    return lower_lark(text, as_xgrammar=True) if syntax == "lark" else LOWERINGS[syntax](text)


# The keys are the names that `detect_syntax` returns.
LOWERINGS: dict[str, Callable[[str], ir.Node]]
LOWERINGS = {"abnf": lower_abnf, "ebnf": lower_ebnf, "gbnf": lower_gbnf, "lark": lower_lark}
