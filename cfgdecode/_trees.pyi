from collections.abc import Callable, Collection
from enum import IntFlag
from typing import Any, final

from cfgdecode._core import Matcher
from cfgdecode._core import limits as limits

class Op(IntFlag):
    RETURN = 0
    JUMP = 1
    CHARS = 2
    TEXT = 3
    CHOICE = 4
    CALL = 5
    ASK = 6
    OPEN = 7
    OPEN_LAST = 8
    CLOSE = 9
    LEAF = 10
    PUSH_COUNT = 11
    COUNT = 12
    POP_COUNT = 13
    BEGIN_TURN = 14
    END_TURN = 15

@final
class Program:
    def __new__(
        cls,
        instructions: list[tuple[Op, int, int, Any]],
        open_entries: Collection[int],
        skips_spaces: bool = False,
    ) -> Program: ...

def find_ends(scope: Any, entry: int, start: int, only_first: bool = False) -> list[int]: ...
def accepted_ends(matcher: Matcher, text: str, start: int, limit: int) -> list[int]: ...

@final
class Mark:
    name: str
    detail: Any
    def __new__(
        cls,
        name: str = "",
        detail: Any = None,
        build: Callable[[list[Any]], Any] | None = None,
        reread: Callable[[Builder, Any, int, int, list[tuple[int, int, Mark]]], object]
        | None = None,
        is_skipped: bool = False,
        is_recorded: bool = False,
    ) -> Mark: ...

@final
class Builder:
    children: list[Any]
    spans: list[tuple[Mark, int, int]]
    has_empty_nodes: bool
    def __new__(cls, text: str) -> Builder: ...
    def read(self, scope: Any, entry: int, start: int, end: int, if_only: bool = False) -> bool: ...
    def read_aside(self, scope: Any, entry: int, start: int) -> None: ...
    def add(self, child: Any, start: int, end: int) -> None: ...
