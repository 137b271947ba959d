"""Healing the seam between a raw prompt and the text."""

import re

import pytest
import torch
import transformers

from cfgdecode import Grammar, generate, stream

YEAR = Grammar.from_regex("[0-9]{4}")
MOON = "The first Moon landing was in "


@pytest.fixture(scope="module")
def gpt2():
    return transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}, {"on_limit": "close"}], ids=str)
def test_a_prompt_may_end_in_a_space(gpt2, load_tokenizer, options):
    tokenizer = load_tokenizer("gpt2")
    output = generate(gpt2, MOON, YEAR, tokenizer, **options)
    spaced = generate(gpt2, MOON[:-1], Grammar.literal(" ") + YEAR, tokenizer, **options)
    assert re.fullmatch("19[5-7][0-9]", output.text)
    assert (" " + output.text, output.token_ids) == (spaced.text, spaced.token_ids)
    assert output.prompt_tokens == len(tokenizer.encode(MOON))


def test_a_batch_and_a_stream_heal_too(gpt2, load_tokenizer):
    tokenizer = load_tokenizer("gpt2")
    prompts = [MOON, "The Second World War ended in 19", tokenizer.encode(MOON), "In the year:"]
    grammars = [YEAR, Grammar.from_regex("[0-9]{2}"), YEAR, None]
    options = {"max_new_tokens": 2, "on_limit": "truncate"}
    outputs = generate(gpt2, prompts, grammars, tokenizer, **options)
    for output, prompt, grammar in zip(outputs, prompts, grammars, strict=True):
        assert output == generate(gpt2, prompt, grammar, tokenizer, **options)
        assert output.text == "".join(stream(gpt2, prompt, grammar, tokenizer, **options))
        assert len(output.token_ids) <= 2
    assert outputs[1].text == "45"
    assert outputs[2].text != outputs[0].text  # Token ids are taken as they are.


def favouring(*tokens):
    def raise_scores(input_ids, scores):
        return scores.index_fill(1, torch.tensor(tokens), 99)

    return {"logits_processor": [raise_scores]}


@pytest.mark.parametrize("on_limit", ["raise", "close"])
def test_putting_the_token_back_is_free(random_model, tokenizer, on_limit, capsys):
    space, word = tokenizer.convert_tokens_to_ids(["Ġ", "yes"])
    streamer = transformers.TextStreamer(tokenizer, skip_prompt=True)
    options = {"chat": False, "streamer": streamer, **favouring(space, word)}
    output = generate(
        random_model, "Say ", Grammar.literal("yes"), tokenizer, 1, on_limit, **options
    )
    assert (output.text, output.token_ids, output.finish_reason) == ("yes", [word], "stop")
    assert capsys.readouterr().out == "yes\n"


def test_the_prompts_token_is_never_spelled_in_pieces(random_model, tokenizer):
    options = {"chat": False, **favouring(*tokenizer.convert_tokens_to_ids(["Ġ", "Ġc", "Ġca"]))}
    output = generate(random_model, "The cat", Grammar.literal("s"), tokenizer, **options)
    assert tokenizer.decode(output.token_ids[:-1]) in ("s", " cats")


@pytest.mark.parametrize(("prompt", "first"), [("Say ", "▁yes"), ("Say the", "▁the")])
def test_a_tokenizer_that_drops_a_leading_space(make_random_model, load_tokenizer, prompt, first):
    tokenizer = load_tokenizer("mistral")
    options = favouring(*tokenizer.convert_tokens_to_ids([first, "▁yes"]))
    model = make_random_model(len(tokenizer))
    output = generate(model, prompt, Grammar.from_regex("yes|m"), tokenizer, **options)
    assert (output.text, tokenizer.convert_ids_to_tokens(output.token_ids[0])) == ("yes", "▁yes")
