import threading

import pytest

from cfgdecode import Grammar, IncompleteOutput, generate, stream

ENDLESS = Grammar.from_regex("[0-9]{100000}")


@pytest.mark.parametrize("options", [{}, {"prompt_lookup_num_tokens": 3}])
def test_pieces_are_whole_characters_that_add_up_to_the_text(model, options):
    arguments = model, "Repeat: 🦀螃蟹🦀螃蟹", Grammar.from_regex("(🦀|螃|蟹){3}")
    pieces = list(source := stream(*arguments, **options))
    assert "".join(pieces) == source.output.text == generate(*arguments).text
    assert len(source.output.token_ids) > len(pieces) > 1
    assert list(source) == []


def test_the_leading_space_is_dropped_once(t5_model):
    assert "".join(stream(t5_model, "Say it.", Grammar.literal("yes it is"))) == "yes it is"


def test_a_text_that_is_cut_off_raises_after_its_pieces(random_model, tokenizer):
    pieces = []
    with pytest.raises(IncompleteOutput) as caught:
        pieces.extend(stream(random_model, "Hi", ENDLESS, tokenizer, 4))
    assert pieces == list(caught.value.text)
    assert len(pieces) == 4


@pytest.mark.parametrize("how", ["closed", "dropped"])
def test_a_stream_that_nobody_reads_stops_the_model(random_model, tokenizer, how):
    source = stream(random_model, "Hi", ENDLESS, tokenizer, 100_000)
    next(source)
    (worker,) = [thread for thread in threading.enumerate() if thread.name == "cfgdecode.stream"]
    if how == "closed":
        source.close()
        assert list(source) == []
    else:
        del source
        worker.join(60)
    assert not worker.is_alive()


@pytest.mark.parametrize(("prompt", "options"), [(["a", "b"], {}), ("a", {"num_beams": 2})])
def test_what_cannot_be_streamed_is_refused_at_once(random_model, tokenizer, prompt, options):
    with pytest.raises(ValueError, match="one prompt"):
        stream(random_model, prompt, ENDLESS, tokenizer, **options)


@pytest.mark.parametrize("start", [None, "<think>", ""])
def test_partial_is_the_json_read_so_far(random_model, tokenizer, start):
    grammar = Grammar.from_json_schema({"const": {"a": ["🦀 two", 345]}}, "compact")
    if start is not None:
        grammar = grammar.with_reasoning(start or None, max_chars=9)
    source = stream(random_model, "Hi", grammar, tokenizer, logprobs=True)
    seen = [source.partial, *(source.partial for _ in source)]
    assert (seen[0], seen[-1]) == (None, source.output.value)
    assert {"a": ["🦀"]} in seen and {"a": ["🦀 two"]} in seen
    assert (source.text, source.steps) == (source.output.text, source.output.steps)


def test_a_lone_number_is_known_at_the_end(random_model, tokenizer):
    source = stream(random_model, "Hi", {"const": 345}, tokenizer)
    assert ({source.partial for _ in source}, source.partial) == ({None}, 345)
