"""Varied prompts with grammars, and the reference that drafts must not differ from."""

import itertools
import random

import torch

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
