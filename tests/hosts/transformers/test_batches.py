import io

import pytest
import torch
from draft_cases import cases

from cfgdecode import DeadEnd, Grammar, generate

DIGITS = [Grammar.from_regex(f"[0-9]{{{count}}}") for count in range(1, 10)]


@pytest.fixture
def watched(make_random_model, tokenizer):
    """A model, and the shape of each of its passes from now on."""
    model, shapes = make_random_model(), []
    model.model.embed_tokens.register_forward_hook(lambda _, ids, __: shapes.append(ids[0].shape))
    generate(model, "Hi", DIGITS[0], tokenizer)
    shapes.clear()
    return model, shapes


@pytest.mark.parametrize("batch_size", [None, 1, 4])
@pytest.mark.parametrize(
    "options", [{}, {"repetition_penalty": 1.5}, {"on_limit": "close"}, {"num_beams": 2}], ids=str
)
def test_mixed_prompts_come_back_in_order(random_model, tokenizer, batch_size, options):
    prompts = ["word " * (i * 37 % 150) + prompt for i, (prompt, _, _) in enumerate(cases(12))]
    grammars = [grammar for _, grammar, _ in cases(12)]
    options = {"tokenizer": tokenizer, "max_new_tokens": 30, "on_limit": "truncate"} | options
    alone = [
        generate(random_model, *pair, **options) for pair in zip(prompts, grammars, strict=True)
    ]
    assert generate(random_model, prompts, grammars, batch_size=batch_size, **options) == alone


def test_finished_rows_leave_and_no_batch_is_over_its_size(watched, tokenizer):
    model, shapes = watched
    generate(model, [[7], [8], [9], [10]], DIGITS[:4], tokenizer, drafts=False, batch_size=3)
    assert [rows for rows, _ in shapes] == [3, 3, 2, 1] + [1] * 5


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}], ids=str)
def test_a_long_prompt_does_not_pad_the_short_ones(watched, tokenizer, options):
    model, shapes = watched
    prompts = [[10 + i] * length for i, length in enumerate([20, 900, 22, 70, 20, 25])]
    generate(model, prompts, DIGITS[0], tokenizer, **options)
    read = sum(rows * columns for rows, columns in shapes) / options.get("num_beams", 1)
    assert read < 1.1 * sum(map(len, prompts))


def test_a_shared_beginning_is_read_once(watched, tokenizer):
    model, shapes = watched
    prompts = [[*range(100, 400), last] for last in range(8)]
    outputs = generate(model, prompts, DIGITS[2], tokenizer, drafts=False)
    assert shapes == [(1, 300)] + [(8, 1)] * 4
    assert outputs == [generate(model, prompt, DIGITS[2], tokenizer) for prompt in prompts]


def test_seeded_samples_do_not_depend_on_the_batch_size(random_model, tokenizer):
    arguments = random_model, ["a " * 90, "b"], DIGITS[8], tokenizer
    options = {"temperature": 5, "seed": 1, "num_return_sequences": 3}
    outputs = generate(*arguments, **options)
    assert outputs == generate(*arguments, batch_size=2, drafts=False, **options)
    assert len({output.text for output in outputs}) == 6
    assert [output.prompt_tokens > 90 for output in outputs] == [True] * 3 + [False] * 3


def test_a_callers_processor_finds_each_row_in_its_place(random_model, tokenizer):
    def favour_row_number(input_ids, scores):
        return scores.scatter(1, torch.tensor([tokenizer.encode(d) for d in "012"]), 99)

    prompts, options = ["long " * 200, "a", "b c"], {"logits_processor": [favour_row_number]}
    outputs = generate(random_model, prompts, DIGITS[0], tokenizer, **options)
    assert [output.text for output in outputs] == ["0", "1", "2"]


def test_an_error_names_its_prompt(random_model, tokenizer):
    with pytest.raises(DeadEnd, match="prompt 1"):
        generate(
            random_model,
            ["long " * 9, "a"],
            [DIGITS[0], Grammar.literal("7")],
            tokenizer,
            suppress_tokens=tokenizer.encode("7"),
        )


@pytest.mark.parametrize(
    ("progress", "is_terminal", "shows"),
    [(None, True, True), (None, False, False), (True, False, True), (False, True, False)],
)
def test_progress(random_model, tokenizer, monkeypatch, progress, is_terminal, shows):
    class Screen(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setattr("sys.stderr", screen := Screen())
    generate(random_model, ["a", "b", "c"], DIGITS[0], tokenizer, progress=progress)
    assert ("3/3" in screen.getvalue()) == shows


@pytest.mark.parametrize("batch_size", [0, -1, 2.5, "4"])
def test_a_bad_batch_size_is_named(random_model, tokenizer, batch_size):
    with pytest.raises(ValueError, match="batch_size"):
        generate(random_model, "Hi", DIGITS[0], tokenizer, batch_size=batch_size)


RECORDS = Grammar.from_regex("(name: [a-z]{3}, town: [a-z]{3}; ){3}")


def test_torchs_own_seed_repeats_a_batch(make_random_model, tokenizer):
    model, results = make_random_model(), set()
    for _ in range(4):
        torch.manual_seed(0)
        outputs = generate(model, ["a", "b c", "d"], RECORDS, tokenizer, 100, temperature=5.0)
        results.add(tuple(output.text for output in outputs))
    assert len(results) == 1


def test_in_16_bits_a_seed_repeats_the_passes_of_a_greedy_call(watched, tokenizer):
    model, shapes = watched
    generate(model.bfloat16(), "Hi", DIGITS[0], tokenizer)
    runs = set()
    for _ in range(3):
        shapes.clear()
        generate(model, "Hi", RECORDS, tokenizer, 100, seed=1)
        runs.add(tuple(shapes))
    assert len(runs) == 1


def test_options_by_row_are_not_split(random_model, tokenizer):
    options = {"prefix_allowed_tokens_fn": lambda row, _: [row], "batch_size": 1}
    with pytest.raises(ValueError, match="leave out batch_size"):
        generate(random_model, ["a", "b"], DIGITS[0], tokenizer, **options)


def test_a_time_limit_is_for_the_whole_batch(watched, tokenizer):
    model, shapes = watched
    outputs = generate(model, [[7], [8] * 300], DIGITS[8], tokenizer, 9, "truncate", max_time=1e-9)
    assert shapes == [(2, 300)]  # Split by length, each prompt would get the time afresh.
    assert [len(output.token_ids) for output in outputs] == [1, 1]


def test_each_row_keeps_its_own_start_token(t5_model):
    prompts, starts = ["Count: one two three four five " * 9, "Say no."], [0, 32099]
    arguments = Grammar.from_regex("[a-z ]+"), None, 3
    outputs = generate(t5_model, prompts, *arguments, decoder_start_token_id=starts, logprobs=True)
    for output, prompt, start in zip(outputs, prompts, starts, strict=True):
        alone = generate(t5_model, prompt, *arguments, decoder_start_token_id=start, logprobs=True)
        assert output.logprobs == pytest.approx(alone.logprobs, abs=1e-3)
    with pytest.raises(ValueError, match="decoder_start_token_id"):
        generate(t5_model, prompts, *arguments, decoder_start_token_id=starts, batch_size=1)


def test_a_hook_that_comes_after_the_first_call(make_random_model, tokenizer):
    def steer(_, __, output):
        output[:, -1] += 5 * torch.linspace(-1, 1, output.shape[-1])

    model = make_random_model()
    generate(model, "Hi", DIGITS[0], tokenizer)
    model.model.norm.register_forward_hook(steer)
    output = generate(model, "Hi", RECORDS, tokenizer, 100)
    theirs = generate(model, "Hi", RECORDS, tokenizer, 100, prefill_chunk_size=512)
    assert (output.token_ids, output.passes) == (theirs.token_ids, theirs.passes)
