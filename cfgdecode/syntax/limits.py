"""How large a grammar's text may be. To raise a limit, assign to it."""

from cfgdecode.errors import GrammarError, LimitExceeded

MAX_TEXT_LENGTH = 4_000_000
MAX_NESTING = 5_000


def check_text(text: object, kind: str = "grammar") -> None:
    if not isinstance(text, str):
        raise GrammarError(f"a {kind} must be a str, not {type(text).__name__}")
    if len(text) > MAX_TEXT_LENGTH:
        raise LimitExceeded(
            f"the {kind} has {len(text):,} characters, over the limit of {MAX_TEXT_LENGTH:,}; "
            f"raise {__name__}.MAX_TEXT_LENGTH to allow it"
        )


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitExceeded(
            f"brackets nest deeper than the limit of {MAX_NESTING:,}; "
            f"raise {__name__}.MAX_NESTING to allow it"
        )
