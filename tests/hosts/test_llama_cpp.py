"""Each test runs on a stand-in for llama-cpp-python, and on the real one if that is installed.

The real one also needs CFGDECODE_TEST_GGUF to name SmolLM2 as a GGUF file.
"""

import asyncio
import os
import re
from importlib import import_module

import numpy as np
import pytest
import served
import torch
from draft_cases import GRAMMARS
from hosts import stand_ins

import cfgdecode
from cfgdecode import Grammar
from cfgdecode.decoding.drafts import PassCosts

YEAR = Grammar.from_regex("[0-9]{4}")


@pytest.fixture(scope="module", params=["stand-in", "real"])
def llama(request, tokenizer):
    if request.param == "real":
        llama_cpp = pytest.importorskip("llama_cpp")
        path = os.environ.get("CFGDECODE_TEST_GGUF") or pytest.skip("CFGDECODE_TEST_GGUF is unset")
        yield llama_cpp.Llama(path, n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False)
    else:
        modules = stand_ins.llama_cpp(request.getfixturevalue("model"), tokenizer)
        with stand_ins.installed("llama_cpp", modules) as llama_cpp:
            yield llama_cpp.Llama(n_ctx=256)


@pytest.fixture
def host(llama):
    return import_module("cfgdecode.hosts.llama_cpp")


def ban_digits(llama):
    digits = llama.tokenize(b"0123456789", add_bos=False)
    return lambda _, scores: np.where(np.isin(np.arange(len(scores)), digits), -np.inf, scores)


def test_the_vocabulary_is_that_of_the_original_tokenizer(host, llama, tokenizer):
    ours, original = host.vocabulary_of(llama), cfgdecode.Vocabulary.from_tokenizer(tokenizer)
    ids = range(original.size)
    assert list(map(ours.token_bytes, ids)) == list(map(original.token_bytes, ids))
    assert ours.special_tokens == original.special_tokens
    assert tokenizer.eos_token_id in ours.eos_token_ids


@pytest.mark.parametrize("temperature", [0, 1.5])
def test_generate_gives_valid_texts_and_values(host, llama, tokenizer, temperature):
    options = {"temperature": temperature, "seed": 1}
    output = host.generate(llama, served.QUESTION, served.ISO_EBNF, **options)
    assert re.fullmatch(served.ASSIGNMENT, output.text)
    prompt = tokenizer.apply_chat_template(served.QUESTION, add_generation_prompt=True)
    assert (output.finish_reason, output.prompt_tokens) == ("stop", len(prompt["input_ids"]))
    output = host.generate(llama, "Name a flag's colours.", served.Flag, **options)
    assert served.is_flag(output.text)
    assert isinstance(output.value, served.Flag)


def test_a_budget_is_kept(host, llama):
    sentence = Grammar.from_regex("[A-Za-z ]{3,}!")
    options = {"max_new_tokens": 3, "temperature": 0, "chat": False}
    with pytest.raises(cfgdecode.IncompleteOutput, match="budget of 3"):
        host.generate(llama, "Once upon", sentence, **options)
    output = host.generate(llama, "Once upon", sentence, on_limit="close", **options)
    assert (output.text[-1], output.finish_reason) == ("!", "closed")
    with pytest.raises(cfgdecode.LimitExceeded, match="n_ctx is 256"):
        host.generate(llama, "1" * 300, sentence)


def test_one_processor_serves_completions_and_chats_in_turn(host, llama):
    with host.LogitsProcessor(YEAR, llama) as processor:
        texts = [llama(p, logits_processor=processor)["choices"][0]["text"] for p in ("In", "In")]
        chunks = llama.create_chat_completion(
            served.QUESTION, logits_processor=processor, stream=True
        )
        texts.append("".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks))
    assert all(re.fullmatch("[0-9]{4}", text) for text in texts)


def test_a_failure_ends_the_text_and_is_raised(host, llama):
    with pytest.raises(cfgdecode.DeadEnd):
        host.generate(llama, "In", YEAR, logits_processor=[ban_digits(llama)])
    processor = host.LogitsProcessor(YEAR, llama)
    processor.insert(0, ban_digits(llama))
    with pytest.raises(cfgdecode.DeadEnd), processor:
        reply = llama("In", logits_processor=processor)
    assert reply["choices"][0]["text"] == ""


def test_options_that_would_drop_the_grammar_are_refused(host, llama, monkeypatch):
    processor = host.LogitsProcessor(YEAR, llama)
    with pytest.raises(ValueError, match="logit_bias"):
        llama("In", logits_processor=processor, logit_bias={5: 1})
    with pytest.raises(cfgdecode.Error, match="never called"), processor:
        wrapped = host.llama_cpp.LogitsProcessorList([processor])
        llama("In", logits_processor=wrapped, logit_bias={5: 1}, max_tokens=1)
    monkeypatch.setattr(llama, "draft_model", object())
    with pytest.raises(ValueError, match="draft_model"):
        host.generate(llama, "In", YEAR)


def test_a_raw_prompt_is_healed(host, llama):
    name = Grammar.from_regex(r"[A-Z][a-z]+\.")
    output = host.generate(llama, "The capital of France is ", name, chat=False, temperature=0)
    assert (output.text, llama.detokenize(output.token_ids[:1])) == ("Paris.", b" Paris")


@pytest.mark.parametrize("drafts", [True, False])
def test_logprobs_are_the_models_own(host, llama, drafts):
    shown, grammar = [], Grammar.literal(" two, three, tea")

    def watch(_, scores):
        shown.append(torch.tensor(scores.copy()).log_softmax(0))
        return scores

    options = {"chat": False, "drafts": drafts, "top_logprobs": 1, "logits_processor": [watch]}
    output = host.generate(llama, "one, two, three, one,", grammar, temperature=0, **options)
    wanted = [float(row[token]) for row, token in zip(shown, output.token_ids, strict=True)]
    assert output.logprobs == pytest.approx(wanted, abs=1e-3)
    assert [step.alternatives for step in output.steps] == [(s.token,) for s in output.steps]
    assert output.overruled[-1].token.bytes == b""


def test_rank_is_near_that_of_the_original_model(host, llama, model):
    arguments = "The biggest city in America is ", ["New", "New York", "New Orleans", "Chicago"]
    ranking = host.rank(llama, *arguments, chat=False)
    assert ranking == pytest.approx(cfgdecode.rank(model, *arguments, chat=False), abs=0.05)
    with pytest.raises(cfgdecode.LimitExceeded, match="n_ctx is 256"):
        host.rank(llama, "Hi", ["no", "1" * 300])


def test_streams_and_async_calls_take_turns_at_the_model(host, llama):
    arguments, options = (llama, "In", {"const": ["ab", 12]}), {"chat": False, "temperature": 0}

    async def run():
        endless, steps = Grammar.from_regex("[0-9]{200}"), []
        watch = {"logits_processor": [lambda _, scores: steps.append(None) or scores]}
        async with host.astream(llama, "1", endless, drafts=False, **watch, **options) as stream:
            await anext(stream)
        outputs = await asyncio.gather(*(host.agenerate(*arguments, **options) for _ in "ab"))
        assert len(steps) < 100
        return outputs

    stream = host.stream(*arguments, logprobs=True, **options)
    assert ["ab"] in [stream.partial for _ in stream]
    assert stream.steps == stream.output.steps
    assert asyncio.run(run()) == [stream.output] * 2


def test_ctrl_c_in_a_step_is_not_swallowed(host, llama, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(host.Masker, "mask", interrupt)
    with pytest.raises(KeyboardInterrupt), host.LogitsProcessor(YEAR, llama) as processor:
        reply = llama("In", logits_processor=processor)
    assert reply["choices"][0]["text"] == ""


@pytest.mark.parametrize("temperature", [0, 0.3])
@pytest.mark.parametrize("can_forget", [True, False])
def test_drafts_give_the_same_text(host, llama, monkeypatch, temperature, can_forget):
    remove = host.llama_cpp.llama_memory_seq_rm
    if not can_forget:  # As with a recurrent model, only everything can be removed.
        refuse = lambda *arguments: remove(*arguments) and arguments[2] == 0  # noqa: E731
        monkeypatch.setattr(host.llama_cpp, "llama_memory_seq_rm", refuse)
    monkeypatch.setattr(host.chains, "_recurrent", set())
    monkeypatch.setattr(host.chains, "_learned", {})
    monkeypatch.setattr(PassCosts, "record", lambda *_: None)
    arguments = llama, "Ann Lee, 34, lives in Leeds and is glad. Give that as JSON.", GRAMMARS[0]
    drafted, plain = (
        host.generate(*arguments, temperature=temperature, seed=1, drafts=drafts)
        for drafts in (True, False)
    )
    assert drafted == plain
    assert plain.passes == len(plain.token_ids)
    assert (drafted.passes < 0.6 * plain.passes) == can_forget
