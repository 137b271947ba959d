"""Vocabularies of real tokenizers, judged by those tokenizers' own `decode`."""

import copy
import functools
import random
import re
import types

import pytest
import tiktoken
import tokenizers
import transformers
from tokenizers import AddedToken, decoders, models
from transformers.tokenization_utils_sentencepiece import SentencePieceBackend

import cfgdecode
from cfgdecode import Grammar, GrammarError, Vocabulary, VocabularyError
from cfgdecode.engine.masks import allowed_ids

SPELL_EVERYTHING = [
    "gpt2",
    "smollm",
    "byt5",
    "bare",
    "llama3",
    "mistral",
    "sentencepiece",
    "mistral-v3",
    "tekken",
]
CHINESE_AND_EMOJI = r"(你好|[一-龥]{1,3}) ?[😀-🙏🦀]{1,2}(，[一-龥] [a-z]{1,4}){0,2}。"


@pytest.fixture(scope="module", params=[*SPELL_EVERYTHING, "flan-t5"])
def real(request, load_tokenizer):
    tokenizer = load_tokenizer(request.param)
    decode = tokenizer.decode
    if request.param == "mistral-v3":  # Otherwise it shows the pieces, not the text.
        decode = functools.partial(decode, skip_special_tokens=True)
    return request.param, decode, Vocabulary.from_tokenizer(tokenizer)


def allowed(matcher):
    mask = cfgdecode.allocate_mask(1, matcher.constraint.vocabulary)
    matcher.fill_mask(mask)
    return allowed_ids(mask[0]).tolist()


def random_walks(grammar, vocabulary, count):
    constraint = grammar.compile(vocabulary)
    for seed in range(count):
        rng, matcher, ids = random.Random(seed), constraint.matcher(), []
        while (token := rng.choice(allowed(matcher))) not in vocabulary.eos_token_ids:
            assert matcher.advance(token)
            ids.append(token)
        yield ids


def test_walks_through_chinese_and_emoji_decode_into_the_language(real):
    name, decode, vocabulary = real
    grammar = Grammar.from_regex(CHINESE_AND_EMOJI)
    if name not in SPELL_EVERYTHING:
        with pytest.raises(GrammarError):
            grammar.compile(vocabulary)
        return
    for ids in random_walks(grammar, vocabulary, 40):
        assert re.fullmatch(CHINESE_AND_EMOJI, decode(ids))
        assert vocabulary.decode(ids) == decode(ids)


@pytest.mark.parametrize(
    "pattern", ["yes|no", " {1,3}[a-c]", r"[a-z]{1,5}( [a-z]{1,5}){2}", ".{1,9}"]
)
def test_leading_spaces_are_counted_as_the_tokenizer_decodes_them(real, pattern):
    _, decode, vocabulary = real
    for ids in random_walks(Grammar.from_regex(pattern), vocabulary, 20):
        assert re.fullmatch(pattern, decode(ids))


@pytest.mark.parametrize("name", ["mistral", "flan-t5"])
def test_a_sentencepiece_word_may_open_the_text(load_tokenizer, name):
    tokenizer = load_tokenizer(name)
    matcher = Grammar.from_regex("yes").compile(Vocabulary.from_tokenizer(tokenizer)).matcher()
    assert matcher.advance(tokenizer.convert_tokens_to_ids("▁yes"))
    assert matcher.can_end


@pytest.mark.parametrize(
    ("name", "special"),
    [("smollm", "<repo_name>"), ("llama3", "<|python_tag|>"), ("tekken", "[TOOL_CALLS]")],
)
def test_special_tokens_match_by_name_and_never_as_text(load_tokenizer, name, special):
    vocabulary = Vocabulary.from_tokenizer(load_tokenizer(name))
    (token,) = allowed(Grammar.token(special).compile(vocabulary).matcher())
    assert vocabulary.token_names[token] == special
    for grammar in (Grammar.literal(special), Grammar.from_regex("(?s).*")):
        assert token not in allowed(grammar.compile(vocabulary).matcher())


@pytest.mark.parametrize("name", ["smollm", "mistral"])
def test_added_ordinary_tokens_are_text(load_tokenizer, name):
    tokenizer = copy.deepcopy(load_tokenizer(name))
    tokenizer.add_tokens(["<tool_call>", "two words", "日本語です"])
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    for token in range(len(tokenizer) - 3, len(tokenizer)):
        matcher = Grammar.literal(tokenizer.decode([token])).compile(vocabulary).matcher()
        assert matcher.advance(token)
        assert matcher.can_end


def test_every_end_token_ends_the_text(load_tokenizer):
    encoding = load_tokenizer("llama3")
    names = ["<|end_of_text|>", "<|eom_id|>", "<|eot_id|>"]
    for given, ends in [
        (None, map(encoding.encode_single_token, names)),
        ([7, 128000], [7, 128000]),
    ]:
        matcher = Grammar.literal("").compile(Vocabulary.from_tokenizer(encoding, given)).matcher()
        assert allowed(matcher) == sorted(ends)


def test_the_sentencepiece_backend_agrees_with_its_model(load_tokenizer, tmp_path):
    model = load_tokenizer("sentencepiece")
    file = tmp_path / "tokenizer.model"
    file.write_bytes(model.serialized_model_proto())
    vocabulary = Vocabulary.from_tokenizer(SentencePieceBackend(vocab_file=str(file)))
    text = "Crabs 🦀 and\n螃蟹"
    assert vocabulary.decode(model.encode(text)) == text
    assert vocabulary.eos_token_ids == (model.eos_id(),)


def test_gaps_between_tiktoken_ids_are_never_allowed():
    ranks, specials = {b"a": 0, b"b": 3}, {"<|endoftext|>": 6}
    encoding = tiktoken.Encoding(
        "gaps", pat_str=".", mergeable_ranks=ranks, special_tokens=specials
    )
    matcher = Grammar.from_regex(".*").compile(Vocabulary.from_tokenizer(encoding)).matcher()
    assert allowed(matcher) == [0, 3, 6]


def bare_tokenizer(pieces, decoder):
    ids = {piece: index for index, piece in enumerate(["<unk>", *pieces])}
    tokenizer = tokenizers.Tokenizer(models.WordLevel(ids, unk_token="<unk>"))
    tokenizer.decoder = decoder
    tokenizer.add_special_tokens(["</s>"])
    return tokenizer


@pytest.mark.parametrize(
    "decoder",
    [
        decoders.Metaspace(),
        decoders.Metaspace(prepend_scheme="never"),
        decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]),
    ],
    ids=["metaspace", "no-prefix", "gemma"],
)
def test_decoder_chains_are_read_as_they_decode(decoder):
    tokenizer = bare_tokenizer(["▁", "▁▁", "a", "▁a", "a▁a", "<0x61>"], decoder)
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    for ids in random_walks(Grammar.from_regex(".{1,8}"), vocabulary, 60):
        assert 0 not in ids
        assert vocabulary.decode(ids) == tokenizer.decode(ids)


@pytest.mark.parametrize(
    ("decoder", "message"),
    [
        (decoders.WordPiece(), "WordPiece"),
        (decoders.BPEDecoder(), "BPEDecoder"),
        (None, "no decoder"),
    ],
)
def test_decoders_that_depend_on_neighbours_are_refused(decoder, message):
    with pytest.raises(VocabularyError, match=message):
        Vocabulary.from_tokenizer(bare_tokenizer(["a"], decoder))


def test_a_tokenizer_without_an_end_token_asks_for_one():
    tokenizer = tokenizers.Tokenizer(models.WordLevel({"a": 0, "b": 1}, unk_token="?"))
    tokenizer.decoder = decoders.Fuse()
    with pytest.raises(VocabularyError, match="eos_token_ids"):
        Vocabulary.from_tokenizer(tokenizer)
    assert Vocabulary.from_tokenizer(tokenizer, eos_token_ids=1).eos_token_ids == (1,)


def test_a_name_is_not_a_tokenizer():
    with pytest.raises(VocabularyError, match="loaded tokenizer"):
        Vocabulary.from_tokenizer("gpt2")


def test_size_may_cut_off_special_tokens_but_not_text(load_tokenizer):
    tokenizer = load_tokenizer("flan-t5")  # 32,000 pieces, then 100 special tokens.
    assert Vocabulary.from_tokenizer(tokenizer, size=32128).size == 32128
    assert Vocabulary.from_tokenizer(tokenizer, size=32000).size == 32000
    with pytest.raises(VocabularyError, match=r"31999.*32000"):
        Vocabulary.from_tokenizer(tokenizer, size=31999)


@pytest.mark.parametrize("attribute", ["model", "tokenizer"])
def test_a_tokenizer_that_wraps_an_encoding(attribute):
    names = ["[EOS]", "<|section|>", "<|reserved_token_259|>", "<|im_start|>"]
    ranks = {bytes([byte]): byte for byte in range(256)} | {"é".encode(): 256}
    specials = {name: 257 + n for n, name in enumerate(names)}
    encoding = tiktoken.Encoding(
        "wrapped", pat_str=".", mergeable_ranks=ranks, special_tokens=specials
    )

    class Wrapper(transformers.PreTrainedTokenizer):
        vocab_size = encoding.n_vocab

        def __init__(self):
            setattr(self, attribute, encoding)
            added = {257: AddedToken("[EOS]", special=True), 258: AddedToken("<|section|>")}
            super().__init__(added_tokens_decoder=added, eos_token="[EOS]")

        def get_vocab(self):
            return {f"not its text {n}": n for n in range(257)} | specials

    vocabulary = Vocabulary.from_tokenizer(Wrapper())
    expected = [b"\xff", "é".encode(), None, b"<|section|>", None, None]
    assert [vocabulary.token_bytes(token) for token in range(255, 261)] == expected
    assert vocabulary.eos_token_ids == (257,)
    assert vocabulary.special_tokens == {"[EOS]": 257, "<|section|>": 258, "<|im_start|>": 260}
    bare = Vocabulary.from_tokenizer(types.SimpleNamespace(**{attribute: encoding}), [257])
    assert bare.token_bytes(256) == "é".encode()
