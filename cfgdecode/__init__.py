"""Make a language model's output follow a grammar."""

from cfgdecode._core import Constraint, Matcher, fill_masks
from cfgdecode.errors import (
    DeadEnd,
    Error,
    GrammarError,
    GrammarWarning,
    IncompleteOutput,
    LimitExceeded,
    VocabularyError,
)
from cfgdecode.grammar import Grammar
from cfgdecode.vocabulary import Vocabulary

__all__ = [
    "Constraint",
    "DeadEnd",
    "Error",
    "Grammar",
    "GrammarError",
    "GrammarWarning",
    "IncompleteOutput",
    "LimitExceeded",
    "Matcher",
    "Vocabulary",
    "VocabularyError",
    "fill_masks",
]
