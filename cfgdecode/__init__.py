"""Make a language model's output follow a grammar."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cfgdecode._core import Constraint, Matcher, fill_masks, limits
from cfgdecode.decoding.output import Output
from cfgdecode.decoding.steps import Step, Token
from cfgdecode.engine.masks import allocate_mask, apply_mask
from cfgdecode.engine.trees.reader import Capture
from cfgdecode.errors import (
    DeadEnd,
    Error,
    GrammarError,
    GrammarWarning,
    IncompleteOutput,
    LimitExceeded,
    ParseError,
    VocabularyError,
)
from cfgdecode.frontends.tools.definitions import describe_tools
from cfgdecode.frontends.tools.replies import Reply, ToolCall
from cfgdecode.grammar import Grammar
from cfgdecode.tokenizers.vocabulary import Vocabulary

if TYPE_CHECKING:
    from cfgdecode.decoding.streams import AsyncStream, Stream
    from cfgdecode.hosts.transformers.generation import generate
    from cfgdecode.hosts.transformers.processor import LogitsProcessor
    from cfgdecode.hosts.transformers.ranking import rank
    from cfgdecode.hosts.transformers.streaming import agenerate, astream, stream

    __version__: str

# These load on first use. Importing torch and transformers takes seconds.
_LAZY_MODULES = {
    "LogitsProcessor": "cfgdecode.hosts.transformers.processor",
    "generate": "cfgdecode.hosts.transformers.generation",
    "rank": "cfgdecode.hosts.transformers.ranking",
    **dict.fromkeys(["AsyncStream", "Stream"], "cfgdecode.decoding.streams"),
    **dict.fromkeys(["agenerate", "astream", "stream"], "cfgdecode.hosts.transformers.streaming"),
}

__all__ = [
    "AsyncStream",
    "Capture",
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
    "ParseError",
    "Reply",
    "Step",
    "Stream",
    "Token",
    "ToolCall",
    "Vocabulary",
    "VocabularyError",
    "agenerate",
    "allocate_mask",
    "apply_mask",
    "astream",
    "describe_tools",
    "fill_masks",
    "generate",
    "limits",
    "rank",
    "stream",
]

if not TYPE_CHECKING:  # Hidden, so that a type checker still catches a misspelled name.

    def __dir__() -> list[str]:
        return [*{*globals(), *_LAZY_MODULES, "__version__"}]

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("cfgdecode")
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module 'cfgdecode' has no attribute {name!r}")
        return getattr(import_module(_LAZY_MODULES[name]), name)
