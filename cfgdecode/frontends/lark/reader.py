"""Checks the options of a Lark grammar, settles its dialect, and lowers it."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from lark.indenter import Indenter

from cfgdecode import ir
from cfgdecode._core import limits
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.common.limits import check_names, check_text, counting_classes, lark_work
from cfgdecode.frontends.common.problems import MAX_SHOWN, Problem, grammar_error, warn
from cfgdecode.frontends.lark.definitions import Definitions, Loading
from cfgdecode.frontends.lark.lalr import lalr_table
from cfgdecode.frontends.lark.lexer import IGNORED, Lexer
from cfgdecode.frontends.lark.llguidance import lower_llguidance
from cfgdecode.frontends.lark.loader import LarkGrammar, load_lark
from cfgdecode.frontends.lark.rules import lower_rules
from cfgdecode.frontends.lark.source import LarkSource
from cfgdecode.frontends.lark.syntax import Statements, parse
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
    dialect: str | None = None,
    settled: dict[str, str] | None = None,
    as_xgrammar: bool = False,
) -> ir.Node:
    """In `define`, a regex becomes a Lark terminal, and an IR node is inserted unchanged.

    `settled` is filled with how the text was read. With `as_xgrammar`, classes such as `\\d` hold
    only ASCII, and `%json` has XGrammar's meaning.
    """
    define, settled = define or {}, {} if settled is None else settled
    if dialect not in (None, "lark", "llguidance"):
        raise GrammarError(f'dialect is {dialect!r}; it must be "lark" or "llguidance"')
    if (parser, lexer, postlex) != ("earley", "auto", None):
        if dialect == "llguidance":
            raise GrammarError("parser, lexer and postlex are options of Lark's own dialect")
        dialect = "lark"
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
    check_text(text)
    text = text.removeprefix("\ufeff")
    limits.check("lark_text_length", len(text), "the length of a Lark grammar")
    work = lark_work()

    def as_llguidance(statements: Statements, doubts: list[Problem] | None = None) -> ir.Node:
        loading = Loading(text, source_path, work, is_llguidance=True, as_xgrammar=as_xgrammar)
        root, first = lower_llguidance(statements, loading, start, define, doubts)
        settled.update({"syntax": "Lark, in llguidance's dialect", "start rule": first})
        return root

    try:
        statements = parse(text, work)
        if dialect == "llguidance" or (not dialect and statements.llguidance_syntax):
            return as_llguidance(statements)
        definitions, first = _checked(statements, Loading(text, source_path, work), start, define)
        settled.update({"syntax": "Lark", "start rule": first})
        grammar, expand = None, "dynamic" not in lexer
        try:
            with counting_classes():
                grammar = load_lark(definitions, first, define, postlex, expand, work)
                grammar.regex_flags = re.ASCII if as_xgrammar else 0
                source = LarkSource.of(grammar, first, parser, lexer, postlex, define, source_path)
                if parser == "earley":
                    root = _earley_rules(grammar, first, lexer, source.symbols)
                    return ir.noted(root, ir.Note("lark", detail=source))
                layout = [postlex.INDENT_type, postlex.DEDENT_type] if postlex else []
                lexed = dict.fromkeys([*grammar.terminals, *layout], ir.ANY_CHAR)
                _finishing_rules(grammar, first, lexed)
                root = lalr_table(grammar, first, lexer == "contextual", postlex)
                return ir.noted(root, ir.Note("lark", detail=source))
        except GrammarError as error:  # Such as an empty terminal, or a regex in Rust's syntax.
            doubts: list[Problem] = []
            if not dialect and not (grammar and grammar.is_refused_by_us_alone):
                with suppress(GrammarError):
                    root = as_llguidance(parse(text, work), doubts)
                    if not doubts:
                        return root
            if doubts:
                other = f"Nor is it read in llguidance's dialect: {grammar_error(text, doubts)}"
                error.args = (f"{error}\n{other}",)
            raise
    except RecursionError:
        raise LimitExceeded(
            "the grammar's imports, terminals or rules nest too deeply for Python's recursion limit"
        ) from None


def _checked(
    statements: Statements, loading: Loading, start: str, given: Collection[str]
) -> tuple[Definitions, str]:
    """The definitions and the start rule. As in Lark, even an unused rule must be right."""
    definitions = Definitions(statements, loading)
    if foreign := statements.llguidance_syntax:
        foreign.message += '; leave out dialect="lark", parser, lexer and postlex'
        definitions.problems.append(foreign)
    # Walking the rules is slow, and needless if every name in the text is defined in the text.
    is_plain = not statements.imports and statements.offsets.keys() <= definitions.named.keys()
    used = [x for name in definitions.named if not is_plain for x in definitions.used_by(name)]
    definitions.check_defined([*used, *definitions.ignored], given)
    start = start if start in given and not start.isupper() else definitions.start_rule(start)
    definitions.raise_problems()
    return definitions, start


def _is_plain_indenter(postlex: object) -> bool:
    return isinstance(postlex, Indenter) and all(
        getattr(type(postlex), name) is getattr(Indenter, name)
        for name in ("process", "_process", "handle_NL")
    )


def _earley_rules(
    grammar: LarkGrammar, start: str, lexer_name: str, terminals: dict[str, ir.Node]
) -> ir.Node:
    """`terminals` is filled with the node of each terminal, and of all that is ignored."""
    lexer = Lexer(grammar)
    if lexer_name == "basic":
        scanned = lexer.scanner(frozenset(grammar.terminals))
        ignored = [terminal for name, terminal in scanned if name == IGNORED]
        terminals.update(scanned)
    else:
        ignored = [lexer.alone(name) for name in grammar.ignored]
        or_shorter = lexer_name == "dynamic_complete"
        terminals |= {name: lexer.alone(name, or_shorter) for name in grammar.terminals}
    # Ignored text goes after each terminal, so the parser need not guess the next terminal first.
    skipped = ir.Repeat(ir.choice(ignored)) if ignored else ir.EMPTY
    terminals |= grammar.inserted | {IGNORED: skipped}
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
