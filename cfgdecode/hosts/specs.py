"""Turns a constraint as servers pass it, which is a kind and a string, into a grammar."""

import json
from dataclasses import dataclass
from typing import Any, Literal, cast

from cfgdecode._core import Constraint
from cfgdecode.cache import cached_constraint, cached_or_refused, cached_vocabulary
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.structural_tags import read_structural_tag
from cfgdecode.grammar import Grammar
from cfgdecode.tokenizers.token_list import TokenList
from cfgdecode.tokenizers.vocabulary import Vocabulary

Kind = Literal["json", "json_object", "regex", "choice", "grammar", "structural_tag"]


@dataclass(frozen=True)
class Spec:
    """A constraint from a request. It cannot read files. `compact` forbids whitespace in JSON."""

    kind: Kind
    text: str = ""
    compact: bool = False

    def grammar(self, vocabulary: Vocabulary) -> Grammar:
        """Equal specs give the same `Grammar`, and so share their compiled form."""
        names = vocabulary if self.kind == "structural_tag" else None  # Only tags depend on it.
        key = "grammar", self.kind, self.text, self.compact, names
        return cached_or_refused(key, lambda: _read(self, vocabulary))

    def compile(self, tokens: TokenList, eos_token_ids: tuple[int, ...], size: int) -> Constraint:
        """`size` is the width of the masks, which the host allocates."""
        vocabulary = cached_vocabulary(tokens, eos_token_ids, size)
        return cast(Constraint, cached_constraint(self.grammar(vocabulary), vocabulary))


def check_json_options(whitespace_pattern: str | None, disable_additional_properties: bool) -> None:
    """Refuse the options of other engines that have no counterpart here."""
    if whitespace_pattern is not None:
        raise GrammarError(
            "a whitespace pattern cannot be enforced; JSON allows a limited amount of whitespace, "
            "or none with disable_any_whitespace"
        )
    if disable_additional_properties:
        raise GrammarError(
            'disable_additional_properties cannot be enforced; put "additionalProperties": false '
            "in the schema"
        )


def _read(spec: Spec, vocabulary: Vocabulary) -> Grammar:
    whitespace = "compact" if spec.compact else "flexible"
    match spec.kind:
        case "json" | "json_object":
            schema = spec.text if spec.kind == "json" else {"type": "object"}
            return Grammar.from_json_schema(schema, whitespace)
        case "regex":
            return Grammar.from_regex(spec.text)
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
