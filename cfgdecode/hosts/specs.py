"""Turns a constraint as servers pass it, which is a kind and a string, into a grammar."""

import json
from dataclasses import dataclass
from typing import Any, Literal, cast

from cfgdecode._core import Constraint
from cfgdecode.cache import cached_constraint, cached_or_refused, cached_vocabulary
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.detect import detect_syntax
from cfgdecode.frontends.schema import read_schema
from cfgdecode.frontends.structural_tags import read_structural_tag
from cfgdecode.frontends.syntaxes import lower_xgrammar_grammar, lower_xgrammar_regex
from cfgdecode.grammar import Grammar
from cfgdecode.tokenizers.token_list import TokenList
from cfgdecode.tokenizers.vocabulary import Vocabulary

Kind = Literal["json", "json_object", "regex", "choice", "grammar", "structural_tag"]


@dataclass(frozen=True)
class Spec:
    """A constraint from a request. It cannot read files.

    `whitespace` and `extra_keys` are those of `Grammar.from_json_schema`. `written_for` names the
    host's stock backend, whose meaning the text keeps. For llguidance, only Lark differs from ours.
    """

    kind: Kind
    text: str = ""
    whitespace: str = "flexible"
    extra_keys: bool = True
    written_for: Literal["xgrammar", "llguidance"] | None = None

    def grammar(self, vocabulary: Vocabulary) -> Grammar:
        """Equal specs give the same `Grammar`, and so share their compiled form."""
        names = vocabulary if self.kind == "structural_tag" else None  # Only tags depend on it.
        key = "grammar", *vars(self).values(), names
        return cached_or_refused(key, lambda: _read(self, vocabulary))

    def compile(self, tokens: TokenList, eos_token_ids: tuple[int, ...], size: int) -> Constraint:
        """`size` is the width of the masks, which the host allocates."""
        vocabulary = cached_vocabulary(tokens, eos_token_ids, size)
        return cast(Constraint, cached_constraint(self.grammar(vocabulary), vocabulary))


def whitespace_for(disable_any_whitespace: bool, whitespace_pattern: str | None) -> str:
    """The `whitespace` that these options of a request ask for. A pattern is the more exact."""
    if whitespace_pattern is not None:
        return f"/{whitespace_pattern}/"
    return "compact" if disable_any_whitespace else "flexible"


def _read(spec: Spec, vocabulary: Vocabulary) -> Grammar:
    whitespace, as_xgrammar = spec.whitespace, spec.written_for == "xgrammar"
    match spec.kind:
        case "json" | "json_object":
            schema = spec.text if spec.kind == "json" else {"type": "object"}
            return Grammar._from_ir(
                *read_schema(
                    schema, whitespace, extra_keys=spec.extra_keys, as_xgrammar=as_xgrammar
                )
            )
        case "regex" if as_xgrammar:
            return Grammar._from_ir(lower_xgrammar_regex(spec.text))
        case "regex":
            return Grammar.from_regex(spec.text)
        case "grammar" if as_xgrammar:
            return Grammar._from_ir(lower_xgrammar_grammar(spec.text))
        case "grammar" if spec.written_for and detect_syntax(spec.text) == "lark":
            return Grammar.from_lark(spec.text, dialect="llguidance")
        case "grammar":
            return Grammar(spec.text)
        case "choice":
            choices = _parse_json(spec)
            if not isinstance(choices, list):
                raise GrammarError('the choices must be a list, such as ["yes", "no"]')
            return Grammar.from_choices(choices)
        case "structural_tag":
            return Grammar._from_ir(read_structural_tag(_parse_json(spec), vocabulary, whitespace))


def _parse_json(spec: Spec) -> Any:
    try:
        return json.loads(spec.text)
    except ValueError as error:
        raise GrammarError(f"the {spec.kind} is not JSON: {error}") from None
    except RecursionError:
        raise LimitExceeded(f"the {spec.kind} is nested too deeply to be read") from None
