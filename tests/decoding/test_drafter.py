"""The drafter alone, with a text in place of a model."""

import json
import pickle
import subprocess
import sys

import pytest
from draft_cases import GRAMMARS

from cfgdecode import Grammar, Vocabulary, limits
from cfgdecode.cache import cached_grammar
from cfgdecode.decoding.drafts import Drafter, Habits, PassCosts, Tree
from cfgdecode.decoding.drafts.costs import MAX_TOKEN_COST, trim
from cfgdecode.decoding.drafts.spelling import PIECE, Speller

PERSON = GRAMMARS[0]
ANN = {"name": "Ann Lee", "town": "Kyoto", "age": 34, "mood": "glad"}


@pytest.fixture(scope="module")
def vocabulary(tokenizer):
    return Vocabulary.from_tokenizer(tokenizer)


@pytest.fixture(scope="module")
def write(tokenizer, vocabulary):
    """Gives the trees that are drafted on the way through a text."""

    def write(prompt, grammar, text, habits=None, **options):
        matcher = cached_grammar(grammar).compile(vocabulary).matcher()
        drafter, trees, node = Drafter(matcher, tokenizer.encode(prompt), habits), [], None
        for token in tokenizer.encode(text):
            if node is None:
                trees.append(drafter.draft(**options))
                node, tree = 0, trees[-1]
                for leaf, sees in enumerate(tree.attention_mask()):
                    path = [t for t, is_seen in zip(tree.tokens, sees, strict=True) if is_seen][1:]
                    assert matcher.count_allowed(path) == len(path) == tree.depths[leaf]
            assert matcher.advance(token)
            drafter.advance(token)
            node = tree.child(node, token)
        return trees

    return write


def test_forced_text_is_drafted_as_the_tokenizer_spells_it(write, tokenizer):
    text = "Quantity refunded to Kyoto: 2023 naïve"
    trees = write(text, Grammar.literal(text), text, token_cost=0.005)
    assert [tree.tokens[1:] for tree in trees] == [tokenizer.encode(text)]


@pytest.mark.parametrize("name", ["smollm", "gpt2", "llama3", "tekken"])
def test_spelling_agrees_with_the_tokenizer(load_tokenizer, name):
    tokenizer = load_tokenizer(name)
    speller = Speller(Vocabulary.from_tokenizer(tokenizer, eos_token_ids=[2]))
    text = '{\n  "delivery_date": "Juniper Fjord",\n  "WIDTH": [antidisestablishment]\n}'
    options = {} if name == "llama3" else {"add_special_tokens": False}
    for piece in PIECE.findall(text.encode()):
        assert speller.spell(piece) == tokenizer.encode(piece.decode(), **options)


def test_words_are_copied_across_case_and_punctuation(write):
    grammar = Grammar.from_regex(r"[A-Za-z0-9=; ]+")
    text = "Zyxwvut=90210;Quorblatz=31337;"
    copied = write("Rewrite: zyxwvut -> 90210, quorblatz -> 31337", grammar, text)
    assert len(copied) <= len(write("Rewrite nothing at all", grammar, text)) / 2


def test_the_next_required_key_is_drafted_where_other_keys_may_come(write, tokenizer):
    schema = {"type": "object", "properties": {"zebra_count": {}}, "required": ["zebra_count"]}
    trees = write("Hi", schema, '{"zebra_count": 1}', token_cost=0.005)
    assert any({*tokenizer.encode("zebra_count")} <= {*tree.tokens} for tree in trees[:2])


def test_layout_carries_over_to_another_grammar(write):
    habits, other = Habits(), {"town": "Graz", "year": 1999, "sport": "Judo"}
    properties = {
        "town": {"type": "string"},
        "year": {"type": "integer"},
        "sport": {"type": "string"},
    }
    schema = PERSON | {"properties": properties, "required": [*other]}
    task = "It was in Graz in 1999, at Judo.", schema, json.dumps(other, indent="\t\t")
    for _ in range(2):
        write("Ann Lee of Kyoto is 34.", PERSON, json.dumps(ANN, indent="\t\t"), habits)
    assert len(write(*task, habits)) < len(write(*task)) - 2


def test_no_word_of_a_request_outlives_it(write, tokenizer):
    for key, name, town, age in [("name", "Bob", "Paris", 34), ("title", "Tom", "London", 71)]:
        habits, value = Habits(), {key: name, "town": town, "age": age}
        properties = {
            key: {"type": "string"},
            "town": {"type": "string"},
            "age": {"type": "integer"},
        }
        schema = PERSON | {"properties": properties, "required": [*value]}
        write(f"We saw {name} in {town} aged {age}", schema, json.dumps(value, indent=2), habits)
        kept = {t for tokens in habits.layout.values() for t in tokens if t >= 0}
        assert kept
        assert not any(map(str.isalnum, tokenizer.decode(sorted(kept))))
        assert not any(word.encode() in pickle.dumps(habits) for word in (name, town))
        trees = write("Who was it?", {"type": "string"}, '"nobody"', habits, token_cost=0.005)
        drafted = tokenizer.decode([token for tree in trees for token in tree.tokens])
        assert name not in drafted
        assert town not in drafted


def test_a_tree_keeps_to_its_cost_depth_and_shape(write):
    task = "Ann Lee of Kyoto is 34.", PERSON, json.dumps(ANN)
    sizes = [max(map(len, write(*task, token_cost=cost))) for cost in (0.005, 0.04, 0.3, 1)]
    assert sizes == sorted({*sizes}, reverse=True)
    assert sizes[-1] == 1
    assert max(max(tree.depths) for tree in write(*task, max_depth=3)) == 3
    assert all(tree.depths == [*range(len(tree))] for tree in write(*task, chain=True))


def test_a_completion_that_is_too_much_work_only_loses_its_drafts(write, monkeypatch):
    schema = {"type": "array", "items": {"type": "integer"}, "minItems": 90_000}
    monkeypatch.setattr(limits, "step_work", 5_000_000)
    assert max(map(len, write("Say 1234, 5678", schema, "[1234, 5678, 1234, 5678"))) > 1


def test_a_forbidden_token_is_refused(vocabulary):
    drafter = Drafter(Grammar.literal("a").compile(vocabulary).matcher(), [5])
    for token in (-1, 300, 10**6):
        with pytest.raises(ValueError, match=f"token {token}"):
            drafter.advance(token)


def test_the_token_cost_follows_the_passes_through_noise():
    costs = PassCosts()
    for noise in (3, 1, 1.5):
        for tokens in (1, 6, 20, 200):
            costs.record(tokens, noise * (0.05 + 0.01 * tokens))
    assert costs.token_cost == pytest.approx(0.2)


def test_drafts_that_were_turned_off_are_tried_again():
    costs = PassCosts()
    for tokens in (1, 6, 20):
        costs.record(tokens, tokens)
    assert costs.token_cost > MAX_TOKEN_COST
    for _ in range(300):
        costs.record(1, 1)
    assert costs.token_cost < MAX_TOKEN_COST


def test_one_rows_tree_does_not_pad_a_whole_batch():
    trees = [Tree([0]) for _ in range(8)]
    for node in range(5):
        for tree in trees[: 8 if node < 2 else 1]:
            tree.add(1, node, 0.9)
    trim(trees, 0.3)
    assert [len(tree) for tree in trees] == [3] * 8


def test_the_drafter_needs_no_torch():
    code = "import sys, cfgdecode.decoding.drafts; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
