"""How large a grammar's text may be, and how much work reading it may take."""

from collections.abc import Iterable
from contextlib import AbstractContextManager

from cfgdecode._core import limits
from cfgdecode.errors import GrammarError

_WORK_PER_RANGE = 8  # In the units of `compile_work`.
_STEPS_PER_ALTERNATIVE = 150  # Scales `limits.lark_alternatives` to the steps of work allowed.


def check_text(text: object, kind: str = "grammar") -> None:
    if not isinstance(text, str):
        raise GrammarError(f"a {kind} must be a str, not {type(text).__name__}")
    limits.check("text_length", len(text), f"the length of the {kind}")


def check_names(start: object, defined_names: Iterable[object]) -> None:
    if not isinstance(start, str | None) or not all(isinstance(n, str) for n in defined_names):
        raise GrammarError("start= and the keys of define= must be names, given as str")


def check_nesting(depth: int) -> None:
    limits.check("nesting", depth, "the depth to which brackets nest")


def counting_classes() -> AbstractContextManager[None, None]:
    """A `with` block in which all calls of `count_ranges` share one work limit."""
    return limits.shared("compile_work", "the work of building character classes")


def count_ranges(count: int) -> None:
    r"""Count the work on a class. Text as short as `[\w.]` can stand for hundreds of ranges."""
    limits.spend(_WORK_PER_RANGE * count)


class Work:
    """Counts work that can grow faster than a grammar's length. A step is about a microsecond."""

    def __init__(self, limit_name: str, steps_per_unit: float = 1) -> None:
        self._limit_name = limit_name
        self._left: float = getattr(limits, limit_name) * steps_per_unit

    def spend(self, steps: float, task: str) -> None:
        if steps > self._left:  # Compare first: `steps` can be an int too large for a float.
            self._left = -1
            raise limits.exceeded(self._limit_name, f"the work of {task}")
        self._left -= steps


def lark_work() -> Work:
    return Work("lark_alternatives", _STEPS_PER_ALTERNATIVE)
