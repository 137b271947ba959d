"""Checks the options of a Lark grammar, and lowers it to rules or to an LALR table."""

import os
from collections.abc import Mapping

from lark.indenter import Indenter

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.common.limits import check_names, counting_classes
from cfgdecode.frontends.common.problems import MAX_SHOWN, grammar_error, warn
from cfgdecode.frontends.lark.lalr import lalr_table
from cfgdecode.frontends.lark.lexer import IGNORED, Lexer
from cfgdecode.frontends.lark.loader import LarkGrammar, load_lark
from cfgdecode.frontends.lark.rules import lower_rules
from cfgdecode.ir.graph import unfinishable

_LEXERS = {"earley": ("dynamic", "dynamic_complete", "basic"), "lalr": ("contextual", "basic")}


def lower_lark(
    text: str,
    start: str = "start",
    parser: str = "earley",
    lexer: str = "auto",
    postlex: Indenter | None = None,
    define: Mapping[str, str | ir.Node] | None = None,
    source_path: str | os.PathLike[str] | None = None,
) -> ir.Node:
    """In `define`, a regex becomes a Lark terminal, and an IR node is inserted unchanged."""
    define = define or {}
    if parser not in ("earley", "lalr"):
        raise GrammarError(f'parser is {parser!r}; it must be "earley" or "lalr"')
    lexer = _LEXERS[parser][0] if lexer == "auto" else lexer
    if lexer not in _LEXERS[parser]:
        raise GrammarError(f"lexer is {lexer!r}; {parser!r} takes one of {_LEXERS[parser]}")
    if postlex is not None and not _is_plain_indenter(postlex):
        raise GrammarError(
            "postlex must be an instance of a lark.indenter.Indenter that overrides no method: "
            "other code cannot be run on text that is not written yet"
        )
    if postlex is not None and parser != "lalr":
        raise GrammarError('an Indenter needs parser="lalr"')
    if "dynamic" not in lexer and not all(isinstance(value, str) for value in define.values()):
        raise GrammarError(f"with the {lexer} lexer, `define` takes only regexes, not grammars")
    check_names(start or 0, define)  # Lark has no default rule, so None is refused too.
    try:
        with counting_classes():
            grammar = load_lark(text, start, define, source_path, postlex, "dynamic" not in lexer)
            if parser == "earley":
                return _earley_rules(grammar, start, lexer)
            layout = [postlex.INDENT_type, postlex.DEDENT_type] if postlex else []
            lexed = dict.fromkeys([*grammar.terminals, *layout], ir.ANY_CHAR)
            _finishing_rules(grammar, start, lexed)
            return lalr_table(grammar, start, lexer == "contextual", postlex)
    except RecursionError:
        raise LimitExceeded(
            "the grammar's imports, terminals or rules nest too deeply for Python's recursion limit"
        ) from None


def _is_plain_indenter(postlex: object) -> bool:
    return isinstance(postlex, Indenter) and all(
        getattr(type(postlex), name) is getattr(Indenter, name)
        for name in ("process", "_process", "handle_NL")
    )


def _earley_rules(grammar: LarkGrammar, start: str, lexer_name: str) -> ir.Node:
    lexer = Lexer(grammar)
    if lexer_name == "basic":
        scanned = lexer.scanner(frozenset(grammar.terminals))
        ignored = [terminal for name, terminal in scanned if name == IGNORED]
        terminals: dict[str, ir.Node] = dict(scanned)
    else:
        ignored = [lexer.alone(name) for name in grammar.ignored]
        or_shorter = lexer_name == "dynamic_complete"
        terminals = {name: lexer.alone(name, or_shorter) for name in grammar.terminals}
    # Ignored text goes after each terminal, so the parser need not guess the next terminal first.
    skipped = ir.Repeat(ir.choice(ignored)) if ignored else ir.EMPTY
    terminals |= grammar.inserted
    never = ir.Terminal(ir.NOTHING)  # The basic lexer may read all of a terminal's texts as others.
    made = [*grammar.terminals, *grammar.inserted]
    symbols = {name: ir.sequence([terminals.get(name, never), skipped]) for name in made}
    return ir.sequence([skipped, _finishing_rules(grammar, start, symbols)])


def _finishing_rules(grammar: LarkGrammar, start: str, symbols: Mapping[str, ir.Node]) -> ir.Rule:
    unmade = sorted(grammar.used.difference(symbols))
    hint = "is declared, but nothing makes it; pass define=, or postlex= for indentation"
    problems = [grammar.problem(name, f"{name} {hint}") for name in unmade]
    rules = lower_rules(grammar.trees, {**symbols, **dict.fromkeys(unmade, ir.NOTHING)})
    endless = unfinishable(rules.values())
    if rules[start] in endless:
        fault = "can never finish: each of its alternatives needs a rule that cannot"
        endings = [grammar.problem(rule.name, f"rule {rule.name!r} {fault}") for rule in endless]
        raise grammar_error(grammar.text, problems or endings)
    if problems and not grammar.rules:  # Lark's dynamic lexer fails on a terminal like these.
        raise grammar_error(grammar.text, problems)
    for problem in problems[:MAX_SHOWN]:  # Its other lexers never produce such a terminal.
        warn(grammar.text, problem)
    return rules[start]
