from collections.abc import Iterable, Mapping, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from cfgdecode.errors import LimitExceeded

class TokenTable:
    size: int
    text_size: int
    eos_token_ids: tuple[int, ...]
    special_tokens: dict[str, int]
    drops_leading_space: bool
    reads_names_as_text: bool
    def __init__(
        self,
        tokens: Sequence[bytes | None],
        eos_token_ids: tuple[int, ...],
        size: int,
        special_tokens: Mapping[str, int],
        drops_leading_space: bool,
    ) -> None: ...
    def token_bytes(self, token_id: int) -> bytes | None: ...

@final
class Constraint:
    vocabulary: Any
    def __init__(self, root: object, vocabulary: TokenTable) -> None: ...
    def matcher(self) -> Matcher: ...

@final
class Matcher:
    constraint: Constraint
    @property
    def can_end(self) -> bool: ...
    @property
    def is_finished(self) -> bool: ...
    def fill_mask(self, mask: NDArray[np.int32] | Any, row: int = 0) -> None: ...
    def advance(self, token_id: int) -> bool: ...
    def rollback(self, n: int) -> None: ...
    def fork(self) -> Matcher: ...
    def reset(self) -> None: ...
    def count_allowed(self, token_ids: Iterable[int]) -> int: ...
    def forced_bytes(self) -> bytes: ...
    def forced_tokens(self) -> list[int]: ...
    def shortest_completion(self) -> list[int]: ...

def fill_masks(matchers: Sequence[Matcher | None], mask: NDArray[np.int32] | Any) -> None: ...
def mask_scores(
    source: NDArray[np.float32], target: NDArray[np.float32], mask: NDArray[np.int32]
) -> list[int]: ...
def matches_nothing(root: object, vocabulary: TokenTable) -> bool: ...

@final
class Limits:
    compile_work: int
    step_work: int
    cache_bytes: int
    text_length: int
    lark_text_length: int
    lark_alternatives: int
    nesting: int
    schema_length: int
    schema_work: int
    def check(self, name: str, amount: int, what: str) -> None: ...
    def exceeded(self, name: str, what: str) -> LimitExceeded: ...

limits: Limits
