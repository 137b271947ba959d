"""Varied prompts with grammars, and the reference that drafts must not differ from."""

import itertools
import random

import torch
import transformers

import cfgdecode
from cfgdecode import Grammar

NAMES = ["Ann Lee", "Zoë Müller", "Ravi", "Chen Wei", "O'Hara", "Sam Okafor"]
TOWNS = ["Leeds", "São Paulo", "Osaka", "New Haven", "Graz"]
TEXT, COUNT = {"type": "string"}, {"type": "integer"}
PERSON = {"name": TEXT, "town": TEXT, "age": COUNT, "mood": {"enum": ["glad", "gloomy"]}}
WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"town": TEXT}}}
THOUGHT = Grammar.from_regex(r"<think>[^<]{1,30}</think>")
GRAMMARS = [
    {"type": "object", "properties": PERSON, "required": [*PERSON], "additionalProperties": False},
    {"type": "object", "properties": PERSON, "required": ["age"]},
    {"type": "array", "items": TEXT, "minItems": 2},
    Grammar.builtin("json"),
    Grammar.builtin("pascal"),
    Grammar.builtin("sql"),
    Grammar.builtin("arithmetic"),
    Grammar.from_regex(r"[^\n]+"),
    Grammar.from_regex(r"Age: [0-9]{2}; born [0-9]{4}-[0-9]{2} in [A-Z][a-zã ]+\."),
    Grammar.from_choices([f"{name} is from {town}" for name in NAMES for town in TOWNS]),
    Grammar.from_tools([WEATHER]),
    THOUGHT + Grammar.from_json_schema({"type": "object", "required": ["town"]}),
]
OPTIONS = [{}, {}, {"repetition_penalty": 1.3}, {"on_limit": "close"}, {"chat": False}]

SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "head_dim": 8}
SMALL |= {"num_attention_heads": 2, "num_key_value_heads": 1}
BOTH = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 5}
OLD = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
LOCAL = {"attention_types": [[["global", "local"], 1]], "window_size": 20}
STRETCHED = {"rope_type": "longrope", "rope_theta": 100.0, "original_max_position_embeddings": 24}
STRETCHED |= {"short_factor": [1.0] * 4, "long_factor": [8.0] * 4}

TAKE_TREES = {
    "llama": ("llama", SMALL),
    "eager": ("llama", SMALL | {"attn_implementation": "eager"}),
    "all sliding": ("mistral", SMALL | {"sliding_window": 5}),
    "some sliding": ("qwen2", SMALL | BOTH | {"use_sliding_window": True}),
    "capped logits": ("gemma2", SMALL | BOTH | {"final_logit_softcapping": 2.0}),
    "scaled logits": ("granite", SMALL | {"logits_scaling": -2.0}),
    "gemma3": ("gemma3_text", SMALL | BOTH),
    "experts": ("mixtral", SMALL | {"num_local_experts": 4}),
    "table of positions": ("gpt2", OLD),
}
TAKE_NONE = {
    "alibi": ("bloom", OLD),
    "alibi beside position ids": ("falcon", OLD | {"alibi": True}),
    "window by columns": ("gpt_neo", OLD | LOCAL),
    "convolutions": ("lfm2", SMALL | {"layer_types": ["conv", "full_attention"]}),
    "recurrent": ("mamba", {"hidden_size": 16, "num_hidden_layers": 1}),
    "rope that stretches": ("llama", SMALL | {"rope_parameters": STRETCHED}),
}  # fmt: skip


def tiny(kind, settings):
    torch.manual_seed(0)
    ids = {"vocab_size": 49152, "eos_token_id": 2, "bos_token_id": 1, "pad_token_id": 2}
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.5, **ids, **settings)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def cases(count):
    """Prompts, grammars and options. Some prompts end in a space, which gets healed."""
    draw = random.Random(count)
    for _, grammar, options in zip(range(count), *map(itertools.cycle, (GRAMMARS, OPTIONS))):  # noqa: B905
        fact = f"{draw.choice(NAMES)}, {draw.randint(5, 99)}, lives in {draw.choice(TOWNS)}."
        request = draw.choice(["Give that as JSON:", "Say it again: ", "Who, and where?\n", "So "])
        yield f"{fact} {request}", grammar, {"on_limit": "truncate", **options}


def reference(model, prompt_ids, grammar, tokenizer, max_new_tokens, **options):
    """The tokens from transformers' own loop, with one pass for each."""
    ids = torch.tensor([prompt_ids])
    processor = cfgdecode.LogitsProcessor(grammar, tokenizer)
    options |= {"attention_mask": torch.ones_like(ids), "logits_processor": [processor]}
    ends = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.eos_token_id}
    row = model.generate(ids, max_new_tokens=max_new_tokens, **ends, **options)[0]
    return row[len(prompt_ids) :].tolist()
