"""The one cache of all hosts, so that a call need not reread its tokenizer or compile again.

It is bounded in bytes, and drops the least recently used entries first. Entries grow as masks are
computed, and share objects, so no running total is kept: every few lookups, all are measured again.

There is no lock, which a forked process could inherit in its locked state. Each change is a single
dict operation, and when two threads build the same value, both get the one that was stored first.
"""

import sys
from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakValueDictionary

from cfgdecode._core import Constraint, limits
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.grammar import Grammar, as_grammar
from cfgdecode.tokenizers.token_list import TokenList, fingerprint, read_tokenizer
from cfgdecode.tokenizers.vocabulary import Vocabulary

CACHE_BYTES_FACTOR = 16  # The bound is this many times `limits.cache_bytes`,
MIN_BYTES = 128 << 20  # but no less than this.
MAX_ENTRIES = 512  # Measuring more would take longer than compiling a small grammar.

Value = TypeVar("Value")


@dataclass(slots=True)
class _Entry:
    value: Any
    key_bytes: int
    parts: dict[int, Any]  # The objects that it keeps alive, by the id of their memory's owner.
    last_use: int


class _ReadTokenizer(NamedTuple):
    tokenizer: Any  # Its id is in the key, and must not be reused while the entry exists.
    tokens: TokenList

    @property
    def memory_bytes(self) -> int:
        return 5 * self.tokens.memory_bytes  # A tokenizer also holds its merges and its indexes.


_entries: dict[tuple[Hashable, ...], _Entry] = {}
_clock = count()
_limit_values = attrgetter(*(n for n in dir(limits) if isinstance(getattr(limits, n), int)))
_credit = 0  # Each lookup adds to it, and `_trim` runs once there is one unit per entry to measure.
# Token lists are found by content: names can collide, and copies should share their masks.
_token_lists: WeakValueDictionary[Hashable, TokenList] = WeakValueDictionary()


def cached(key: tuple[Hashable, ...], build: Callable[[], Value]) -> Value:
    """The value for `key`, whose first item names its kind. The latest of each kind is kept."""
    global _credit
    entry = _entries.get(key)
    _credit += 16 if entry is None else 2  # A miss is slow anyway, and adds to the memory.
    if entry is None:
        value = build()
        measured = [part for part in (*key, value) if hasattr(type(part), "memory_bytes")]
        parts = {id(getattr(part, "_tables_owner", part)): part for part in measured}
        entry = _Entry(value, sum(map(sys.getsizeof, key)), parts, next(_clock))
        entry = _entries.setdefault(key, entry)
    entry.last_use = next(_clock)
    if _credit >= len(_entries):
        _credit = 0
        _trim()
    return cast(Value, entry.value)


def cached_or_refused(key: tuple[Hashable, ...], build: Callable[[], Value]) -> Value:
    """As `cached`, but a refusal is kept too, since clients retry and it may take seconds."""
    refusal_key = "refusal", *key, _limit_values(limits)
    if (refusal := _entries.get(refusal_key)) is not None:
        refusal.last_use = next(_clock)
        raise copy(refusal.value)
    try:
        return cached(key, build)
    except (GrammarError, LimitExceeded) as error:
        cached(refusal_key, partial(copy, error))  # A copy has no traceback to keep tables alive.
        raise


def cached_token_list(tokenizer: Any) -> TokenList:
    def read() -> _ReadTokenizer:
        tokens = read_tokenizer(tokenizer)
        return _ReadTokenizer(tokenizer, _token_lists.setdefault(tokens.content(), tokens))

    return cached(("tokenizer", id(tokenizer), fingerprint(tokenizer)), read).tokens


def cached_vocabulary(
    tokens: TokenList, eos_token_ids: tuple[int, ...], size: int | None = None
) -> Vocabulary:
    """All vocabularies of `tokens` share one trie, and those of one width share their masks."""
    trie = cached(("trie", tokens), lambda: Vocabulary(tokens.tokens))
    width = trie.size if size is None else max(size, trie.text_size)  # `_fit` refuses a small one.
    masks = cached(("masks", tokens, width), lambda: Vocabulary(trie, (), width))
    key = "vocabulary", tokens, eos_token_ids, size
    return cached(key, lambda: Vocabulary._fit(tokens, eos_token_ids, size, masks))


def cached_grammar(source: Any) -> Grammar:
    """`as_grammar(source)`."""
    if isinstance(source, Grammar):
        return source
    try:
        # The text of a dict keeps the order of its keys and tells 1 from True, as a schema does.
        key = "grammar", repr(source), None if isinstance(source, dict) else source
        hash(key)  # The source itself tells apart two types that print alike.
    except (TypeError, ValueError, RecursionError):  # It is unhashable, or too large to print.
        return as_grammar(source)
    return cached(key, lambda: as_grammar(source))


def cached_constraint(grammar: Grammar | None, vocabulary: Vocabulary) -> Constraint | None:
    if grammar is None:
        return None
    return cached_or_refused(
        ("constraint", grammar, vocabulary), lambda: grammar.compile(vocabulary)
    )


def _trim() -> None:
    newest_first = sorted(_entries.copy().items(), key=lambda item: -item[1].last_use)
    # The call at hand needs the latest entry of each kind, so those come first and always stay.
    needed = {key[0]: entry for key, entry in reversed(newest_first)}
    newest_first.sort(key=lambda item: needed[item[0][0]] is not item[1])
    room = max(CACHE_BYTES_FACTOR * limits.cache_bytes, MIN_BYTES)
    counted = set()
    for rank, (key, entry) in enumerate(newest_first):
        room -= entry.key_bytes
        for owner, part in entry.parts.items():
            if owner not in counted:
                counted.add(owner)
                room -= part.memory_bytes
        if rank >= len(needed) and (room < 0 or rank >= MAX_ENTRIES):
            _entries.pop(key, None)
