import re

import judges
import pytest
import torch
import transformers

import cfgdecode
from cfgdecode import Grammar, IncompleteOutput, LimitExceeded, VocabularyError, generate

YES_OR_NO = Grammar.from_choices(["yes", "no"])
FIVE_DIGITS = Grammar.from_regex("[0-9]{5}")


def test_a_name_a_prompt_and_a_type_give_an_instance(model):
    output = generate(model.name_or_path, "Describe Paris in JSON.", judges.City)
    assert output.value == judges.City.model_validate_json(output.text)
    assert output.finish_reason == "stop"


def test_a_batch_equals_its_prompts_one_by_one(model):
    prompts = [
        "Is ice cold?",
        [{"role": "user", "content": "Give me the year after 1999, please."}],
    ]
    grammars = ['root ::= "yes" | "no"', {"type": "integer", "minimum": 0, "maximum": 9999}]
    outputs = generate(model, prompts, grammars)
    assert outputs == [generate(model, *pair) for pair in zip(prompts, grammars, strict=True)]
    assert outputs[0].value in ("yes", "no")
    assert outputs[1].value == int(outputs[1].text)
    assert generate(model, [], YES_OR_NO) == []


def test_what_the_model_is_shown(make_random_model, tokenizer):
    model, seen = make_random_model(), []
    model.model.embed_tokens.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    generate(model, "Hi", YES_OR_NO, tokenizer)  # The first call tries whether it takes trees.

    def shown(prompt, **options):
        seen.clear()
        output = generate(model, prompt, YES_OR_NO, tokenizer, drafts=False, **options)
        assert output.prompt_tokens == seen[0].shape[1]
        return tokenizer.decode(seen[0][0])

    messages = [{"role": "user", "content": "Hi"}]
    templated = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    assert shown("Hi") == shown(messages) == shown(templated) == templated
    assert shown("Hi", chat=False) == shown(tokenizer.encode("Hi")) == "Hi"
    template = {"chat_template": "{{ messages[0].content }} {{ mood }}", "mood": "there"}
    assert shown("Hi", template_options=template) == "Hi there"


def test_an_encoder_decoder_by_name():
    judged = judges.regex(r"(yes|no), [0-9]{1,3} times")
    outputs = generate(
        "google/flan-t5-small", ["Is ice cold?", "Is it?"], judged.grammar, num_beams=2
    )
    assert len(outputs) == 2
    for output in outputs:
        judged.check(output.text)


def test_a_budget_that_ends_first_raises_with_the_partial_text(random_model, tokenizer):
    with pytest.raises(IncompleteOutput, match="budget of 3 tokens") as caught:
        generate(random_model, "Hi", FIVE_DIGITS, tokenizer, 3)
    assert re.fullmatch("[0-9]{3}", caught.value.text)

    output = generate(random_model, "Hi", FIVE_DIGITS, tokenizer, 3, "truncate")
    assert (output.text, output.finish_reason) == (caught.value.text, "length")
    with pytest.raises(IncompleteOutput):
        _ = output.value


def test_a_valid_text_at_the_budget_says_whether_it_could_have_gone_on(random_model, tokenizer):
    assert generate(random_model, "Hi", FIVE_DIGITS, tokenizer, 5).finish_reason == "stop"
    longer = Grammar.from_regex("[0-9]{5,}")
    assert generate(random_model, "Hi", longer, tokenizer, 5).finish_reason == "length"


def test_a_grammar_may_name_the_end_token_only_at_its_end(random_model, tokenizer):
    grammar = YES_OR_NO + Grammar.token("<|im_end|>")
    assert generate(random_model, "Hi", grammar, tokenizer).text in ("yes", "no")
    with pytest.raises(cfgdecode.GrammarError, match="where an end token"):
        generate(random_model, "Hi", grammar + YES_OR_NO, tokenizer)


def test_a_stopping_criterion_cannot_pass_off_half_a_text(random_model, tokenizer):
    def stop_first_row(input_ids, scores):
        return torch.tensor([True, False])

    with pytest.raises(IncompleteOutput, match="prompt 0 was stopped"):
        generate(
            random_model, ["a", "b"], FIVE_DIGITS, tokenizer, stopping_criteria=[stop_first_row]
        )


def test_rules_about_tokens_never_see_the_prompts_end_again(random_model, tokenizer):
    [space] = tokenizer.encode(" ")
    grammar = Grammar.from_regex("[0-9]{2}|a")
    for options in (
        {"stopping_criteria": [lambda ids, _: ids[:, -1] == space]},
        {"suppress_tokens": [space, *tokenizer.encode(" a")]},
    ):
        bias = {"sequence_bias": {(space,): 50.0}}
        output = generate(random_model, "x ", grammar, tokenizer, chat=False, **bias, **options)
        assert output.is_complete


def test_template_options_cannot_change_the_form_of_the_prompt(random_model, tokenizer):
    options = {"tokenize": False, "return_tensors": "pt", "return_dict": True}
    output = generate(random_model, "Hi", YES_OR_NO, tokenizer, template_options=options)
    assert output == generate(random_model, "Hi", YES_OR_NO, tokenizer)


def test_beams_that_were_cut_off_give_way_to_complete_ones(random_model, tokenizer):
    grammar = Grammar.from_regex("x|[1-4]0{20}")
    options = {"num_beams": 5, "num_return_sequences": 2, "length_penalty": 5.0}
    outputs = generate(random_model, "Hi", grammar, tokenizer, 2, **options)
    assert [output.text for output in outputs] == ["x", "x"]


def test_a_callers_processor_cannot_undo_the_mask(random_model, tokenizer):
    def flatten(input_ids, scores):
        return torch.zeros_like(scores)

    output = generate(random_model, "Hi", YES_OR_NO, tokenizer, logits_processor=[flatten])
    assert output.text in ("yes", "no")


def test_a_temperature_samples_and_a_seed_repeats_it(random_model, tokenizer):
    def texts(**options):
        return [
            o.text for o in generate(random_model, ["Hi"] * 4, FIVE_DIGITS, tokenizer, **options)
        ]

    assert len(set(texts(temperature=0))) == 1
    assert len(set(texts(temperature=2.0, seed=1))) > 1
    config = transformers.GenerationConfig(do_sample=True, temperature=2.0)
    assert texts(temperature=2.0, seed=1) == texts(generation_config=config, seed=1)
    config = transformers.GenerationConfig(temperature=2.0)
    assert texts(temperature=2.0, seed=1) == texts(generation_config=config, seed=2**64 + 1)


def test_a_models_own_bans_are_set_aside(make_random_model, tokenizer):
    model = make_random_model()
    model.generation_config.update(min_length=99, no_repeat_ngram_size=1, forced_eos_token_id=2)
    assert generate(model, "Hi", Grammar.literal("777"), tokenizer, 3).text == "777"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cache_implementation": "paged"}, "drops logits processors"),
        ({"generation_config": transformers.GenerationConfig(stop_strings=["e"])}, "stop_strings"),
        ({"custom_generate": print}, "custom_generate"),
        ({"assistant_tokenizer": "another"}, "another tokenizer"),
        ({"token_healing": True}, "token_healing"),
        ({"num_return_sequences": 2}, "num_return_sequences"),
        ({"max_length": 5}, "max_new_tokens"),
        ({"max_new_tokens": 0}, "positive integer"),
        ({"on_limit": "ignore"}, "on_limit"),
        ({"guided_grammar": "x"}, "guided_grammar"),
    ],
)
def test_options_that_would_drop_the_grammar_are_refused(random_model, tokenizer, options, message):
    with pytest.raises(ValueError, match=message):
        generate(random_model, "Hi", YES_OR_NO, tokenizer, **options)


def test_mistakes_are_named(random_model, tokenizer, load_tokenizer):
    with pytest.raises(VocabularyError, match=r"49152.*50257"):
        generate(random_model, "Hi", YES_OR_NO, load_tokenizer("gpt2"))
    with pytest.raises(ValueError, match="from_choices"):
        generate(random_model, "Hi", ["yes", "no"], tokenizer)
    with pytest.raises(ValueError, match="pass its tokenizer"):
        generate(random_model, "Hi", YES_OR_NO)
    with pytest.raises(TypeError, match="a prompt is"):
        generate(random_model, {"role": "user", "content": "Hi"}, YES_OR_NO, tokenizer)
    with pytest.raises(ValueError, match="token 60000"):
        generate(random_model, [60000], YES_OR_NO, tokenizer)


def test_a_model_with_a_fixed_context_and_no_pad_token_or_template(load_tokenizer):
    config = transformers.GPT2Config(n_positions=16, n_embd=8, n_layer=1, n_head=1)
    model, tokenizer = transformers.GPT2LMHeadModel(config).eval(), load_tokenizer("gpt2")
    judged = judges.regex("[a-z ]{40,}!")
    for output in generate(
        model, ["", "one two three"], judged.grammar, tokenizer, on_limit="close"
    ):
        judged.check(output.text)
    with pytest.raises(LimitExceeded, match="holds 16"):
        generate(model, "word " * 20, YES_OR_NO, tokenizer)
    with pytest.raises(IncompleteOutput, match="context holds; shorten the prompt"):
        generate(model, [5] * 14, Grammar.from_regex("(a,){20}"), tokenizer)
    with pytest.raises(ValueError, match="no chat template"):
        generate(model, [{"role": "user", "content": "Hi"}], YES_OR_NO, tokenizer)


def test_a_forced_start_token_is_not_part_of_the_text(tokenizer):
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "vocab_size": len(tokenizer)}
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(**sizes)).eval()
    model.generation_config.update(forced_bos_token_id=0, num_beams=2)
    seen = []
    model.model.decoder.embed_tokens.register_forward_pre_hook(lambda _, ids: seen.append(ids[0]))
    assert generate(model, "Hi", YES_OR_NO, tokenizer).text in ("yes", "no")
    assert seen[0][0].tolist() == [model.generation_config.decoder_start_token_id, 0]


def test_mistrals_own_tokenizer(make_random_model, load_tokenizer):
    tokenizer = load_tokenizer("mistral-v3")
    output = generate(make_random_model(len(tokenizer)), "Hi", YES_OR_NO, tokenizer)
    assert tokenizer.decode(output.token_ids, skip_special_tokens=True) == output.text
    assert output.text in ("yes", "no")


def test_a_second_call_compiles_nothing(random_model, tokenizer, monkeypatch):
    generate(random_model, "Hi", {"enum": [1, 2]}, tokenizer)
    monkeypatch.setattr(Grammar, "compile", None)
    monkeypatch.setattr(cfgdecode.Vocabulary, "from_tokenizer", None)
    assert generate(random_model, "Hi", {"enum": [1, 2]}, tokenizer).value in (1, 2)


def test_a_row_over_its_budget_does_not_lose_the_others(random_model, tokenizer):
    with pytest.raises(IncompleteOutput, match="prompt 1") as caught:
        generate(random_model, ["a", "b", "c"], [YES_OR_NO, FIVE_DIGITS, YES_OR_NO], tokenizer, 4)
    first, second, third = caught.value.outputs
    assert {first.value, third.value} <= {"yes", "no"}
    assert (second.is_complete, second.text) == (False, caught.value.text)


@pytest.mark.parametrize("mode", ["plain", "beams", "lookup", "assistant"])
def test_a_seed_leaves_the_global_generator_alone(make_random_model, tokenizer, mode):
    model = make_random_model()
    options = {
        "beams": {"num_beams": 2},
        "lookup": {"prompt_lookup_num_tokens": 2},
        "assistant": {"assistant_model": make_random_model()},
    }.get(mode, {})
    texts = []
    for global_seed, seed in [(0, 1), (5, 1), (0, 2)]:
        before = torch.manual_seed(global_seed).get_state()
        output = generate(model, "1 2", FIVE_DIGITS, tokenizer, temperature=9, seed=seed, **options)
        assert torch.equal(torch.get_rng_state(), before)
        texts.append(output.text)
    assert texts[0] == texts[1] != texts[2]


def test_drawing_while_a_seeded_stream_runs_disturbs_neither(random_model, tokenizer):
    arguments = random_model, "Hi", Grammar.from_regex("[0-9]{30}"), tokenizer
    wanted = generate(*arguments, temperature=9.0, seed=1).text
    torch.manual_seed(0)
    drawn = [(p, torch.rand(1)) for p in cfgdecode.stream(*arguments, temperature=9.0, seed=1)]
    torch.manual_seed(0)
    assert all(number == torch.rand(1) for _, number in drawn)
    assert "".join(piece for piece, _ in drawn) == wanted
