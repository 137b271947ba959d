"""The backend, created and driven by SGLang's own classes. Skipped without SGLang."""

import argparse
import json
import re
from types import SimpleNamespace
from unittest import mock

import pytest
import served
import torch

import cfgdecode

base = pytest.importorskip("sglang.srt.constrained.base_grammar_backend")

WIDTH = 49216  # Padded, as many models' logits are.


@pytest.fixture(scope="module", autouse=True)
def load_plugins():
    from sglang.srt.plugins import load_plugins

    load_plugins()


def backend_for(tokenizer, **options):
    from sglang.srt.runtime_context import get_context
    from sglang.srt.server_args import ServerArgs

    arguments = ServerArgs(model_path=served.MODEL, grammar_backend="cfgdecode", **options)
    # Publishing the arguments in earnest would import every model's libraries.
    bags = {"serving": arguments, "exec": SimpleNamespace(kernel=arguments)}
    with mock.patch.object(type(get_context()), "config_bag", lambda _, name: bags[name]):
        return base.create_grammar_backend(arguments, tokenizer, WIDTH, {tokenizer.eos_token_id})


@pytest.fixture
def backend(tokenizer):
    return backend_for(tokenizer)


def grammar_for(backend, kind, text, reasons=False):
    """As SGLang's grammar manager gets one."""
    grammar, was_cached = backend.get_cached_or_future_value((kind, text), reasons)
    if not was_cached:
        grammar = grammar.result()
        backend.set_cache((kind, text), grammar.copy())
    return grammar


def masked(grammar, logits):
    """Row 1 has the grammar, and row 0 has none."""
    mask = grammar.allocate_vocab_mask(vocab_size=WIDTH, batch_size=2, device="cpu")
    grammar.fill_vocab_mask_batched([base.GrammarRow(1, grammar)], mask)
    base.GrammarMask(grammar, grammar.move_vocab_mask(mask, "cpu")).apply(logits)
    assert logits[0].isfinite().all()
    return logits[1]


def allowed(grammar):
    return masked(grammar, torch.zeros(2, WIDTH)).isfinite().nonzero().flatten().tolist()


def write(grammar, tokenizer):
    generator, tokens = torch.Generator().manual_seed(0), []
    while not grammar.is_terminated():
        tokens.append(int(masked(grammar, torch.randn(2, WIDTH, generator=generator)).argmax()))
        grammar.accept_token(tokens[-1])
        assert grammar.current_token == tokens[-1]
    return tokenizer.decode(tokens[:-1])


def test_the_command_line_takes_our_name():
    from sglang.srt.server_args import ServerArgs

    parser = argparse.ArgumentParser()
    ServerArgs.add_cli_args(parser)
    arguments = parser.parse_args(["--model-path", "model", "--grammar-backend", "cfgdecode"])
    assert arguments.grammar_backend == "cfgdecode"


@pytest.mark.parametrize(
    ("kind", "text", "judge"),
    [
        ("ebnf", served.ISO_EBNF, served.matches(served.ASSIGNMENT)),
        ("json", json.dumps(served.Flag.model_json_schema()), served.is_flag),
        ("regex", "[0-9]{4}", served.matches("[0-9]{4}")),
        (
            "structural_tag",
            json.dumps(served.TAGGED_VERDICT),
            served.matches(f"<verdict>{served.VERDICT_TEXT}</verdict>"),
        ),
    ],
)
def test_a_fresh_and_a_cached_grammar_each_give_a_valid_text(backend, tokenizer, kind, text, judge):
    for is_cached in (False, True):
        grammar = grammar_for(backend, kind, text)
        assert judge(write(grammar, tokenizer))
        assert grammar.grammar_stats.is_cache_hit == is_cached


def test_any_json_takes_an_array(backend, tokenizer):
    assert tokenizer.encode("[")[0] in allowed(grammar_for(backend, "json", "$$ANY$$"))


def test_a_bad_grammar_carries_our_message(backend):
    grammar = grammar_for(backend, "ebnf", served.BAD_GRAMMAR)
    assert isinstance(grammar, base.InvalidGrammarObject)
    assert "missing" in grammar.error_message


def test_a_draft_is_rolled_back_across_the_end(backend, tokenizer):
    grammar = grammar_for(backend, "regex", "a|b")
    a, b = tokenizer.convert_tokens_to_ids(["a", "b"])
    for token in (a, tokenizer.eos_token_id, b):
        grammar.accept_token(token)
    for _ in range(3):
        grammar.rollback(1)
    assert allowed(grammar) == [a, b]
    with pytest.raises(ValueError, match="forbids"):
        grammar.accept_token(tokenizer.eos_token_id)


def test_a_failed_step_is_raised_where_sglang_catches_it(backend, tokenizer, monkeypatch):
    grammar = grammar_for(backend, "regex", r"(\w+ ?){3,77}!")
    monkeypatch.setattr(cfgdecode.limits, "step_work", 1)
    [token] = allowed(grammar)
    assert token != tokenizer.eos_token_id  # SGLang would finish with "stop".
    with pytest.raises(ValueError, match="step_work"):
        grammar.accept_token(token)


def test_whitespace_can_be_turned_off(tokenizer):
    backend = backend_for(tokenizer, constrained_json_disable_any_whitespace=True)
    text = write(grammar_for(backend, "json", json.dumps(served.VERDICT)), tokenizer)
    assert re.fullmatch('{"ok": (true|false)}', text)


def test_the_grammar_starts_after_the_reasoning(tokenizer):
    backend = backend_for(tokenizer, reasoning_parser="qwen3")
    grammar = grammar_for(backend, "regex", "[0-9]{4}", reasons=True)
    for token in tokenizer.encode("Well") + tokenizer.encode("</think>"):
        assert len(allowed(grammar)) == WIDTH
        grammar.accept_token(token)
    assert write(grammar, tokenizer).isdigit()


def test_strict_thinking_ends_the_reasoning_at_its_budget(tokenizer, monkeypatch):
    monkeypatch.setenv("SGLANG_MAX_THINK_TOKENS", "2")
    backend = backend_for(tokenizer, reasoning_parser="qwen3", enable_strict_thinking=True)
    grammar = grammar_for(backend, "regex", "[0-9]{4}", reasons=True)
    assert re.search("</think>[0-9]{4}$", write(grammar, tokenizer))


needs_1_0 = pytest.mark.skipif(
    not hasattr(base.BaseGrammarObject, "try_accept_tokens"), reason="this came with SGLang 1.0"
)


def test_no_hook_of_a_request_is_left_to_its_default(backend):
    ours = type(grammar_for(backend, "regex", "a"))
    hooks = [name for name in vars(base.BaseGrammarObject) if not name.startswith("_")]
    left = {name for name in hooks if getattr(ours, name) is getattr(base.BaseGrammarObject, name)}
    # SGLang 0.5 has three hooks for jumps, and never calls them.
    assert {name for name in left if "jump" not in name} == {
        "fill_vocab_mask_batched",
        "finished",
        "maybe_init_reasoning",
    }


@needs_1_0
@pytest.mark.parametrize(("pattern", "is_a_call"), [("<tool_call>[0-9]", True), ("[0-9]", False)])
def test_the_opener_of_an_allowed_call_ends_the_reasoning(tokenizer, pattern, is_a_call):
    backend = backend_for(tokenizer, reasoning_parser="qwen3")
    grammar = grammar_for(backend, "regex", pattern, reasons=True)
    for token in tokenizer.encode("Well") + tokenizer.encode("<tool_call>"):
        grammar.accept_token(token)
    assert len(allowed(grammar)) == (10 if is_a_call else WIDTH)
    grammar.rollback(1)
    assert len(allowed(grammar)) > 49000


@needs_1_0
def test_the_cache_is_charged_a_grammars_own_size(backend):
    grammar = grammar_for(backend, "regex", "[a-f]+")
    assert 0 < grammar.memory_size_bytes() < backend.cache_size_bytes < 1 << 19


@pytest.mark.parametrize(
    "name", ["InklingAnswerFrame", pytest.param("MuseAnswerFrame", marks=needs_1_0)]
)
def test_an_answer_frame_holds_the_grammar(tokenizer, name):
    """The frames name their models' ids. Here those are made ordinary tokens, which spell "x"."""
    from cfgdecode.hosts.sglang import Backend
    from cfgdecode.tokenizers.token_list import TokenList

    frame = getattr(pytest.importorskip("sglang.srt.parser.answer_frame"), name)()
    marks, end = frame.framing_token_ids(), 256
    texts = [bytes([i]) if i < end else b"x" if i in marks else None for i in range(max(marks) + 1)]
    with mock.patch("cfgdecode.hosts.sglang.cached_token_list") as read:
        read.return_value = TokenList(tuple(texts), {}, (end,))
        backend = Backend(None, len(texts))
    backend.reserve_framing_tokens(marks)
    framed = backend.compile_framed_grammar(
        backend.dispatch_regex("x!"),
        lambda content: frame.structural_tag(content, in_answer_block=False, max_think_tokens=2),
    )
    if name == "InklingAnswerFrame":
        thinking, opening, closing = [200001, 200008], [200001, 200004], [200010]
        after_thinking = closing
    else:
        thinking, opening, closing = [*b" to=self", 200023], [*b" to=user", 200023], []
        after_thinking = [200007, 200022, *b"assistant"]
    assert not framed.try_accept_tokens([*thinking, *b"hmm"])
    assert framed.try_accept_tokens([*thinking, *b"hm", *after_thinking, *opening])
    assert not any(framed.try_accept_tokens([mark]) for mark in marks)
    assert framed.try_accept_tokens([*b"x!", *closing, end])
