"""Bounded caches, so that a call need not reread its tokenizer or recompile its grammar.

A vocabulary is found by the content of its tokens. Two tokenizers with one name may differ, and two
copies of one tokenizer should share the masks computed so far.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from cfgdecode._core import Constraint
from cfgdecode.grammar import Grammar, as_grammar
from cfgdecode.tokenizers.token_list import TokenList, edition, read_tokenizer
from cfgdecode.tokenizers.vocabulary import Vocabulary

MAX_VOCABULARIES = 4
MAX_GRAMMARS = 64

_TOKEN_LISTS: WeakValueDictionary[Hashable, TokenList] = WeakValueDictionary()  # By content.


@dataclass(frozen=True)
class _Keyed:
    """Carries into an `lru_cache` a value that cannot be its own key, and keeps it alive."""

    key: Hashable
    value: Any = field(compare=False)


def cached_token_list(tokenizer: Any) -> TokenList:
    return _read(_Keyed((id(tokenizer), edition(tokenizer)), tokenizer))


@lru_cache(MAX_VOCABULARIES)
def cached_vocabulary(tokens: TokenList, eos_token_ids: tuple[int, ...]) -> Vocabulary:
    return Vocabulary.from_tokenizer(tokens, eos_token_ids)


def cached_grammar(source: Any) -> Grammar:
    """`as_grammar(source)`."""
    if isinstance(source, Grammar):
        return source
    # The text of a dict keeps the order of its keys and tells 1 from True, as a schema does.
    key = source if isinstance(source, str | type) else (repr(source), _identity(source))
    return _parse(_Keyed(key, source))


@lru_cache(MAX_GRAMMARS)
def cached_constraint(grammar: Grammar | None, vocabulary: Vocabulary) -> Constraint | None:
    return None if grammar is None else grammar.compile(vocabulary)


def _identity(source: Any) -> Hashable:
    """Tells apart types that print alike, such as `list[Item]` for two classes named `Item`."""
    if isinstance(source, dict):
        return None
    try:
        hash(source)
    except TypeError:
        return id(source)
    return (source,)


@lru_cache(MAX_VOCABULARIES)
def _read(tokenizer: _Keyed) -> TokenList:
    tokens = read_tokenizer(tokenizer.value)
    return _TOKEN_LISTS.setdefault(tokens.content(), tokens)


@lru_cache(MAX_GRAMMARS)
def _parse(source: _Keyed) -> Grammar:
    return as_grammar(source.value)
