"""cfgdecode's exceptions and warnings."""

from collections.abc import Iterable
from typing import Any


class Error(Exception):
    """The root of cfgdecode's exceptions."""


class GrammarError(Error, ValueError):
    """A grammar is malformed, matches no text, or asks for something that cannot be enforced."""


class ParseError(Error, ValueError):
    """A text that is to be parsed is not in the grammar."""


class LimitExceeded(Error):
    """A grammar or a step needs more than a stated limit allows."""


class VocabularyError(Error, ValueError):
    """A vocabulary is malformed, or does not fit the grammar, a mask, a token id or the logits."""


class DeadEnd(Error):
    """The text is not finished, yet no token can continue it."""


class IncompleteOutput(Error):
    """The token budget ran out before the text was finished.

    `text` is what was written. `outputs` has every `Output` of the call, complete or not.
    """

    def __init__(self, message: str, text: str = "", outputs: Iterable[Any] = ()) -> None:
        super().__init__(message)
        self.text, self.outputs = text, list(outputs)


class GrammarWarning(UserWarning):
    """A grammar is enforced as written, but may not do what its author wants."""
