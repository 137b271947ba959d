"""Finds out whether a model can take trees, by trying one, and keeps what is learned of the model.

Too many architectures exist to list those that honour a mask and position ids. So a small tree is
run once, behind thousands of masked columns, and must give the logits of the same tokens in a row.
That fails for ALiBi, for recurrent layers, and for anything else that counts columns.
"""

import inspect
import logging
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary, ref

import torch
import transformers
from torch.utils.hooks import RemovableHandle
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from cfgdecode.decoding.drafts import Habits, PassCosts, Tree
from cfgdecode.hosts.transformers.tree_cache import Calling, TreeCache
from cfgdecode.tokenizers.vocabulary import Vocabulary

_MASKED_COLUMNS = 2100  # More than a table of 2,048 positions holds.
_MAX_UNSLID_LENGTH = 4096  # Our cache never slides, which costs too much memory beyond this.
_logger = logging.getLogger(__name__)


@dataclass
class Abilities:
    """It must not refer to its model, which would then never be freed."""

    calling: Calling | None  # None if the model cannot take trees.
    has_plain_head: bool = False
    costs: PassCosts = field(default_factory=PassCosts)
    habits: WeakKeyDictionary[Vocabulary, Habits] = field(default_factory=WeakKeyDictionary)

    def calling_now(self, model: Any) -> Calling:
        """The head is run apart only where that is quicker, and no hook could tell."""
        assert self.calling is not None
        head = model.get_output_embeddings()
        is_hooked = any(
            module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
            for module in filter(None, (model, head))
        )
        is_apart = self.has_plain_head and type(head) is torch.nn.Linear and not is_hooked
        return replace(self.calling, body=model.base_model) if is_apart else self.calling


_known: WeakKeyDictionary[Any, dict[Any, Abilities]] = WeakKeyDictionary()
_hook_tables: WeakKeyDictionary[Any, tuple[int, list[ref[Any]]]] = WeakKeyDictionary()


def abilities_for(model: Any, length: int) -> Abilities | None:
    """None unless the model can take trees in a prompt and text of up to `length` tokens."""
    if (
        inspect.getattr_static(model, "generate", None) is not transformers.GenerationMixin.generate
        or model.config.is_encoder_decoder
        or model.training
        # Each process would time its passes, and so draft another tree.
        or (torch.distributed.is_available() and torch.distributed.is_initialized())
    ):
        return None
    config = model.config.get_text_config(decoder=True)
    if config._attn_implementation not in ("sdpa", "eager") or length > _steady_length(config):
        return None
    known = _known.setdefault(model, {})
    is_cast = torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu")
    # A hook may take the last position for the last token, so each new one needs a new check.
    state = model.dtype, model.device, config._attn_implementation, is_cast, *_hook_ids(model)
    if state not in known:
        known = _known[model] = {}
        count, wanted = model.get_input_embeddings().num_embeddings, None
        ids = torch.tensor([[count * i // 29 for i in range(3, 14)]], device=model.device)
        try:
            with torch.inference_mode():
                wanted = model(input_ids=ids, use_cache=False).logits
                known[state] = _try_a_tree(model, config, ids, wanted)
        except Exception as error:  # Whatever it is, transformers' own loop needs none of this.
            _logger.info("%s cannot take drafts: %r", type(model).__name__, error)
            if wanted is None or isinstance(error, MemoryError | torch.cuda.OutOfMemoryError):
                return None  # That says nothing of trees, so the next call tries again.
            known[state] = Abilities(None)
    calling = known[state].calling
    if calling is None:
        return None
    window = min(filter(None, calling.windows.values()), default=length)
    # Some models have a window in their config, but read the whole prompt without it.
    slides = hasattr(inspect.getmodule(model.base_model), "create_sliding_window_causal_mask")
    return known[state] if length <= max(window, _MAX_UNSLID_LENGTH * slides) else None


def _hook_ids(model: Any) -> list[int]:
    """torch numbers all hooks in turn, so the modules are searched only if there is a new one."""
    count, (seen, tables) = RemovableHandle.next_id, _hook_tables.get(model, (-1, []))
    if count != seen:
        pairs = ((part._forward_hooks, part._forward_pre_hooks) for part in model.modules())
        tables = [ref(table) for pair in pairs for table in pair if table]
        _hook_tables[model] = count, tables
    return [hook for table in tables for hook in table() or ()]


def _steady_length(config: Any) -> float:
    """Past this length, some rotary embeddings change with the highest position in a pass."""
    rope = getattr(config, "rope_parameters", None) or {}
    lengths = [
        each.get("original_max_position_embeddings", config.max_position_embeddings)
        for each in (rope, *rope.values())
        if isinstance(each, dict) and each.get("rope_type") in ("dynamic", "longrope")
    ]
    return float(min(lengths, default=float("inf")))


def _windows(model: Any, config: Any) -> dict[str, int | None]:
    layers = transformers.DynamicCache(config=model.config).layers
    kinds = getattr(config, "layer_types", None) or ["full_attention"] * len(layers)
    if not {*map(type, layers)} <= {DynamicLayer, DynamicSlidingWindowLayer}:
        raise TypeError("its cache holds more than keys and values")
    is_chunked = getattr(config, "attention_chunk_size", None)
    if is_chunked or not {*kinds} <= {"full_attention", "sliding_attention"}:
        raise TypeError("its attention is neither full nor sliding")
    windows = [getattr(layer, "sliding_window", None) for layer in layers]
    pairs = {*zip(kinds, windows, strict=False)}
    if len(dict(pairs)) != len(pairs):
        raise TypeError("layers of one type have different windows")
    return dict(pairs)


def _try_a_tree(model: Any, config: Any, ids: torch.Tensor, wanted: torch.Tensor) -> Abilities:
    names = inspect.signature(model.forward).parameters
    calling = Calling("cache" if "cache" in names else "past_key_values", _windows(model, config))
    text = ids[0].tolist()
    cache, tree, path = TreeCache(model, calling), Tree([text[5]]), [0]
    for token in text[6:]:
        tree.add(token // 2, path[-1], 1.0)  # A sibling, which the path must not see.
        tree.add(token, path[-1], 1.0)
        path.append(len(tree) - 1)
    tree.add(text[6] // 3, 0, 1.0)  # This shows up a hook that takes the last place for the end.
    cache.read(text[:3])
    cache.join([], _MASKED_COLUMNS)
    found = cache.run([text[3:5]], [tree])[0, path].float()
    cache.keep({0: path})
    reference = wanted[0, 5:].float()
    error = ((found - reference).std() / reference.std()).item()
    if not error < (1e-3 if model.dtype.itemsize > 2 else 0.1):
        raise ValueError(f"a tree changes its logits by {error:.1%}")
    return Abilities(calling, model.device.type == "cpu" and _has_plain_head(model, ids, wanted))


def _has_plain_head(model: Any, ids: torch.Tensor, logits: torch.Tensor) -> bool:
    """Whether the logits are one linear map of the body's output, neither scaled nor capped."""
    head = model.get_output_embeddings()
    if type(head) is not torch.nn.Linear:
        return False
    try:
        hidden = model.base_model(input_ids=ids, use_cache=False).last_hidden_state
        return torch.equal(head(hidden).float(), logits.float())
    except (AttributeError, RuntimeError):  # Something else lies between them.
        return False
