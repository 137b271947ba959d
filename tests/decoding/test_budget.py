"""Closing a text within a budget. Untrained models are the hardest case: they never end one."""

import random
import re

import judges
import pydantic
import pytest
import torch

import cfgdecode
from cfgdecode import Grammar, IncompleteOutput, LogitsProcessor, Vocabulary
from cfgdecode.decoding.budget import first_plan


class Tree(pydantic.BaseModel, extra="forbid"):
    label: str
    children: list["Tree"]


ARITHMETIC = """
start: sum ";"
sum: atom | sum ("+" | "*") atom
atom: NAME | "(" sum ")" | "[" sum "," sum "," sum "]"
NAME: /[a-z]+/
%ignore " "
"""


@pytest.fixture(scope="module")
def cases():
    """Each with a budget that is enough for its shortest text."""
    return [
        (judges.typed(Tree), 12),
        (judges.typed(dict[str, list[bool]]), 2),
        (judges.typed(judges.City), 12),
        (judges.lark_grammar(ARITHMETIC), 2),
        (judges.lark_grammar(ARITHMETIC, parser="lalr"), 2),
        (judges.regex(r"[一-龥😀-🙏]+。"), 5),
        (judges.regex(r"(a|b[0-9]{300}|[c-z ]+!)\."), 2),  # One token can cost 300 more.
        (judges.regex(r'"[^"]*" -> [0-9]{3}'), 6),
    ]


@pytest.mark.parametrize("seed", range(200))
def test_seeded_runs_end_valid_and_within_budget(random_model, tokenizer, cases, seed):
    rng = random.Random(seed)
    judged, least = cases[seed % len(cases)]
    budget = least + rng.randrange(14)
    options = rng.choice(
        [
            {},
            {"temperature": 1.0},
            {"temperature": 5.0, "top_k": 0},
            {"num_beams": 2},
            {"prompt_lookup_num_tokens": 3},
            {"assistant_model": random_model, "do_sample": True},
        ]
    )
    prompt = [rng.randrange(100, 40000), *tokenizer.encode('{"label": "a", (a+b); "')]
    output = cfgdecode.generate(
        random_model, prompt, judged.grammar, tokenizer, budget, "close", seed=seed, **options
    )
    assert len(output.token_ids) <= budget
    assert output.finish_reason in ("stop", "closed")
    judged.check(tokenizer.decode(output.token_ids, skip_special_tokens=True))


def test_the_model_is_free_until_the_last_moment(model):
    grammar, prompt = Grammar.from_regex(r"[A-Za-z ,.']*#[0-9]"), "Tell me a long story."
    free = cfgdecode.generate(model, prompt, grammar, max_new_tokens=12, on_limit="truncate")
    closed = cfgdecode.generate(model, prompt, grammar, max_new_tokens=12, on_limit="close")
    assert (free.finish_reason, closed.finish_reason) == ("length", "closed")
    assert closed.token_ids[:10] == free.token_ids[:10]
    assert re.fullmatch(r".*#[0-9]", closed.text)


def test_an_ample_budget_changes_nothing(model):
    arguments = model, "Is ice cold? Answer in JSON.", judges.Verdict
    closed = cfgdecode.generate(*arguments, on_limit="close")
    assert closed == cfgdecode.generate(*arguments)
    assert closed.finish_reason == "stop"


def test_too_small_a_budget_fails_before_the_model_runs(make_random_model, tokenizer):
    model, grammar = make_random_model(), Grammar.from_regex("[0-9]{9}")
    model.register_forward_pre_hook(lambda *_: pytest.fail("the model ran"))
    with pytest.raises(IncompleteOutput, match=r"8 tokens is too small.*takes 9"):
        cfgdecode.generate(model, "Hi", grammar, tokenizer, 8, "close")
    with pytest.raises(IncompleteOutput, match="too small"):
        LogitsProcessor(grammar, tokenizer, max_new_tokens=8, on_limit="close")


def test_a_longer_text_in_fewer_tokens_is_found():
    vocabulary = Vocabulary([b"a", b"b", b"long", b"word"], eos_token_ids=4)
    matcher = Grammar.from_choices(["aba", "longword"]).compile(vocabulary).matcher()
    assert first_plan(matcher, 2).tolist() == [2, 3]


@pytest.mark.parametrize("own_budget", [None, 13])
@pytest.mark.parametrize("options", [{"do_sample": True}, {"num_beams": 3}])
def test_the_processor_closes_too(random_model, tokenizer, own_budget, options):
    judged = judges.typed(Tree)
    processor = LogitsProcessor(
        judged.grammar, tokenizer, max_new_tokens=own_budget, on_limit="close"
    )
    sequences = random_model.generate(
        torch.tensor([[100], [200]]),
        logits_processor=[processor],
        max_new_tokens=20,
        num_return_sequences=3,
        **options,
    )
    for ids in sequences[:, 1:]:
        assert (ids != tokenizer.eos_token_id).sum() <= (own_budget or 20)
        judged.check(tokenizer.decode(ids, skip_special_tokens=True))


@pytest.mark.parametrize("pattern", ["~|[^~].{100000}", "~|[^~](.{300}~|[a-z]{200}!)"])
def test_a_step_does_not_plan_for_every_candidate(random_model, tokenizer, pattern):
    options = {"temperature": 1.0, "top_k": 50_000, "seed": 0}
    grammar = Grammar.from_regex(pattern)
    assert (
        cfgdecode.generate(random_model, "Hi", grammar, tokenizer, 4, "close", **options).text
        == "~"
    )
