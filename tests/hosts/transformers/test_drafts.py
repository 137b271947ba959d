"""Drafts save passes, and have no say in the text."""

import math
import os
from collections import Counter

import draft_cases
import pytest
import torch
import transformers
from draft_cases import GRAMMARS, OLD, SMALL, TAKE_NONE, TAKE_TREES, cases, reference, tiny

from cfgdecode import Grammar, generate, stream
from cfgdecode.decoding.drafts import PassCosts
from cfgdecode.hosts.transformers import models
from cfgdecode.hosts.transformers.abilities import abilities_for

pytestmark = pytest.mark.filterwarnings("ignore:.*with its text unfinished")

CASES = int(os.environ.get("CFGDECODE_DRAFT_CASES", 12))
PERSON, ABOUT_ANN = GRAMMARS[0], "Ann Lee, 34, lives in Leeds and is glad. Give that as JSON."


@pytest.fixture(autouse=True)
def steady_costs(monkeypatch):
    """Trees would otherwise follow the load of the machine."""
    monkeypatch.setattr(PassCosts, "record", lambda *_: None)


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_a_real_model_writes_the_same_text_in_fewer_passes(name):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    passes = Counter()
    for prompt, grammar, options in cases(CASES):
        drafted, plain = (
            generate(model, prompt, grammar, None, 32, drafts=drafts, **options)
            for drafts in (True, False)
        )
        assert drafted == plain
        passes.update(drafted=drafted.passes, plain=plain.passes)
    assert passes["drafted"] < 0.85 * passes["plain"]


@pytest.mark.parametrize("name", [*TAKE_TREES, *TAKE_NONE])
def test_every_architecture_gives_the_text_of_transformers_own_loop(name, tokenizer):
    model, saved = tiny(*(TAKE_TREES | TAKE_NONE)[name]), 0
    prompts = [tokenizer.encode(prompt) for prompt, _, _ in cases(CASES)]
    grammars = [grammar for _, grammar, _ in cases(CASES)]
    wanted = [
        reference(model, *pair, tokenizer, 24) for pair in zip(prompts, grammars, strict=True)
    ]
    for prompt, grammar, tokens in zip(prompts, grammars, wanted, strict=True):
        output = generate(model, prompt, grammar, tokenizer, 24, "truncate")
        assert output.token_ids == tokens
        saved += len(tokens) - output.passes
    assert saved > 20 if name in TAKE_TREES else saved == 0
    if name in TAKE_TREES:
        for options in ({"batch_size": 3}, {"drafts": False}):
            outputs = generate(model, prompts, grammars, tokenizer, 24, "truncate", **options)
            assert [output.token_ids for output in outputs] == wanted


def test_samples_follow_the_models_distribution(make_random_model, tokenizer):
    """The prompt makes one text the favourite of the drafter, but not of the model."""
    model, texts, count = make_random_model(), ["11", "12", "21", "22"], 400
    model.lm_head.weight.data *= 0.2
    prompt, digits = tokenizer.encode('Say "12" and "12"'), tokenizer.encode("12")
    chances = {}
    for text in texts:
        ids = tokenizer.encode(text)
        steps = model(torch.tensor([prompt + ids])).logits[0, -3:-1, digits].softmax(-1).tolist()
        chances[text] = math.prod(p[digits.index(t)] for p, t in zip(steps, ids, strict=True))
    arguments = model, prompt, Grammar.from_choices(texts), tokenizer
    torch.manual_seed(0)
    outputs = [generate(*arguments, do_sample=True) for _ in range(count)]
    seen = Counter(output.text for output in outputs)
    assert sum(output.passes == 1 for output in outputs) > count / 10  # Drafts were taken.
    chi_square = sum((seen[text] - count * p) ** 2 / (count * p) for text, p in chances.items())
    assert chi_square < 16.3  # With 3 degrees of freedom, chance exceeds this once in 1,000.


@pytest.mark.parametrize(
    "options",
    [{"temperature": 0.7}, {"top_p": 0.9, "repetition_penalty": 1.2}, {"top_k": 5, "min_p": 0.1}],
    ids=str,
)
def test_a_seed_gives_one_text_with_drafts_and_without(random_model, tokenizer, options):
    for seed, (prompt, grammar, _) in enumerate(cases(12)):
        ids = tokenizer.encode(prompt)
        torch.manual_seed(seed)
        wanted = reference(random_model, ids, grammar, tokenizer, 20, do_sample=True, **options)
        arguments = random_model, ids, grammar, tokenizer, 20, "truncate"
        for drafts in (True, False):
            assert generate(*arguments, seed=seed, drafts=drafts, **options).token_ids == wanted


def test_in_16_bits_a_seeded_call_does_not_depend_on_earlier_ones(make_random_model, tokenizer):
    model, shown = make_random_model().bfloat16(), []
    model.model.embed_tokens.register_forward_hook(lambda _, ids, __: shown.append(ids[0].tolist()))
    runs = []
    for _ in range(2):
        generate(model, ABOUT_ANN, PERSON, tokenizer, 60, "close")
        shown.clear()
        generate(model, ABOUT_ANN, PERSON, tokenizer, 60, "close", temperature=1, seed=3)
        runs.append(list(shown))
    assert runs[0] == runs[1]


def test_a_callers_code_sees_each_real_step_once_with_all_its_scores(model):
    def run(drafts):
        scored, checked = [], []

        def processor(input_ids, scores):
            scored.append((input_ids.tolist(), scores.clone()))
            return scores

        def criterion(input_ids, scores):
            checked.append(input_ids.tolist())
            return torch.tensor([len(checked) == 13])

        options = {"logits_processor": [processor], "stopping_criteria": [criterion]}
        output = generate(model, ABOUT_ANN, PERSON, None, 50, "truncate", drafts=drafts, **options)
        return output, *zip(*scored, strict=True), checked

    (drafted, ids, scores, checked), (plain, *wanted) = run(True), run(False)
    assert drafted == plain
    assert drafted.passes < plain.passes == len(plain.token_ids) == 13
    assert [ids, checked] == wanted[::2]
    torch.testing.assert_close(torch.cat(scores), torch.cat(wanted[1]), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"drafts": False},
        {"num_beams": 2},
        {"prompt_lookup_num_tokens": 4},
        {"use_cache": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("hooked", ["", "model.embed_tokens"])
def test_passes_are_the_calls_of_the_model(make_random_model, tokenizer, options, hooked):
    model, calls = make_random_model(), []
    arguments = model, "one, two, one, two", Grammar.literal("one, two, " * 3), tokenizer
    model.get_submodule(hooked).register_forward_hook(lambda *_: calls.append(None))
    generate(*arguments)  # The first call also tries whether the model takes trees.
    calls.clear()
    assert generate(*arguments, **options).passes == len(calls)


def test_a_passing_failure_does_not_turn_drafts_off(make_random_model, tokenizer):
    model, text = make_random_model(), "one, two, " * 5
    arguments = model, text, Grammar.literal(text), tokenizer
    with model.register_forward_hook(lambda *_: 1 / 0), pytest.raises(ZeroDivisionError):
        generate(*arguments)
    output = generate(*arguments)
    assert output.passes < len(output.token_ids)


def test_a_stream_drafts(model):
    pieces = stream(model, ABOUT_ANN, PERSON)
    assert "".join(pieces) == generate(model, ABOUT_ANN, PERSON, drafts=False).text
    assert pieces.output.passes < len(pieces.output.token_ids) / 2


def test_a_long_prompt_is_read_without_a_mask(tokenizer):
    model = tiny(*TAKE_TREES["some sliding"])
    prompts = [
        list(range(100, 1300)),
        [*range(100, 200), *range(3000, 4200)],
        list(range(100, 1150)),
    ]
    wanted = [reference(model, prompt, PERSON, tokenizer, 20) for prompt in prompts]
    outputs = generate(model, prompts, PERSON, tokenizer, 20, "truncate")
    assert [output.token_ids for output in outputs] == wanted


def test_a_window_that_the_model_only_half_honours(tokenizer):
    """Llama's cache slides if its config has a window, but it reads a prompt without one."""
    model, prompt = tiny("llama", SMALL | {"sliding_window": 40}), tokenizer.encode("one, two, ")
    grammar = Grammar.from_regex("(one, two, ){3}[a-z ]*")
    for budget, has_drafts in ((20, True), (60, False)):
        output = generate(model, prompt, grammar, tokenizer, budget)
        assert output.token_ids == reference(model, prompt, grammar, tokenizer, budget)
        assert (output.passes < len(output.token_ids)) == has_drafts


@pytest.mark.parametrize(("budget", "has_drafts"), [(4000, True), (4200, False)])
def test_a_long_text_gets_a_cache_that_slides(tokenizer, budget, has_drafts):
    model, text = tiny(*TAKE_TREES["all sliding"]), "one, two, " * 5
    output = generate(model, text, Grammar.literal(text), tokenizer, budget)
    assert (output.passes < len(output.token_ids)) == has_drafts


def test_modules_are_searched_for_hooks_only_after_a_new_one(make_random_model, monkeypatch):
    model, searches = make_random_model(), []
    assert abilities_for(model, 1)
    with model.model.norm.register_forward_hook(lambda _, __, output: output.flip(1)):
        assert not abilities_for(model, 1)
    assert abilities_for(model, 1)
    monkeypatch.setattr(model, "modules", lambda: searches.append(None) or [])
    assert abilities_for(model, 1)
    assert not searches


def test_drafts_stop_at_the_end_of_a_table_of_positions(tokenizer):
    model = tiny("gpt2", OLD | {"n_positions": 12})
    endless = Grammar.literal(draft_cases.TOWNS[0] * 50)
    assert len(generate(model, [5, 6], endless, tokenizer, on_limit="truncate").token_ids) == 10


@pytest.mark.parametrize(
    ("saved", "is_native", "loaded"),
    [("bfloat16", True, "bfloat16"), ("bfloat16", False, "float32"), ("float32", True, "float32")],
)
def test_the_precision_of_a_model_given_by_name(tmp_path, monkeypatch, saved, is_native, loaded):
    tiny("llama", SMALL).to(getattr(torch, saved)).save_pretrained(tmp_path)
    capabilities = {"avx512_bf16": is_native}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    for device in (torch.cuda, torch.backends.mps):
        monkeypatch.setattr(device, "is_available", lambda: False)
    assert models.load_model.__wrapped__(str(tmp_path)).dtype == getattr(torch, loaded)
