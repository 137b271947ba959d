"""How large a grammar's text may be."""

from cfgdecode._core import limits
from cfgdecode.errors import GrammarError


def check_text(text: object, kind: str = "grammar") -> None:
    if not isinstance(text, str):
        raise GrammarError(f"a {kind} must be a str, not {type(text).__name__}")
    if len(text) > limits.text_length:
        raise limits.exceeded("text_length", f"the length of the {kind}")


def check_nesting(depth: int) -> None:
    if depth > limits.nesting:
        raise limits.exceeded("nesting", "the depth to which brackets nest")
