"""Types that let a checker tell one prompt from a batch, and know the type of `Output.value`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from cfgdecode.grammar import Grammar, Value

OnePrompt: TypeAlias = str | Sequence[Mapping[str, Any]] | Sequence[int]
TypedGrammar: TypeAlias = type[Value] | Grammar[Value]


class Batch(Protocol):
    """A list of prompts. A string does not match, since its `__contains__` takes only strings."""

    def __iter__(self) -> Iterator[OnePrompt]: ...

    def __contains__(self, item: object, /) -> bool: ...
