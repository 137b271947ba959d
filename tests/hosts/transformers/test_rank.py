"""`rank` against one plain forward pass for each choice."""

import math

import pytest
import torch
from chat_templates import QUESTION, TEMPLATES, template
from draft_cases import TAKE_NONE, TAKE_TREES, tiny

from cfgdecode import GrammarError, LimitExceeded, VocabularyError, rank

CITIES = ["New", "New York", "New York City", "New Orleans", "Newark", "Rome", "🦀"]
# Each choice, less the nearest choices that extend its tokens.
EXTENSIONS = {"New": ["New York", "New Orleans", "Newark"], "New York": ["New York City"]}


@torch.no_grad()
def log_chance(model, ids, start):
    table = model(torch.tensor([ids])).logits[0].double().log_softmax(-1)
    return table[range(start - 1, len(ids) - 1), ids[start:]].sum().item()


def chance(model, ids, start):
    return math.exp(log_chance(model, ids, start))


def scaled(chances):
    total = sum(chances.values())
    return pytest.approx({choice: p / total for choice, p in chances.items()}, rel=2e-3, abs=0)


def expected(model, tokenizer, prompt):
    whole = {city: chance(model, prompt + tokenizer.encode(city), len(prompt)) for city in CITIES}
    return scaled({c: p - sum(map(whole.get, EXTENSIONS.get(c, []))) for c, p in whole.items()})


def test_a_real_model(model, tokenizer):
    question = [{"role": "user", "content": "Name a city."}]
    question.insert(0, {"role": "system", "content": ""})  # The default one is long.
    prompt = tokenizer.apply_chat_template(question, add_generation_prompt=True, return_dict=False)
    ranking = rank(model, question, CITIES)
    assert ranking == expected(model, tokenizer, prompt)
    assert [*ranking.values()] == sorted(ranking.values(), reverse=True)


@pytest.mark.parametrize(
    "name", ["some sliding", "capped logits", "table of positions", *TAKE_NONE]
)
def test_architectures(name, tokenizer):
    model, prompts = tiny(*(TAKE_TREES | TAKE_NONE)[name]), [[*range(50, 62)], [9]]
    wanted = [expected(model, tokenizer, prompt) for prompt in prompts]
    assert rank(model, prompts, CITIES, tokenizer) == wanted


@pytest.mark.parametrize("takes_trees", [True, False])
@pytest.mark.parametrize("count", [3, 200])
def test_the_prompt_is_read_once(make_random_model, tokenizer, takes_trees, count):
    model, shown, prompt = make_random_model().train(not takes_trees), [], [5, 777, 6]
    model.model.embed_tokens.register_forward_hook(lambda _, ids, __: shown.append(ids[0].tolist()))
    choices = [f"{number:03}-x" for number in range(count)]
    rank(model, [5], ["a"], tokenizer)  # The first call also tries whether the model takes trees.
    shown.clear()
    ranking = rank(model, prompt, choices, tokenizer)
    assert sum(rows[0].count(777) for rows in shown) == 1
    assert len(shown) == ({3: 1, 200: 3}[count] if takes_trees else count + 1)
    some = choices[:: count // 3]
    wanted = {choice: chance(model, prompt + tokenizer.encode(choice), 3) for choice in some}
    total = sum(map(ranking.get, some))
    assert {choice: ranking[choice] / total for choice in some} == scaled(wanted)


@pytest.mark.parametrize("name", ["smollm", "mistral"])
@pytest.mark.parametrize("prompt", ["It is ", "word " * 30 + "It is", "It is un"])
def test_a_raw_prompt_is_tokenised_with_each_choice(random_model, load_tokenizer, name, prompt):
    tokenizer, choices = load_tokenizer(name), ["happy", " kind", "42"]
    wanted = {c: chance(random_model, tokenizer.encode(prompt + c), 1) for c in choices}
    ranking = rank(random_model, prompt, choices, tokenizer, chat=False)
    assert ranking == scaled(wanted)


TURNS = {
    **{name: TEMPLATES[name] for name in ("may reason", "must reason", "channels")},
    "a line break": template("", lead="{{ '\\n' }}", prompt="{{ '\\n' }}"),
    "a space in the prompt": template("", lead="{{ ' ' }}", prompt="{{ ' ' }}"),
    "a space in the turn": template("", lead="{{ ' ' }}"),
}


@pytest.mark.parametrize("name", ["smollm", "mistral"])
@pytest.mark.parametrize("turn", TURNS)
def test_a_choice_stands_where_the_template_puts_an_answer(
    random_model, load_tokenizer, name, turn
):
    tokenizer, options, wanted = load_tokenizer(name), {"chat_template": TURNS[turn]}, {}
    for choice in ("Yes", "São Paulo", "42"):
        chat = [QUESTION, {"role": "assistant", "content": choice}]
        ids = tokenizer.apply_chat_template(chat, continue_final_message=True, **options).input_ids
        wanted[choice] = log_chance(random_model, ids, 1)
    best = max(wanted.values())
    ranking = rank(random_model, [QUESTION], wanted, tokenizer, template_options=options)
    assert ranking == scaled({choice: math.exp(each - best) for choice, each in wanted.items()})


@pytest.mark.parametrize("name", ["mistral-v3", "tekken"])
def test_a_chat_that_is_formatted_in_code(make_random_model, load_tokenizer, name):
    tokenizer, wanted = load_tokenizer(name), {}
    model = make_random_model(len(tokenizer))
    for choice in ("Yes", "São Paulo"):
        chat = [QUESTION, {"role": "assistant", "content": choice}]
        ids = tokenizer.apply_chat_template(chat, continue_final_message=True).input_ids
        wanted[choice] = chance(model, ids, 1)
    assert rank(model, [QUESTION], wanted, tokenizer) == scaled(wanted)


def test_an_encoder_decoder(t5_model, load_tokenizer):
    tokenizer, prompt, wanted = load_tokenizer("flan-t5"), "Is the sky blue?", {}
    for choice in ("yes", "no", "not at all"):
        labels = tokenizer(choice, add_special_tokens=False, return_tensors="pt").input_ids
        loss = t5_model(**tokenizer(prompt, return_tensors="pt"), labels=labels).loss
        wanted[choice] = (-loss * labels.shape[1]).exp().item()
    assert rank(t5_model, prompt, [*wanted, "no"]) == scaled(wanted)
    for choices, message in ((["yes", "{"], "cannot spell"), (["a b", "a  b"], "same tokens")):
        with pytest.raises(VocabularyError, match=message):
            rank(t5_model, prompt, choices)


@pytest.mark.parametrize("choices", ["yes", [], ["yes", ""], [1, 2], None], ids=repr)
def test_bad_choices_are_named(random_model, tokenizer, choices):
    with pytest.raises(GrammarError, match="choices must be"):
        rank(random_model, "Hi", choices, tokenizer)


@pytest.mark.parametrize("token", [-1, 10**6])
def test_a_bad_token_id_is_named(random_model, tokenizer, token):
    with pytest.raises(VocabularyError, match=f"has token {token}"):
        rank(random_model, [5, token], ["a"], tokenizer)


def test_a_choice_must_fit_a_table_of_positions(tokenizer):
    kind, settings = TAKE_TREES["table of positions"]
    model = tiny(kind, settings | {"n_positions": 12})
    assert rank(model, [5, 6], ["1" * 10], tokenizer) == {"1" * 10: 1.0}
    with pytest.raises(LimitExceeded, match="11 tokens"):
        rank(model, [5, 6], ["1" * 11], tokenizer)
