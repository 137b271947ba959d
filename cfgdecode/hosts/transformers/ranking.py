"""`rank`: the chance of each of some whole answers, with the prompt read once.

A model that takes trees scores all choices in one pass, as a tree of their tokens. Any other model
continues a copy of the prompt's cache for each choice.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from itertools import groupby
from typing import Any, overload

import torch
import transformers
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from cfgdecode.decoding.drafts import Tree
from cfgdecode.decoding.prompts import Prompt, encode_prompt, split_prompts
from cfgdecode.decoding.ranking import Path, check_choices, rank_spellings, spell_choices
from cfgdecode.decoding.types import Batch, OnePrompt
from cfgdecode.errors import LimitExceeded, VocabularyError
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.transformers.abilities import abilities_for
from cfgdecode.hosts.transformers.inputs import (
    Encoder,
    check_tokens,
    decoder_start,
    fit_context,
)
from cfgdecode.hosts.transformers.models import load_both
from cfgdecode.hosts.transformers.tree_cache import MAX_MASKED_TOKENS, Calling, TreeCache

_MAX_NODES = 256  # Each has a row of logits, so this bounds the memory of a pass.


# fmt: off
@overload
def rank(
    model: Any, prompt: OnePrompt, choices: Iterable[str], tokenizer: Any = ...,
    *, chat: bool | None = ..., template_options: Mapping[str, Any] | None = ...,
) -> dict[str, float]: ...
@overload
def rank(
    model: Any, prompt: Batch, choices: Iterable[str], tokenizer: Any = ...,
    *, chat: bool | None = ..., template_options: Mapping[str, Any] | None = ...,
) -> list[dict[str, float]]: ...
# fmt: on
def rank(
    model: Any,
    prompt: Any,
    choices: Iterable[str],
    tokenizer: Any = None,
    *,
    chat: bool | None = None,
    template_options: Mapping[str, Any] | None = None,
) -> Any:
    """The chance that the model answers with each of `choices`, the likeliest first.

    That is the chance of a choice's own tokens, less that of longer choices which extend them,
    scaled to sum to 1. The other arguments are as in `generate`, and a batch gives a list.
    """
    prompts, is_batch = split_prompts(prompt)
    texts = check_choices(choices)
    model, tokenizer = load_both(model, tokenizer)
    encoder, answer = Encoder(tokenizer), Grammar.from_choices(texts)
    encoded = [
        encode_prompt(each, encoder, chat, template_options or {}, answer, reasoning=False)
        for each in prompts
    ]
    encode = partial(tokenizer.encode, add_special_tokens=False)
    for text in texts:
        if tokenizer.unk_token_id in encode(text) and tokenizer.unk_token not in text:
            raise VocabularyError(f"the tokenizer cannot spell the choice {text!r}")
    decode = partial(tokenizer.decode, clean_up_tokenization_spaces=False)
    spell = partial(spell_choices, choices=texts, encode=encode, decode=decode)
    rankings = [_rank(model, each, spell) for each in encoded]
    return rankings if is_batch else rankings[0]


@torch.inference_mode()
def _rank(
    model: Any, prompt: Prompt, spell: Callable[[Prompt], dict[str, list[int]]]
) -> dict[str, float]:
    has_encoder = model.config.is_encoder_decoder
    start = Prompt(decoder_start(model)) if has_encoder else prompt
    spellings = spell(start)
    check_tokens(model, [prompt.ids, *spellings.values()])
    length = max(map(len, spellings.values()))
    needed = length - len(start.ids)
    if (room := fit_context(model, needed, len(prompt.ids))) < needed:
        raise LimitExceeded(f"a choice has {needed} tokens, and the model has room for {room}")
    if (abilities := abilities_for(model, length)) and abilities.calling:
        return rank_spellings(spellings, partial(_score_as_trees, model, abilities.calling))
    inputs = {}
    if has_encoder:
        ids = torch.tensor([prompt.ids], device=model.device)
        inputs["encoder_outputs"] = model.get_encoder()(input_ids=ids)
    return rank_spellings(spellings, partial(_score_in_turn, model, inputs))


def _score_as_trees(
    model: Any, calling: Calling, stem: list[int], paths: list[Path]
) -> list[float]:
    cache, unread, trees = TreeCache(model, calling), stem[:-1], [*_trees(stem[-1], paths)]
    if unread and (len(trees) > 1 or len(unread) > MAX_MASKED_TOKENS):
        cache.read(unread)
        unread = []
    totals = []
    for tree, routes in trees:
        logprobs = _logprobs(cache.repeated(1).run([unread], [tree])[0])
        totals += [logprobs[nodes, list(path)].sum() for path, nodes in routes.items()]
    return [float(total) for total in totals]


def _trees(root: int, paths: list[Path]) -> Iterator[tuple[Tree, dict[Path, list[int]]]]:
    """Trees that hold the paths in turn, and for each path the nodes that predict its tokens."""
    tree, children, routes = Tree([root]), dict[tuple[int, int], int](), dict[Path, list[int]]()
    for path in paths:
        if routes and len(tree) + len(path) > _MAX_NODES:
            yield tree, routes
            tree, children, routes = Tree([root]), {}, {}
        nodes = routes[path] = [0]
        for token in path[:-1]:
            if (nodes[-1], token) not in children:
                children[nodes[-1], token] = len(tree)
                tree.add(token, nodes[-1], 1.0)
            nodes.append(children[nodes[-1], token])
    yield tree, routes


def _score_in_turn(
    model: Any, inputs: dict[str, Any], stem: list[int], paths: list[Path]
) -> list[float]:
    """`inputs` has the encoder's output, if there is an encoder."""

    def run(ids: list[int], **more: Any) -> Any:
        name = "decoder_input_ids" if inputs else "input_ids"
        return model(**{name: torch.tensor([ids], device=model.device)}, **inputs, **more)

    # The logits of a long prompt would take gigabytes.
    last_only = {"logits_to_keep": 1} if model._supports_logits_to_keep() else {}
    first = run(stem, use_cache=True, **last_only)
    caches = {name: cache for name, cache in first.items() if _can_continue(cache, len(stem))}
    opening, totals = _logprobs(first.logits[0, -1:]), []
    for read, group in groupby(paths, lambda path: list(path[:-1])):
        logprobs = opening
        if read:
            output = run(read, **deepcopy(caches)) if caches else run(stem + read)
            logprobs = torch.cat([opening, _logprobs(output.logits[0, -len(read) :])])
        totals += [float(logprobs[range(len(path)), list(path)].sum()) for path in group]
    return totals


def _can_continue(cache: Any, length: int) -> bool:
    """A recurrent state may take only one token at a time, and an adapter may add its own."""
    return (
        isinstance(cache, transformers.DynamicCache)
        and {*map(type, cache.layers)} <= {DynamicLayer, DynamicSlidingWindowLayer}
        and cache.get_seq_length() == length
    )


def _logprobs(logits: torch.Tensor) -> torch.Tensor:
    return logits.float().log_softmax(dim=-1)
