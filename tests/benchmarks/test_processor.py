"""A logits processor's whole cost a token, beside XGrammar's, on scores that need no model.

A round is one token of a known JSON text, so compare the means. Each pass over the text has a new
processor, and each token fresh scores, as in `generate`; the first pass is not counted.
"""

import json

import pytest
import torch
import transformers

import cfgdecode

PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer"},
        "role": {"enum": ["engineer", "manager", "designer"]},
        "skills": {"type": "array", "items": {"type": "string"}},
        "remote": {"type": "boolean"},
    },
    "required": ["name", "age", "role", "skills", "remote"],
    "additionalProperties": False,
}
TEXT = json.dumps(
    {
        "name": "Margaret Hamilton",
        "age": 33,
        "role": "engineer",
        "skills": ["flight software", "error recovery", "priority scheduling"],
        "remote": False,
    }
)
PROMPT_TOKENS = 200
PASSES = 10


def cfgdecode_processors(tokenizer):
    return lambda: cfgdecode.LogitsProcessor(PERSON, tokenizer)


def xgrammar_processors(tokenizer):
    xgrammar = pytest.importorskip("xgrammar")
    from xgrammar.contrib.hf import LogitsProcessor

    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer))
    compiled = compiler.compile_json_schema(json.dumps(PERSON))
    return lambda: LogitsProcessor(compiled)


@pytest.fixture(scope="module", params=["smollm", "llama3"])
def named_tokenizer(request, load_tokenizer):
    tokenizer = load_tokenizer(request.param)
    if request.param == "llama3":  # XGrammar reads only transformers' tokenizers.
        from llama_models.llama3 import tokenizer as meta
        from transformers.convert_slow_tokenizer import TikTokenConverter

        file = meta.__file__.replace("tokenizer.py", "tokenizer.model")
        backend = TikTokenConverter(file).converted()
        backend.add_special_tokens(
            sorted(tokenizer.special_tokens_set, key=tokenizer.encode_single_token)
        )
        tokenizer = transformers.TokenizersBackend(tokenizer_object=backend, eos_token="<|eot_id|>")
    return request.param, tokenizer


@pytest.mark.parametrize(
    "engine", [cfgdecode_processors, xgrammar_processors], ids=["cfgdecode", "xgrammar"]
)
@pytest.mark.parametrize("batch", [1, 32])
def test_processor(benchmark, named_tokenizer, batch, engine):
    name, tokenizer = named_tokenizer
    new_processor = engine(tokenizer)
    text_ids = tokenizer.encode(TEXT, add_special_tokens=False)
    ids = torch.tensor([[100] * PROMPT_TOKENS + text_ids] * batch)
    inputs = [ids[:, :length].clone() for length in range(PROMPT_TOKENS, ids.shape[1] + 1)]
    logits = torch.randn(batch, len(tokenizer), generator=torch.Generator().manual_seed(0))

    def step(processor, input_ids, scores):
        return processor(input_ids, scores)

    def all_steps():
        while True:
            processor = new_processor()
            for input_ids in inputs:
                yield (processor, input_ids, logits.clone()), {}

    steps = all_steps()
    benchmark.group = f"processor: {name}, batch {batch}"
    masked = benchmark.pedantic(
        step, setup=lambda: next(steps), warmup_rounds=len(inputs), rounds=PASSES * len(inputs)
    )
    assert masked[0].argmax() == tokenizer.eos_token_id
