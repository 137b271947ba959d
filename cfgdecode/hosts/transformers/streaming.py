"""`stream`, `astream` and `agenerate`, which run `generate` on a thread.

Importing torch takes seconds, and would block an event loop. So this file leaves it to the thread.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, overload

from cfgdecode.decoding.output import Output
from cfgdecode.decoding.request import OnLimit
from cfgdecode.decoding.streams import AsyncStream, Stream, result_of
from cfgdecode.decoding.types import Batch, OnePrompt, TypedGrammar
from cfgdecode.grammar import Value

if TYPE_CHECKING:
    from cfgdecode.hosts.transformers.generation import Generation


# fmt: off
@overload
def stream(
    model: Any, prompt: OnePrompt, grammar: TypedGrammar[Value], tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> Stream[Value]: ...
@overload
def stream(
    model: Any, prompt: OnePrompt, grammar: object, tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> Stream: ...
def stream(
    model: Any, prompt: Any, grammar: Any, tokenizer: Any = None,
    max_new_tokens: int = 256, on_limit: OnLimit = "raise", **options: Any,
) -> Stream:
    """Like `generate` for one prompt. A bad grammar or prompt is raised here, not mid-stream."""
    arguments = model, prompt, grammar, tokenizer, max_new_tokens, on_limit
    return Stream(lambda: _one_text(arguments, options))


@overload
def astream(
    model: Any, prompt: OnePrompt, grammar: TypedGrammar[Value], tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> AsyncStream[Value]: ...
@overload
def astream(
    model: Any, prompt: OnePrompt, grammar: object, tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> AsyncStream: ...
def astream(
    model: Any, prompt: Any, grammar: Any, tokenizer: Any = None,
    max_new_tokens: int = 256, on_limit: OnLimit = "raise", **options: Any,
) -> AsyncStream:
    """`stream` for `async for`. It does nothing until the first read, which raises any mistake."""
    arguments = model, prompt, grammar, tokenizer, max_new_tokens, on_limit
    return AsyncStream(lambda: _one_text(arguments, options))


@overload
async def agenerate(
    model: Any, prompt: OnePrompt, grammar: TypedGrammar[Value], tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ...,
    *, num_return_sequences: Literal[1] = ..., **options: Any,
) -> Output[Value]: ...
@overload
async def agenerate(
    model: Any, prompt: OnePrompt, grammar: object, tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ...,
    *, num_return_sequences: Literal[1] = ..., **options: Any,
) -> Output: ...
@overload
async def agenerate(
    model: Any, prompt: Batch, grammar: TypedGrammar[Value], tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> list[Output[Value]]: ...
@overload
async def agenerate(
    model: Any, prompt: Batch, grammar: object, tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ..., **options: Any,
) -> list[Output]: ...
@overload
async def agenerate(
    model: Any, prompt: OnePrompt, grammar: TypedGrammar[Value], tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ...,
    *, num_return_sequences: int, **options: Any,
) -> list[Output[Value]]: ...
@overload
async def agenerate(
    model: Any, prompt: OnePrompt, grammar: object, tokenizer: Any = ...,
    max_new_tokens: int = ..., on_limit: OnLimit = ...,
    *, num_return_sequences: int, **options: Any,
) -> list[Output]: ...
async def agenerate(
    model: Any, prompt: Any, grammar: Any, tokenizer: Any = None,
    max_new_tokens: int = 256, on_limit: OnLimit = "raise", **options: Any,
) -> Any:
    """`generate`, on a thread. If this is cancelled, the model stops at its next token."""
    arguments = model, prompt, grammar, tokenizer, max_new_tokens, on_limit
    return await result_of(lambda: _generation(arguments, options))
# fmt: on


def _generation(arguments: tuple[Any, ...], options: dict[str, Any]) -> Generation:
    from cfgdecode.hosts.transformers.generation import Generation

    return Generation(*arguments, **options)


def _one_text(arguments: tuple[Any, ...], options: dict[str, Any]) -> Generation:
    if options.get("streamer") is not None:
        raise ValueError("stream has a streamer of its own; give yours to generate")
    generation = _generation(arguments, options)
    if generation.gives_list or generation.beams > 1:
        raise ValueError("stream takes one prompt and gives one text, without beam search")
    return generation
