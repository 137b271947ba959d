"""mlx-lm itself, with small untrained models: SmolLM2 is too slow on MLX's CPU backend."""

import re
from importlib import import_module

import numpy as np
import pytest
import served

import cfgdecode
from cfgdecode import Grammar
from cfgdecode.decoding.drafts import PassCosts

mx = pytest.importorskip("mlx.core")
mlx_lm = pytest.importorskip("mlx_lm")
host = import_module("cfgdecode.hosts.mlx")

CODE = "[0-9]{2}-[a-c]{3}!"
RECORD = r'\{"full_name": "[A-Z][a-z]", "age_in_years": [1-9], "home_town": "[A-Z][a-z]"\}'


def small_model(seed, **options):
    from mlx_lm.models.llama import Model, ModelArgs

    mx.random.seed(seed)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    options |= {"num_hidden_layers": 2, "vocab_size": 49216, "tie_word_embeddings": False}
    model = Model(ModelArgs(model_type="llama", rms_norm_eps=1e-5, **sizes, **options))
    # With faint embeddings, the scores depend on what attention reads from the cache.
    model.model.embed_tokens.weight *= 0.01
    return model


@pytest.fixture(scope="module")
def loaded(tokenizer):
    return small_model(0), mlx_lm.tokenizer_utils.TokenizerWrapper(tokenizer, eos_token_ids=[0])


@pytest.fixture
def processor(loaded):
    return host.LogitsProcessor(Grammar.from_regex(CODE), loaded[1])


def test_the_vocabulary_has_all_of_the_models_ends(loaded, tokenizer):
    assert host.vocabulary_of(loaded[1]).eos_token_ids == (0, tokenizer.eos_token_id)


@pytest.mark.parametrize("temperature", [0, 1.5])
def test_generate_gives_valid_texts_and_values(loaded, tokenizer, temperature):
    options = {"temperature": temperature, "seed": 1, "top_k": 50}
    output = host.generate(*loaded, served.QUESTION, served.ISO_EBNF, top_logprobs=2, **options)
    assert re.fullmatch(served.ASSIGNMENT, output.text)
    assert len(output.logprobs) == len(output.token_ids)
    prompt = tokenizer.apply_chat_template(served.QUESTION, add_generation_prompt=True)
    assert (output.finish_reason, output.prompt_tokens) == ("stop", len(prompt["input_ids"]))
    output = host.generate(*loaded, "Name colours.", served.Flag, 16, "close", **options)
    assert served.is_flag(output.text)
    assert isinstance(output.value, served.Flag)


def test_a_budget_is_kept(loaded):
    sentence = Grammar.from_regex("[a-z ]{99,}!|[a-z ]{3,}\\.")
    with pytest.raises(cfgdecode.IncompleteOutput, match="budget of 3"):
        host.generate(*loaded, "Once upon", sentence, 3, chat=False)
    output = host.generate(*loaded, "Once upon", sentence, 3, "close", chat=False)
    assert (output.text[-1], output.finish_reason) == (".", "closed")


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("has_window", [False, True])
def test_drafts_give_the_same_text(loaded, monkeypatch, temperature, has_window):
    monkeypatch.setattr(PassCosts, "record", lambda *_: None)
    window = {"layer_types": ["full_attention", "sliding_attention"], "sliding_window": 8}
    model = small_model(0, **window) if has_window else loaded[0]
    arguments = model, loaded[1], "Ann", Grammar.from_regex(RECORD)
    drafted, plain = (
        host.generate(*arguments, temperature=temperature, seed=1, drafts=drafts, logprobs=True)
        for drafts in (True, False)
    )
    assert drafted.token_ids == plain.token_ids
    assert drafted.logprobs == pytest.approx(plain.logprobs, abs=1e-4)
    assert plain.passes == len(plain.token_ids)
    assert (drafted.passes < plain.passes) != has_window


def test_generate_writes_what_mlx_lms_own_loop_does(loaded, processor, monkeypatch):
    monkeypatch.setattr(host, "_PREFILL_TOKENS", 2)
    prompt, penalties = [5, 600, 70, 8000, 90, 100], mlx_lm.sample_utils.make_logits_processors
    ours = host.generate(
        *loaded, prompt, Grammar.from_regex(CODE), logits_processors=penalties(None, 9.0)
    )
    theirs = mlx_lm.generate(*loaded, prompt, logits_processors=[*penalties(None, 9.0), processor])
    assert ours.text == theirs


@pytest.mark.parametrize("temperature", [0, 1.5])
def test_a_stream_gives_the_text_of_generate(loaded, temperature):
    arguments = small_model(2), loaded[1], "Ann", Grammar.from_regex(RECORD)
    stream = host.stream(*arguments, temperature=temperature, seed=1, logprobs=True)
    pieces = list(stream)
    assert len(stream.steps) == len(stream.output.token_ids) >= len(pieces) > 9
    assert "".join(pieces) == host.generate(*arguments, temperature=temperature, seed=1).text


def test_closing_a_stream_stops_the_model(loaded):
    steps = []

    def count(_, logits):
        steps.append(None)
        return logits

    endless = Grammar.from_regex("[0-9]{2000}")
    with host.stream(*loaded, "Pi is", endless, 2001, logits_processors=[count]) as stream:
        next(stream)
    assert len(steps) < 1000


@pytest.mark.parametrize("has_window", [False, True])
def test_rank_gives_the_chances_of_whole_passes(loaded, tokenizer, has_window):
    window = {"layer_types": ["full_attention", "sliding_attention"], "sliding_window": 4}
    model = small_model(0, **window) if has_window else loaded[0]
    prompt, choices = "The best city of all is", [" New York", " New Delhi", " Los Angeles"]

    def chance(choice):
        ids = tokenizer.encode(prompt + choice)
        chances = np.array(mx.softmax(model(mx.array([ids]))[0], axis=1), dtype=float)
        return chances[range(len(ids) - 1), ids[1:]].prod()

    expected = np.array(list(map(chance, choices)))
    ranking = host.rank(model, loaded[1], prompt, choices, chat=False)
    assert [ranking[c] for c in choices] == pytest.approx(expected / expected.sum(), rel=1e-3)


def test_one_processor_serves_calls_in_turn(loaded, processor):
    prompts = ["In", "In the", "In the", "In the end", "At"]  # Some extend others by a token.
    texts = [mlx_lm.generate(*loaded, p, logits_processors=[processor]) for p in prompts]
    assert all(re.fullmatch(CODE, text) for text in texts)


def test_one_processor_serves_the_rows_of_a_batch(loaded, processor):
    prompts = [[5, 600], [5, 600], [70, 8000, 90]]
    options = {"logits_processors": [processor], "sampler": mlx_lm.sample_utils.make_sampler(1.0)}
    texts = mlx_lm.batch_generate(*loaded, prompts, max_tokens=20, **options).texts
    assert [bool(re.fullmatch(CODE, text)) for text in texts] == [True] * 3


@pytest.mark.parametrize("seed", [0, 1])  # The model itself, whose drafts hold, and another.
def test_a_draft_model_changes_no_text(loaded, processor, seed):
    plain = mlx_lm.generate(*loaded, "In the", logits_processors=[processor])
    options = {"draft_model": small_model(seed), "logits_processors": [processor]}
    assert [mlx_lm.generate(*loaded, "In the", **options) for _ in range(2)] == [plain] * 2


def test_bfloat16_scores_keep_their_type(processor, tokenizer):
    masked = processor(mx.array([5, 6]), mx.zeros((1, 49216), mx.bfloat16))
    assert masked.dtype == mx.bfloat16
    allowed = np.flatnonzero(np.isfinite(np.array(masked.astype(mx.float32))))
    assert sorted(tokenizer.decode(allowed.tolist())) == list("0123456789")


def test_a_processor_that_overrules_the_grammar_is_an_error(loaded, processor):
    def force(_, logits):
        return mx.where(mx.arange(logits.shape[1]) == 600, 0, -mx.inf)[None]

    with pytest.raises(cfgdecode.DeadEnd, match="forbids"):
        mlx_lm.generate(*loaded, "In the", logits_processors=[processor, force])
    with pytest.raises(cfgdecode.DeadEnd, match="no score left"):
        host.generate(*loaded, "In the", Grammar.from_regex(CODE), logits_processors=[force])


@pytest.mark.parametrize(
    ("prompt", "options", "error", "message"),
    [
        (["a", "b"], {}, ValueError, "one prompt"),
        ([10**6], {}, cfgdecode.VocabularyError, "outside"),
        ("a", {"temperature": -1}, ValueError, "temperature"),
        ("a", {"max_tokens": 5}, TypeError, "max_tokens"),
    ],
)
def test_a_bad_argument_is_named(loaded, tokenizer, prompt, options, error, message):
    with pytest.raises(error, match=message):
        host.generate(*loaded, prompt, served.ISO_EBNF, **options)
    with pytest.raises(TypeError, match=r"mlx_lm\.load"):
        host.LogitsProcessor(served.ISO_EBNF, tokenizer)
