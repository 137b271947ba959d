"""Small imitations of the hosts' modules, so that the adapters run where no host is installed.

Each has only what its adapter imports, and behaves as the host does wherever that matters to it.
"""

import abc
import ctypes
import dataclasses
import enum
import json
import logging
import pkgutil
import sys
import tomllib
import traceback
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch

import cfgdecode.hosts


@contextmanager
def installed(host, modules):
    """Makes `modules` importable in place of `host`, and has its adapter imported afresh."""
    adapter = f"cfgdecode.hosts.{host}"
    with pytest.MonkeyPatch.context() as patch:
        made = {}
        for name, members in modules.items():
            parts = name.split(".")
            for depth, part in enumerate(parts, start=1):
                path = ".".join(parts[:depth])
                if path not in made:
                    made[path] = ModuleType(path)
                    patch.setitem(sys.modules, path, made[path])
                    if depth > 1:
                        setattr(made[".".join(parts[: depth - 1])], part, made[path])
            vars(made[name]).update(members)
        for name in [name for name in sys.modules if name.startswith(adapter)]:
            patch.delitem(sys.modules, name)
        patch.delattr(cfgdecode.hosts, host, raising=False)
        try:
            yield made[host]
        finally:
            for name in [name for name in sys.modules if name.startswith(adapter)]:
                del sys.modules[name]
            vars(cfgdecode.hosts).pop(host, None)


def load_plugin(group):
    """Calls the entry point that the project declares in `group`, as a host does."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    pkgutil.resolve_name(project["project"]["entry-points"][group]["cfgdecode"])()


def allowed_in(words):
    """The ids whose bits are set in a row of a mask."""
    return [
        32 * i + bit
        for i, word in enumerate(words.tolist())
        if word
        for bit in range(32)
        if word >> bit & 1
    ]


def _abstract(*names):
    return {name: abc.abstractmethod(lambda self: None) for name in names}


def vllm(version="0.36.0"):
    kinds = enum.Enum("Kind", "JSON JSON_OBJECT REGEX GRAMMAR CHOICE STRUCTURAL_TAG")

    class VLLMValidationError(ValueError):
        pass

    class XgrammarBackend:
        def __init__(self, vllm_config, tokenizer, vocab_size):
            pass

    def validate_xgrammar_grammar(params):
        raise VLLMValidationError("XGrammar cannot read this")

    class SamplingParams:
        def __init__(self, **constraint):
            options = {
                "whitespace_pattern": None,
                "disable_additional_properties": False,
                "disable_any_whitespace": False,
            }
            self.structured_outputs = (
                SimpleNamespace(**options | constraint) if constraint else None
            )

        def _validate_structured_outputs(self, model_config, config, tokenizer):
            check = sys.modules["vllm.v1.structured_output.backend_xgrammar"]
            self.structured_outputs._backend = config.backend
            check.validate_xgrammar_grammar(self)

    def get_structured_output_key(options):
        kind = next(kind for kind in kinds if hasattr(options, kind.name.lower()))
        value = "" if kind is kinds.JSON_OBJECT else getattr(options, kind.name.lower())
        return kind, value if isinstance(value, str) else json.dumps(value)

    allocates = ["allocate_token_bitmask"] if version < "0.36" else []
    backend = dataclasses.make_dataclass(
        "StructuredOutputBackend",
        ["vllm_config", "tokenizer", "vocab_size"],
        bases=(abc.ABC,),
        namespace=_abstract("compile_grammar", "destroy", *allocates),
    )
    methods = "accept_tokens validate_tokens rollback fill_bitmask is_terminated reset"
    grammar = abc.ABCMeta("StructuredOutputGrammar", (), _abstract(*methods.split()))
    return {
        "vllm": {"__version__": version},
        "vllm.exceptions": {"VLLMValidationError": VLLMValidationError},
        "vllm.logger": {"init_logger": logging.getLogger},
        "vllm.sampling_params": {"SamplingParams": SamplingParams},
        "vllm.v1.structured_output": {"XgrammarBackend": XgrammarBackend},
        "vllm.v1.structured_output.backend_xgrammar": {
            "XgrammarBackend": XgrammarBackend,
            "validate_xgrammar_grammar": validate_xgrammar_grammar,
            "has_xgrammar_unsupported_json_features": lambda schema: "multipleOf" in str(schema),
        },
        "vllm.v1.structured_output.backend_types": {
            "StructuredOutputBackend": backend,
            "StructuredOutputGrammar": grammar,
        },
        "vllm.v1.structured_output.request": {
            "get_structured_output_key": get_structured_output_key
        },
    }


def sglang():
    """SGLang 1.0.1. Its options are in `runtime_context.serving`."""
    factories, choices = {}, []
    serving = SimpleNamespace(
        constrained_json_whitespace_pattern=None,
        constrained_json_disable_any_whitespace=False,
        constrained_json_max_whitespace_cnt=None,
        reasoning_parser=None,
        enable_strict_thinking=False,
    )

    @dataclasses.dataclass
    class GrammarStats:
        dispatch_type: str
        is_cache_hit: bool = False
        tree_traversal_time: list = dataclasses.field(default_factory=list)

    class BaseGrammarObject:
        def __init__(self):
            self.grammar_stats = self.current_token = None

        def copy(self):
            return self

    class BaseGrammarBackend:
        def __init__(self):
            self.cache = {}

    def reasoning_parser(name, stream_reasoning, tokenizer):
        ends = tokenizer.encode("</think>") if name == "qwen3" else []
        return SimpleNamespace(detector=SimpleNamespace(get_think_end_token_ids=lambda _: ends))

    wrapper_fields = ["grammar_backend", "parser", "tokenizer", "enable_strict_thinking"]
    return {
        "sglang.srt.constrained.base_grammar_backend": {
            "BaseGrammarBackend": BaseGrammarBackend,
            "BaseGrammarObject": BaseGrammarObject,
            "GrammarStats": GrammarStats,
            "InvalidGrammarObject": dataclasses.make_dataclass("Invalid", ["error_message"]),
            "register_grammar_backend": factories.__setitem__,
            "factories": factories,
        },
        "sglang.srt.constrained.reasoner_grammar_backend": {
            "ReasonerGrammarBackend": dataclasses.make_dataclass("Reasoner", wrapper_fields)
        },
        "sglang.srt.constrained.torch_ops.token_filter_torch_ops": {"set_token_filter_torch": None},
        "sglang.srt.parser.reasoning_parser": {"ReasoningParser": reasoning_parser},
        "sglang.srt.runtime_context": {"get_serving": lambda: serving, "serving": serving},
        "sglang.srt.utils": {"is_pin_memory_available": lambda: False},
        "sglang.srt.server_args": {
            "add_grammar_backend_choices": choices.extend,
            "choices": choices,
        },
    }


def llama_cpp(model, tokenizer):
    """llama-cpp-python 0.3, over a transformers model with a byte-level tokenizer."""
    from transformers import DynamicCache
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
    names = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    pieces = [bytes(byte_of[character] for character in name) for name in names]
    special, ends = set(tokenizer.added_tokens_decoder), {0, tokenizer.eos_token_id}
    unknown, unused, normal, control, user_defined = (1 << bit for bit in range(5))

    def token_to_piece(vocab, token, buffer, size, lstrip, special):
        piece = pieces[token]
        if len(piece) > size:
            return -len(piece)
        ctypes.memmove(buffer, piece, len(piece))
        return len(piece)

    def batch_init(size, embedding_size, sequences):
        fields = {name: [0] * size for name in ("token", "pos", "n_seq_id", "logits")}
        return SimpleNamespace(n_tokens=0, seq_id=[[0] for _ in range(size)], **fields)

    def decode(llama, batch):
        assert batch.pos[: batch.n_tokens] == [llama.n_tokens + i for i in range(batch.n_tokens)]
        llama.decode(batch.token[: batch.n_tokens])
        return 0

    def remove(llama, sequence, start, end):
        llama.cache.crop(start - llama.cache.get_seq_length())
        return True

    class LogitsProcessorList(list):
        def __call__(self, input_ids, scores):
            for processor in self:
                scores = processor(input_ids, scores)
            return scores

    class Llama:
        model = draft_model = None
        n_batch, _logits_all = 512, False

        def __init__(self, n_ctx):
            self.n_ctx, self.n_vocab = lambda: n_ctx, lambda: len(pieces)
            self.token_bos = lambda: tokenizer.bos_token_id
            self.token_eos = lambda: tokenizer.eos_token_id
            self.metadata = {"tokenizer.chat_template": tokenizer.chat_template}
            self.ctx, self.input_ids = self, np.zeros(n_ctx, np.intc)
            self.set_seed(0)

        def set_seed(self, seed):
            self._random = np.random.default_rng(seed)

        def tokenize(self, text, add_bos=True, special=False):
            return tokenizer.encode(text.decode(), add_special_tokens=add_bos)

        def detokenize(self, tokens):
            return b"".join(pieces[token] for token in tokens if token not in special)

        def reset(self):
            self.n_tokens, self.cache = 0, DynamicCache()

        def eval(self, tokens):
            self.decode(tokens)
            self.input_ids[self.n_tokens : self.n_tokens + len(tokens)] = tokens
            self.n_tokens += len(tokens)

        def decode(self, tokens):
            assert self.cache.get_seq_length() == self.n_tokens
            with torch.no_grad():
                result = model(torch.tensor([tokens], device=model.device), cache=self.cache)
            self._logits = result.logits[0].float().cpu()

        def sample(self, idx=None):
            temp, top_k, processors = self._sampler
            # The host shows one field of an array of these, so scores are 12 bytes apart.
            scores = np.zeros(len(pieces), [("id", "i4"), ("logit", "f4"), ("p", "f4")])["logit"]
            scores[:] = self._logits[-1 if idx is None else idx - self.n_tokens]
            try:
                for processor in processors or ():
                    scores[:] = processor(self.input_ids[: self.n_tokens], scores)
            except BaseException:  # It happens in a callback from C.
                traceback.print_exc()
            best = np.argsort(-scores)[:top_k]
            return int(best[np.argmax(scores[best] + temp * self._random.gumbel(size=top_k))])

        def generate(self, tokens, temp=0.8, top_k=40, logits_processor=None):
            self._sampler = temp, top_k, logits_processor
            self.reset()
            while True:
                self.eval(tokens)
                tokens = [self.sample()]
                yield tokens[0]

        def __call__(self, prompt, logits_processor=None, logit_bias=None, max_tokens=16):
            if logit_bias is not None:  # The host's bug: `extend` returns None.
                logits_processor = logits_processor.extend([lambda _, scores: scores])
            written = []
            tokens = self.generate(self.tokenize(prompt.encode()), 0.8, 40, logits_processor)
            for token in islice(tokens, max_tokens):
                if token in ends:
                    break
                written.append(token)
            return {"choices": [{"text": self.detokenize(written).decode(errors="ignore")}]}

        def create_chat_completion(self, messages, logits_processor, stream):
            chat = tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=False
            )
            text = self(chat, logits_processor)["choices"][0]["text"]
            yield {"choices": [{"delta": {"content": text}}]}

    members = {
        "LLAMA_TOKEN_ATTR_UNKNOWN": unknown,
        "LLAMA_TOKEN_ATTR_UNUSED": unused,
        "LLAMA_TOKEN_ATTR_CONTROL": control,
        "LLAMA_TOKEN_ATTR_USER_DEFINED": user_defined,
        "Llama": Llama,
        "LogitsProcessorList": LogitsProcessorList,
        "llama_batch_free": lambda _: None,
        "llama_batch_init": batch_init,
        "llama_decode": decode,
        "llama_get_memory": lambda context: context,
        "llama_memory_seq_rm": remove,
        "llama_synchronize": lambda _: None,
        "llama_model_get_vocab": lambda _: None,
        "llama_token_to_piece": token_to_piece,
        "llama_vocab_get_attr": lambda _, token: control if token in special else normal,
        "llama_vocab_is_eog": lambda _, token: token in ends,
    }
    return {"llama_cpp": members}
