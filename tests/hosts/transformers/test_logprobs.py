"""Steps against one plain forward pass over the finished text, and `regex` for what is allowed."""

import math

import pytest
import regex
import torch

from cfgdecode import Error, Grammar, generate
from cfgdecode.hosts.transformers.generation import Generation

PATTERN = "(name: [a-z]{3,9}, ){2}[0-9]?"
RECORDS = Grammar.from_regex(PATTERN)
PROMPTS = [[5, 6, 7], [900] * 9, [5, 6, 8, 9]]
MODES = {
    "drafts": {},
    "no drafts": {"drafts": False},
    "sampled": {"temperature": 3.0, "seed": 1, "num_return_sequences": 2},
    "their loop": {"prefill_chunk_size": 512},
    "their loop, sampled": {"prefill_chunk_size": 512, "top_k": 500, "num_return_sequences": 2},
    "beams": {"num_beams": 3, "num_return_sequences": 3},
    "sampled beams": {"num_beams": 2, "temperature": 3.0, "seed": 1},
    "prompt lookup": {"prompt_lookup_num_tokens": 3, "batch_size": 1},
}


@torch.no_grad()
def forward_pass(model, prompt, token_ids):
    logits = model(torch.tensor([prompt + token_ids])).logits[0]
    return logits[len(prompt) - 1 : -1].log_softmax(-1)


def check(output, table):
    wanted = table[range(len(table)), output.token_ids].tolist()
    assert output.logprobs == pytest.approx(wanted, abs=2e-3)
    assert [step.token.id for step in output.steps] == output.token_ids
    assert [step.wanted.id for step in output.steps] == table.argmax(-1).tolist()
    assert b"".join(step.token.bytes for step in output.steps) == output.text.encode()
    assert all(output.text.startswith(step.text, step.position) for step in output.steps)


@pytest.mark.parametrize("mode", MODES)
def test_logprobs_are_those_of_a_forward_pass(random_model, tokenizer, mode):
    arguments = random_model, PROMPTS, RECORDS, tokenizer, 40
    torch.manual_seed(0)
    outputs = generate(*arguments, logprobs=True, **MODES[mode])
    for place, output in enumerate(outputs):
        prompt = PROMPTS[place * len(PROMPTS) // len(outputs)]
        check(output, forward_pass(random_model, prompt, output.token_ids))
    torch.manual_seed(0)
    assert outputs == generate(*arguments, **MODES[mode])


def test_an_assistants_scores_are_not_taken_for_the_models(make_random_model, tokenizer):
    model, assistant = make_random_model(), make_random_model()
    assistant.lm_head.weight.data *= 0.5  # It has the same first choices, with other chances.
    output = generate(model, [5], RECORDS, tokenizer, assistant_model=assistant, logprobs=True)
    assert output.passes < len(output.token_ids)
    check(output, forward_pass(model, [5], output.token_ids))


def test_beams_that_a_criterion_ends_have_their_steps(random_model, tokenizer):
    options = {"num_beams": 3, "num_return_sequences": 3, "logprobs": True}
    options["stopping_criteria"] = [lambda ids, _: ids[:, -1] % 3 == 0]
    for output in generate(random_model, [5], RECORDS, tokenizer, 9, "truncate", **options):
        check(output, forward_pass(random_model, [5], output.token_ids))


def test_an_encoder_decoder(t5_model, load_tokenizer):
    prompt = load_tokenizer("flan-t5").encode("Is the sky blue?")
    output = generate(t5_model, prompt, Grammar.from_regex("(yes|no) sir"), logprobs=True)
    logits = t5_model(torch.tensor([prompt]), labels=torch.tensor([output.token_ids])).logits[0]
    wanted = logits.log_softmax(-1)[range(len(logits)), output.token_ids]
    assert output.logprobs == pytest.approx(wanted.tolist(), abs=2e-3)


def test_alternatives_and_the_masked_chance(random_model, tokenizer):
    pattern = regex.compile("[a-c]{2}-[0-9]")
    pieces = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    near = [token for token, piece in enumerate(pieces) if regex.fullmatch("[-a-c0-9]+", piece)]
    grammar = Grammar.from_regex(pattern.pattern)
    output = generate(random_model, [5], grammar, tokenizer, top_logprobs=4)
    for step, row in zip(
        output.steps, forward_pass(random_model, [5], output.token_ids), strict=True
    ):
        before = output.text[: step.position]
        allowed = [t for t in near if pattern.fullmatch(before + pieces[t], partial=True)]
        allowed = sorted(allowed or [tokenizer.eos_token_id], key=lambda token: -row[token])
        total = row[allowed].logsumexp(0).item()
        assert math.log1p(-step.masked) == pytest.approx(total, abs=2e-3)
        assert [token.id for token in step.alternatives] == allowed[:4]
        for token in step.alternatives:
            assert token.constrained_logprob == pytest.approx(
                float(row[token.id]) - total, abs=2e-3
            )
        assert step.is_overruled == (row.argmax() not in allowed)


def test_overruled_shows_where_a_grammar_fights_the_model(model):
    prompt, options = "The capital of France is", {"chat": False, "logprobs": True}
    assert generate(model, prompt, Grammar.literal(" Paris"), None, 1, **options).overruled == []
    step = generate(model, prompt, Grammar.literal(" Rome"), **options).overruled[0]
    assert (step.position, step.wanted.text) == (0, " Paris")
    assert step.masked > 0.9


def test_the_healed_end_of_a_prompt_is_given(model, tokenizer):
    prompt, options = "The capital of France is ", {"chat": False, "logprobs": True}
    (step,) = generate(model, prompt, Grammar.from_regex("[A-Z][a-z]+"), None, 1, **options).steps
    row = forward_pass(model, tokenizer.encode(prompt[:-1]), [0])[0]
    pieces = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    spaced = row[[token for token, piece in enumerate(pieces) if piece[0] == "Ġ"]].logsumexp(0)
    assert (step.token.bytes, step.is_overruled) == (b"Paris", False)
    assert step.token.logprob == pytest.approx(float(row[step.token.id] - spaced), abs=2e-3)
    # Here the model is made to repeat the space, which is no token of the text.
    output = generate(model, prompt, Grammar.from_regex("[0-9]|zzz"), **options)
    assert (output.overruled[0].position, output.overruled[0].wanted.text) == (0, "Paris")
    table = forward_pass(model, tokenizer.encode(prompt), output.token_ids)
    assert output.logprobs == pytest.approx(table[[0, 1], output.token_ids].tolist(), abs=2e-3)


def test_a_closing_budget_overrules_too(random_model, tokenizer):
    grammar = Grammar.from_regex("[^!]*!")
    output = generate(random_model, [5], grammar, tokenizer, 3, "close", logprobs=True)
    assert output.overruled == output.steps[-1:]
    check(output, forward_pass(random_model, [5], output.token_ids))


@pytest.mark.parametrize("mode", ["drafts", "their loop", "prompt lookup"])
def test_steps_come_as_the_text_is_written(random_model, tokenizer, mode):
    events, grammar = [], Grammar.literal("🦀 and 🦀 and 🦀")
    generation = Generation(random_model, [5], grammar, tokenizer, top_logprobs=2, **MODES[mode])
    (output,) = generation.run(events.append, on_step=events.append)
    assert events == [event for step in output.steps for event in (step, step.text)]
    check(output, forward_pass(random_model, [5], output.token_ids))


def test_what_was_not_recorded_is_an_error(random_model, tokenizer):
    output = generate(random_model, [5], RECORDS, tokenizer)
    for name in ("steps", "logprobs", "overruled"):
        with pytest.raises(Error, match="logprobs=True"):
            getattr(output, name)


@pytest.mark.parametrize(
    "options",
    [{"output_scores": True}, {"output_logits": True}, {"logprobs": 5}, {"top_logprobs": -1}],
    ids=str,
)
def test_other_ways_to_ask_point_to_the_right_one(random_model, tokenizer, options):
    with pytest.raises(ValueError, match="top_logprobs"):
        generate(random_model, [5], RECORDS, tokenizer, **options)
