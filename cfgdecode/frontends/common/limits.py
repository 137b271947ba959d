"""How large a grammar's text may be, and how much work reading it may take."""

from contextlib import AbstractContextManager

from cfgdecode._core import limits
from cfgdecode.errors import GrammarError

_WORK_PER_RANGE = 8  # In the units of `compile_work`.


def check_text(text: object, kind: str = "grammar") -> None:
    if not isinstance(text, str):
        raise GrammarError(f"a {kind} must be a str, not {type(text).__name__}")
    if len(text) > limits.text_length:
        raise limits.exceeded("text_length", f"the length of the {kind}")


def check_nesting(depth: int) -> None:
    if depth > limits.nesting:
        raise limits.exceeded("nesting", "the depth to which brackets nest")


def counting_classes() -> AbstractContextManager[None, None]:
    """A block in which all the regexes of one grammar share a limit for `count_ranges`."""
    return limits.shared("compile_work", "the work of building character classes")


def count_ranges(count: int) -> None:
    r"""A class as short as `[\w.]` has hundreds of ranges, so its length does not bound them."""
    limits.spend(_WORK_PER_RANGE * count)


class Work:
    """Counts the work that can outgrow a grammar's length, in steps of about a microsecond."""

    def __init__(self, limit_name: str, steps_per_unit: int = 1) -> None:
        self._limit_name = limit_name
        self._left: float = getattr(limits, limit_name) * steps_per_unit

    def spend(self, steps: float, task: str) -> None:
        self._left -= steps
        if self._left < 0:
            raise limits.exceeded(self._limit_name, f"the work of {task}")
