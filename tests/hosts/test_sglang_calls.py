"""The SGLang adapter through SGLang's calling sequence, against stand-ins for SGLang's modules."""

import json
from unittest import mock

import pytest
import served
import torch
from hosts import stand_ins

import cfgdecode

WIDTH = 49216  # Padded, as many models' logits are.


@pytest.fixture
def srt():
    with stand_ins.installed("sglang", stand_ins.sglang()) as sglang:
        stand_ins.load_plugin("sglang.srt.plugins")
        yield sglang.srt


@pytest.fixture
def create_backend(srt, tokenizer):
    def create(width=WIDTH, ends=None, **options):
        assert srt.server_args.choices == ["cfgdecode"]
        vars(srt.runtime_context.serving).update(options)
        factory = srt.constrained.base_grammar_backend.factories["cfgdecode"]
        return factory(None, tokenizer, width, ends)

    return create


def masked(grammar, logits):
    """Row 1 has the grammar, and row 0 has none."""
    mask = grammar.allocate_vocab_mask(vocab_size=WIDTH, batch_size=2, device="cpu")
    grammar.fill_vocab_mask(mask, 1)
    grammar.apply_vocab_mask(logits, grammar.move_vocab_mask(mask, "cpu"))
    assert logits[0].isfinite().all()
    grammar.reset_vocab_mask(mask)
    assert (mask == -1).all()
    return logits[1]


def allowed(grammar):
    return masked(grammar, torch.zeros(2, WIDTH)).isfinite().nonzero().flatten().tolist()


def write(grammar, tokenizer):
    generator, tokens = torch.Generator().manual_seed(0), []
    while not grammar.is_terminated() and len(tokens) < 500:
        logits = torch.randn(2, WIDTH, generator=generator).bfloat16()
        tokens.append(int(masked(grammar, logits).argmax()))
        grammar.accept_token(tokens[-1])
        assert grammar.current_token == tokens[-1]
    assert tokens[-1] == tokenizer.eos_token_id
    return tokenizer.decode(tokens[:-1])


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("ebnf", "iso-ebnf"),
        ("json", "set-of-enum"),
        ("regex", "regex"),
        ("structural_tag", "structural-tag"),
    ],
)
def test_a_grammar_and_its_cached_copy_each_give_a_valid_text(
    create_backend, tokenizer, kind, name
):
    constraint, judge = served.STRUCTURED_OUTPUTS[name]
    [value] = constraint.values()
    dispatch = getattr(create_backend(), f"dispatch_{kind}")
    grammar = dispatch(value if isinstance(value, str) else json.dumps(value))
    copy = grammar.copy()
    assert judge(write(grammar, tokenizer))
    assert not copy.is_terminated()
    assert judge(write(copy, tokenizer))
    assert (copy.grammar_stats.dispatch_type, copy.grammar_stats.is_cache_hit) == (kind, True)


def test_any_json_takes_an_array(create_backend, tokenizer):
    assert tokenizer.encode("[")[0] in allowed(create_backend().dispatch_json("$$ANY$$"))


def test_a_bad_grammar_is_returned_with_our_message(create_backend):
    assert "missing" in create_backend().dispatch_ebnf(served.BAD_GRAMMAR).error_message


def test_a_draft_tree_is_walked_across_the_end(create_backend, tokenizer):
    grammar = create_backend(ends={0}).dispatch_regex("a|b")
    a, b = tokenizer.convert_tokens_to_ids(["a", "b"])
    for branch in ([a, tokenizer.eos_token_id, b], [b, 0]):
        grammar.accept_token(branch[0])
        assert allowed(grammar) == [0, tokenizer.eos_token_id]
        assert not grammar.is_terminated()
        for token in branch[1:]:
            grammar.accept_token(token)
        assert grammar.is_terminated()
        for _ in branch:
            grammar.rollback(1)
    assert allowed(grammar) == [a, b]
    with pytest.raises(ValueError, match="forbids"):
        grammar.accept_token(0)


def test_a_failed_step_is_raised_where_sglang_catches_it(create_backend, tokenizer, monkeypatch):
    grammar = create_backend().dispatch_regex(r"(\w+ ?){3,73}!")
    monkeypatch.setattr(cfgdecode.limits, "step_work", 1)
    [decoy] = allowed(grammar)
    assert decoy != tokenizer.eos_token_id
    with pytest.raises(ValueError, match="step_work"):
        grammar.accept_token(decoy)


@pytest.mark.parametrize(
    ("option", "value", "good", "bad"),
    [
        ("disable_any_whitespace", True, '{"ok": true}', '{"ok":true}'),
        ("max_whitespace_cnt", 0, '{"ok":true}', '{"ok": true}'),
        ("max_whitespace_cnt", 2, '{\n "ok":true}', '{\n  "ok":true}'),
        ("whitespace_pattern", r"\t?", '{"ok":\ttrue}', '{"ok": true}'),
    ],
)
def test_the_server_sets_the_whitespace(create_backend, tokenizer, option, value, good, bad):
    backend = create_backend(**{f"constrained_json_{option}": value})
    grammar = backend.dispatch_json(json.dumps(served.VERDICT))
    assert not grammar.try_accept_tokens(tokenizer.encode(bad))
    assert grammar.try_accept_tokens(tokenizer.encode(good))


def test_tokens_are_tried_all_or_nothing(create_backend, tokenizer):
    grammar, end = create_backend().dispatch_regex("12"), tokenizer.eos_token_id
    one, two = tokenizer.encode("12")
    for tokens in ([one, one], [one, two, end, one]):
        assert not grammar.try_accept_tokens(tokens)
        assert (allowed(grammar), grammar.current_token) == ([one], None)
    assert grammar.try_accept_tokens([one, two, end])
    assert (grammar.is_terminated(), grammar.current_token) == (True, end)
    assert not grammar.try_accept_tokens([])


def test_a_larger_grammar_is_charged_more_memory(create_backend):
    words = "|".join(f"word{number**3}" for number in range(2000))
    small, large = (create_backend().dispatch_regex(p).memory_size_bytes() for p in ("a", words))
    assert 0 < small < large - len(words)


@pytest.mark.parametrize(
    ("kind", "text"),
    [("regex", '".*"'), ("ebnf", r'root ::= "\"" .* "\""'), ("json", '{"type": "string"}')],
)
def test_a_framing_token_is_never_text_inside_the_frame(create_backend, tokenizer, kind, text):
    backend, (quote, mark) = create_backend(), tokenizer.convert_tokens_to_ids(['"', "END"])
    token = {"type": "token", "token": mark}
    backend.reserve_framing_tokens([mark])
    plain = getattr(backend, f"dispatch_{kind}")(text)
    framed = backend.compile_framed_grammar(
        plain, lambda content: {"format": {"type": "sequence", "elements": [token, content, token]}}
    )
    assert allowed(framed) == [mark]
    assert not framed.try_accept_tokens([mark, quote, mark])
    assert framed.copy().try_accept_tokens([mark, quote, quote, mark, tokenizer.eos_token_id])
    assert plain.try_accept_tokens([quote, mark])


def test_a_mask_for_the_cpu_is_pinned_wherever_that_is_possible(srt, create_backend):
    srt.utils.is_pin_memory_available = lambda: True
    with mock.patch("torch.full") as full:
        create_backend().allocate_vocab_mask(WIDTH, 1, "cpu")
    assert full.call_args.kwargs["pin_memory"]


def test_what_cannot_work_fails_at_startup(create_backend):
    with pytest.raises(cfgdecode.VocabularyError, match="32000 wide"):
        create_backend(width=32000)
    with pytest.raises(cfgdecode.GrammarError, match="whitespace pattern"):
        create_backend(constrained_json_whitespace_pattern="x")


def test_the_backend_is_wrapped_if_reasoning_has_an_end(create_backend):
    plain = create_backend(reasoning_parser="one without an end token")
    wrapped = create_backend(reasoning_parser="qwen3", enable_strict_thinking=True)
    assert type(wrapped.grammar_backend) is type(plain)
    assert wrapped.enable_strict_thinking
    assert (wrapped.grammar_backend.allocate_vocab_mask(WIDTH, 1, "cpu") == -1).all()
