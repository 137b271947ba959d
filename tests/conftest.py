"""Real models and tokenizers, loaded on first use and shared by the whole run."""

import functools
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
FLAN_T5 = "google/flan-t5-small"

if "PYTEST_XDIST_WORKER" in os.environ:  # The workers share the cores. torch reads this on import.
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_xdist_auto_num_workers(config):
    """Only the whole suite is split by default: benchmarks would be turned off in workers."""
    return 0 if config.option.file_or_dir else None


def _package_file(package, *parts):
    return Path(find_spec(package).submodule_search_locations[0], *parts)


@pytest.fixture(scope="session")
def load_tokenizer(tmp_path_factory):
    """A function from a short name to a real tokenizer."""
    import transformers

    by_name = transformers.AutoTokenizer.from_pretrained

    def mistral_file(name):
        return str(_package_file("mistral_common", "data", name))

    def llama3():
        from llama_models.llama3.tokenizer import Tokenizer

        return Tokenizer(_package_file("llama_models", "llama3", "tokenizer.model")).model

    def mistral_converted():
        folder = tmp_path_factory.mktemp("mistral")
        shutil.copy(mistral_file("tokenizer.model.v1"), folder / "tokenizer.model")
        return transformers.LlamaTokenizer.from_pretrained(folder)

    def mistral_sentencepiece():
        import sentencepiece

        return sentencepiece.SentencePieceProcessor(model_file=mistral_file("tokenizer.model.v1"))

    loaders = {
        "gpt2": lambda: by_name("openai-community/gpt2"),
        "smollm": lambda: by_name(SMOLLM),
        "flan-t5": lambda: by_name(FLAN_T5),
        "byt5": transformers.ByT5Tokenizer,
        "bare": lambda: load("gpt2").backend_tokenizer,
        "llama3": llama3,
        "mistral": mistral_converted,
        "sentencepiece": mistral_sentencepiece,
        "mistral-v3": lambda: transformers.MistralCommonBackend(
            mistral_file("mistral_instruct_tokenizer_240323.model.v3")
        ),
        "tekken": lambda: transformers.MistralCommonBackend(mistral_file("tekken_240911.json")),
    }
    load = functools.cache(lambda name: loaders[name]())
    return load


@pytest.fixture(scope="session")
def tokenizer(load_tokenizer):
    return load_tokenizer("smollm")


@pytest.fixture(scope="session")
def model():
    """In float32, where the shape of a pass does not change the text."""
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype="float32")


@pytest.fixture(scope="session")
def t5_model():
    import transformers

    return transformers.AutoModelForSeq2SeqLM.from_pretrained(FLAN_T5)


@pytest.fixture(scope="session")
def make_random_model():
    """Makes tiny untrained models: quick, and with no wish at all to follow a grammar."""
    import torch
    import transformers

    def make(vocab_size=49152, eos_token_id=2):
        torch.manual_seed(0)
        config = transformers.LlamaConfig(
            vocab_size=vocab_size,
            hidden_size=8,
            intermediate_size=8,
            num_hidden_layers=1,
            num_attention_heads=1,
            initializer_range=0.5,
            eos_token_id=eos_token_id,
        )
        return transformers.LlamaForCausalLM(config).eval()

    return make


@pytest.fixture(scope="session")
def random_model(make_random_model):
    """An untrained model for the `tokenizer` fixture."""
    from cfgdecode.hosts.transformers.abilities import abilities_for

    model = make_random_model()
    abilities_for(model, 1)  # Its trial passes would reach the hooks of whichever test came first.
    return model
