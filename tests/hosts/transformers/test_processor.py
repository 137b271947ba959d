"""One processor under every decoding mode of transformers, on real models."""

import copy
import gc
import re
from concurrent.futures import ThreadPoolExecutor

import judges
import pytest
import torch

from cfgdecode import (
    DeadEnd,
    Grammar,
    IncompleteOutput,
    LogitsProcessor,
    Vocabulary,
    VocabularyError,
)

PROMPTS = ['Copy {"ok": true}:', "Rome is small. Again:", "1 + (2) + 3 = "]
YES_OR_NO = Grammar.from_choices(["yes", "no"])


@pytest.fixture(scope="module")
def cases():
    """One for each of `PROMPTS`."""
    return [
        judges.typed(judges.Verdict),
        judges.regex(r"(Paris|Rome) is (large|small)( and [a-z]{2,5})?\."),
        judges.lark_grammar(judges.SHORT_SUM),
    ]


def run(model, tokenizer, prompts, *processors, max_new_tokens=80, **options):
    """What a user would write: transformers' `generate`, then the tokenizer's `decode`."""
    side = "right" if model.config.is_encoder_decoder else "left"
    inputs = tokenizer(prompts, return_tensors="pt", padding=True, padding_side=side)
    torch.manual_seed(0)
    sequences = model.generate(
        **inputs, logits_processor=list(processors), max_new_tokens=max_new_tokens, **options
    )
    start = 0 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    return tokenizer.batch_decode(sequences[:, start:], skip_special_tokens=True)


@pytest.mark.parametrize(
    ("copies", "options"),
    [
        (1, {}),
        (2, {"do_sample": True}),
        (2, {"num_beams": 2}),
        (2, {"num_beams": 2, "do_sample": True}),
    ],
    ids=["greedy", "samples", "beams", "sampled-beams"],
)
def test_every_sequence_of_a_left_padded_batch_is_valid(model, tokenizer, cases, copies, options):
    processor = LogitsProcessor([judged.grammar for judged in cases], tokenizer)
    texts = run(model, tokenizer, PROMPTS, processor, num_return_sequences=copies, **options)
    assert len(texts) == copies * len(PROMPTS)
    for row, text in enumerate(texts):
        cases[row // copies].check(text)


@pytest.mark.parametrize("index", range(len(PROMPTS)))
def test_drafts_do_not_change_the_greedy_text(model, random_model, tokenizer, cases, index):
    processor, prompt = LogitsProcessor(cases[index].grammar, tokenizer), [PROMPTS[index]]
    expected = run(model, tokenizer, prompt, processor)
    cases[index].check(expected[0])
    for options in ({"prompt_lookup_num_tokens": 4}, {"assistant_model": random_model}):
        assert run(model, tokenizer, prompt, processor, **options) == expected


def test_sampling_with_an_assistant_whose_drafts_are_accepted(model, tokenizer):
    judged = judges.lark_grammar(judges.SHORT_SUM)
    processor = LogitsProcessor(judged.grammar, tokenizer)
    options = {"assistant_model": model, "do_sample": True}
    judged.check(*run(model, tokenizer, PROMPTS[2:], processor, **options))


@pytest.mark.parametrize("do_sample", [False, True])
def test_more_beams_than_texts(model, tokenizer, do_sample):
    processor = LogitsProcessor(Grammar.literal("7"), tokenizer)
    options = {"num_beams": 4, "num_return_sequences": 4, "do_sample": do_sample}
    assert run(model, tokenizer, PROMPTS, processor, **options) == ["7"] * 12


def test_beams_that_transformers_may_make_up_are_warned_of(random_model, tokenizer):
    options = {"num_beams": 4, "num_return_sequences": 4, "length_penalty": 0.0}
    with pytest.warns(RuntimeWarning, match="unfinished beams"):
        run(random_model, tokenizer, PROMPTS, LogitsProcessor(YES_OR_NO, tokenizer), **options)


@pytest.mark.parametrize("options", [{}, {"num_beams": 2, "num_return_sequences": 2}])
def test_each_prompt_has_its_own_grammar_or_none(model, tokenizer, options):
    processor = LogitsProcessor([YES_OR_NO, None, Grammar.from_regex("[0-9]{3}")], tokenizer)
    options = {"max_new_tokens": 6, **options}
    texts = run(model, tokenizer, ["Count: one, two,"] * 3, processor, **options)
    free = run(model, tokenizer, ["Count: one, two,"], **options)
    copies = len(free)
    assert set(texts[:copies]) <= {"yes", "no"}
    assert texts[copies:-copies] == free
    assert all(re.fullmatch("[0-9]{3}", text) for text in texts[-copies:])


def test_grammars_must_match_the_prompts_in_number(random_model, tokenizer):
    with pytest.raises(ValueError, match="2 grammars for a batch of 6"):
        run(random_model, tokenizer, PROMPTS * 2, LogitsProcessor([YES_OR_NO, None], tokenizer))


@pytest.mark.parametrize(
    "options", [{}, {"do_sample": True}, {"num_beams": 3, "num_return_sequences": 3}]
)
def test_an_encoder_decoder_with_padded_logits(t5_model, load_tokenizer, options):
    tokenizer, judged = load_tokenizer("flan-t5"), judges.regex(r"(yes|no), [0-9]{1,3} times")
    processor = LogitsProcessor(judged.grammar, tokenizer)
    for prompts in (["Is the sky blue?", "Can a fish ride a bicycle?"], ["Is it?", "Really?"]):
        for text in run(t5_model, tokenizer, prompts, processor, **options):
            judged.check(text)


def test_a_prompt_given_as_embeddings(random_model, tokenizer):
    processor = LogitsProcessor(YES_OR_NO, tokenizer)
    for _ in range(2):
        ids = random_model.generate(
            inputs_embeds=torch.ones(1, 3, 8), logits_processor=[processor], max_new_tokens=9
        )
        assert tokenizer.decode(ids[0], skip_special_tokens=True) in ("yes", "no")


def test_reuse_in_a_later_chat_turn(model, tokenizer):
    judged = judges.typed(judges.Verdict)
    processor, messages = LogitsProcessor(judged.grammar, tokenizer), []
    for question in ("Is ice cold? Answer in JSON.", "And fire?"):
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        (text,) = run(model, tokenizer, [prompt], processor)
        judged.check(text)
        messages.append({"role": "assistant", "content": text})


def test_reuse_with_any_part_of_the_last_output_as_the_prompt(random_model, tokenizer):
    processor = LogitsProcessor(Grammar.from_regex("a[0-9]{3}"), tokenizer)
    options = {"logits_processor": [processor], "max_new_tokens": 9}
    first = random_model.generate(torch.tensor([[100]]), **options)
    for length in range(first.shape[1], 0, -1):
        again = random_model.generate(first[:, :length], **options)
        assert re.fullmatch(r"a[0-9]{3}<\|im_end\|>", tokenizer.decode(again[0, length:]))
    gc.collect()
    assert not processor._maskers


def test_one_processor_serves_several_threads(random_model, tokenizer):
    processor = LogitsProcessor(Grammar.from_regex("[a-z]{3}[0-9]{9}"), tokenizer)

    def write(first_token):
        prompt = torch.tensor([[first_token]])
        ids = random_model.generate(prompt, logits_processor=[processor], max_new_tokens=20)
        return tokenizer.decode(ids[0, 1:], skip_special_tokens=True)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write, range(100, 108))) == list(map(write, range(100, 108)))


def test_the_end_tokens_are_those_of_the_call(random_model, tokenizer):
    processor = LogitsProcessor(Grammar.literal("7"), tokenizer)
    options = {"logits_processor": [processor], "max_new_tokens": 9, "eos_token_id": [0, 5]}
    assert random_model.generate(torch.tensor([[100]]), **options)[0, 2:].tolist() in ([0], [5])


@pytest.mark.parametrize("do_sample", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"min_new_tokens": 9},
        {"no_repeat_ngram_size": 1},
        {"forced_eos_token_id": 2, "max_new_tokens": 2},
    ],
)
def test_a_row_emptied_by_another_processor_raises(random_model, tokenizer, options, do_sample):
    processor = LogitsProcessor(Grammar.literal("777"), tokenizer)
    with pytest.raises(DeadEnd, match="another logits processor"):
        run(random_model, tokenizer, PROMPTS, processor, do_sample=do_sample, **options)


def test_a_token_forced_by_a_later_processor_raises(random_model, tokenizer):
    def force(input_ids, scores):
        return scores.index_fill(1, torch.tensor([1000]), 99.0)

    with pytest.raises(DeadEnd, match="token 1000"):
        run(random_model, tokenizer, PROMPTS, LogitsProcessor(YES_OR_NO, tokenizer), force)


def test_finished_rows_survive_bans_on_their_padding(random_model, tokenizer):
    processor = LogitsProcessor([Grammar.literal("7"), Grammar.literal("123456")], tokenizer)
    options = {"no_repeat_ngram_size": 2, "do_sample": True}
    assert run(random_model, tokenizer, ["a", "b"], processor, **options) == ["7", "123456"]


def test_the_padding_of_wide_logits_is_masked(make_random_model, tokenizer):
    model = make_random_model(vocab_size=60000)
    processor = LogitsProcessor(Grammar.from_regex("(?s).{0,30}"), tokenizer)
    options = {"do_sample": True, "num_return_sequences": 8, "max_new_tokens": 200}
    ids = model.generate(torch.tensor([[100]]), logits_processor=[processor], **options)
    assert ids.max() < len(tokenizer)


def test_another_models_tokenizer_is_refused_with_both_sizes(random_model, load_tokenizer):
    processor = LogitsProcessor(YES_OR_NO, load_tokenizer("gpt2"))
    with pytest.raises(VocabularyError, match=r"49152.*5025[67]"):
        random_model.generate(torch.tensor([[100]]), logits_processor=[processor], max_new_tokens=3)


@pytest.mark.parametrize("do_sample", [False, True])
def test_an_assistant_with_another_tokenizer_is_refused(
    random_model, make_random_model, tokenizer, load_tokenizer, do_sample
):
    with pytest.raises(VocabularyError):
        random_model.generate(
            torch.tensor([[100, 200]]),
            logits_processor=[LogitsProcessor(YES_OR_NO, tokenizer)],
            assistant_model=make_random_model(vocab_size=50257),
            assistant_tokenizer=copy.copy(load_tokenizer("gpt2")),
            tokenizer=tokenizer,
            do_sample=do_sample,
            max_new_tokens=5,
        )


@pytest.mark.parametrize("do_sample", [False, True])
def test_a_text_that_is_cut_off_is_never_passed_in_silence(random_model, tokenizer, do_sample):
    grammar, options = Grammar.from_regex("[0-9]{5}"), {"do_sample": do_sample, "max_new_tokens": 4}
    with pytest.warns(RuntimeWarning, match="unfinished"):
        run(random_model, tokenizer, PROMPTS, LogitsProcessor(grammar, tokenizer), **options)
    strict = LogitsProcessor(grammar, tokenizer, on_limit="raise")
    with pytest.raises(IncompleteOutput) as caught:
        run(random_model, tokenizer, PROMPTS, strict, **options)
    assert re.fullmatch("[0-9]{3}", caught.value.text)
    assert len(run(random_model, tokenizer, PROMPTS, strict, max_new_tokens=5)[0]) == 5


def test_a_decoding_loop_of_ones_own():
    vocabulary = Vocabulary([b"a", b"b", b"c"], eos_token_ids=3)
    processor = LogitsProcessor(Grammar.from_choices(["ab", "bc"]), vocabulary)

    def allowed(*rows):
        scores = torch.zeros(len(rows), 4)
        masked = processor(torch.tensor(rows), scores)
        assert not scores.any()
        return [row.isfinite().nonzero()[:, 0].tolist() for row in masked]

    assert allowed([2], [2]) == [[0, 1], [0, 1]]
    assert allowed([2, 0], [2, 1]) == [[1], [2]]
    assert allowed([2, 1, 2], [2, 0, 0]) == [[3], [3]]  # Swapped, and one left the grammar.
    assert allowed([2, 1], [2, 1]) == [[2], [2]]  # Taken back.
    assert allowed([2, 1, 2, 3, 0], [2, 1, 2, 3, 0]) == [[0, 1], [0, 1]]  # A later turn.
    processor.reset()
    assert allowed([2, 1, 2, 3, 0, 0], [2, 1, 2, 3, 0, 0]) == [[0, 1], [0, 1]]
