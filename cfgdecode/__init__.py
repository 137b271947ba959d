"""Make a language model's output follow a grammar."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cfgdecode._core import Constraint, Matcher, fill_masks, limits
from cfgdecode.decoding.output import Output
from cfgdecode.decoding.steps import Step, Token
from cfgdecode.engine.masks import allocate_mask, apply_mask
from cfgdecode.errors import (
    DeadEnd,
    Error,
    GrammarError,
    GrammarWarning,
    IncompleteOutput,
    LimitExceeded,
    VocabularyError,
)
from cfgdecode.frontends.tools.definitions import describe_tools
from cfgdecode.frontends.tools.formats import Reply, ToolCall
from cfgdecode.grammar import Grammar
from cfgdecode.tokenizers.vocabulary import Vocabulary

if TYPE_CHECKING:
    from cfgdecode.hosts.transformers.generation import generate
    from cfgdecode.hosts.transformers.processor import LogitsProcessor
    from cfgdecode.hosts.transformers.streaming import Stream, stream

# These import torch and transformers, which takes seconds, so they load on first use.
_LAZY_MODULES = {
    "LogitsProcessor": "cfgdecode.hosts.transformers.processor",
    "Stream": "cfgdecode.hosts.transformers.streaming",
    "generate": "cfgdecode.hosts.transformers.generation",
    "stream": "cfgdecode.hosts.transformers.streaming",
}

__all__ = [
    "Constraint",
    "DeadEnd",
    "Error",
    "Grammar",
    "GrammarError",
    "GrammarWarning",
    "IncompleteOutput",
    "LimitExceeded",
    "LogitsProcessor",
    "Matcher",
    "Output",
    "Reply",
    "Step",
    "Stream",
    "Token",
    "ToolCall",
    "Vocabulary",
    "VocabularyError",
    "allocate_mask",
    "apply_mask",
    "describe_tools",
    "fill_masks",
    "generate",
    "limits",
    "stream",
]

if not TYPE_CHECKING:  # Hidden, so that a type checker still catches a misspelled name.

    def __getattr__(name: str) -> Any:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module 'cfgdecode' has no attribute {name!r}")
        return getattr(import_module(_LAZY_MODULES[name]), name)
