"""Grammars, each with a judge of its texts that owes nothing to cfgdecode."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import lark
import pydantic
import pytest

from cfgdecode import Grammar


@dataclass
class Judged:
    grammar: Grammar
    check: Callable[[str], object]  # Raises for a text outside the language.


def regex(pattern):
    def check(text):
        assert re.fullmatch(pattern, text), f"{text!r} does not match {pattern}"

    return Judged(Grammar.from_regex(pattern), check)


def lark_grammar(text, **options):
    return Judged(Grammar.from_lark(text, **options), lark.Lark(text, **options).parse)


def typed(annotation):
    return Judged(
        Grammar.from_json_schema(annotation), pydantic.TypeAdapter(annotation).validate_json
    )


class City(pydantic.BaseModel, extra="forbid"):
    name: str = pydantic.Field(max_length=10)
    size: Literal["small", "large"]


class Verdict(pydantic.BaseModel, extra="forbid"):
    ok: bool


SHORT_SUM = """
start: term (" + " term)~1..2
term: DIGIT | "(" DIGIT ")"
DIGIT: /[0-9]/
"""


def xgrammar_judge(kind, source):
    """Whether XGrammar accepts a text, under a "grammar" or a "structural_tag"."""
    xgrammar = pytest.importorskip("xgrammar")
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1)
    compiled = getattr(compiler, f"compile_{kind}")(source)

    def accepts(text):
        matcher = xgrammar.GrammarMatcher(compiled, terminate_without_stop_token=True)
        return matcher.accept_string(text) and matcher.is_terminated()

    return accepts
