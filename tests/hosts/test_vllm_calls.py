"""The vLLM adapter through vLLM's calling sequence, against stand-ins for vLLM's modules."""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, product
from operator import attrgetter
from types import SimpleNamespace
from unittest import mock

import pytest
import served
from hosts import stand_ins

import cfgdecode

WIDTH = 49216  # Padded, as many models' logits are.


@pytest.fixture
def vllm(monkeypatch, request):
    monkeypatch.setenv("CFGDECODE_VLLM", "1")
    with stand_ins.installed("vllm", stand_ins.vllm(*getattr(request, "param", ()))) as module:
        yield module


class Engine:
    """Makes the calls of vLLM's API process and of its scheduler."""

    def __init__(self, vllm, tokenizer, backend="auto", compact=False, closed=False):
        stand_ins.load_plugin("vllm.general_plugins")
        self.vllm, self.tokenizer = vllm, tokenizer
        self.config = SimpleNamespace(
            backend=backend, disable_any_whitespace=compact, disable_additional_properties=closed
        )
        config = SimpleNamespace(structured_outputs_config=self.config)
        self.backend = vllm.v1.structured_output.XgrammarBackend(config, tokenizer, WIDTH)
        self.mask = self.backend.allocate_token_bitmask(2)

    def validate(self, **constraint):
        params = self.vllm.sampling_params.SamplingParams(**constraint)
        model_config = SimpleNamespace(get_vocab_size=lambda: WIDTH)
        params._validate_structured_outputs(model_config, self.config, self.tokenizer)
        return params.structured_outputs

    def start(self, stop_token_ids=None, **constraint):
        options = self.validate(**constraint)
        assert options._backend == "xgrammar"
        key = self.vllm.v1.structured_output.request.get_structured_output_key(options)
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(self.backend.compile_grammar, *key, stop_token_ids).result()

    def allowed(self, grammar):
        grammar.fill_bitmask(self.mask, 1)
        assert (self.mask[0] == -1).all()
        return stand_ins.allowed_in(self.mask[1])

    def takes(self, text, **constraint):
        tokens = [*self.tokenizer.encode(text), self.tokenizer.eos_token_id]
        return self.start(**constraint).accept_tokens("request", tokens)

    def write(self, grammar):
        """Takes random tokens, and closes each string or object as soon as it may."""
        rng, tokens = random.Random(0), []
        closers = self.tokenizer.convert_tokens_to_ids([self.tokenizer.eos_token, "}", '"'])
        while not grammar.is_terminated() and len(tokens) < 500:
            allowed = self.allowed(grammar)
            tokens.append(next((t for t in closers if t in allowed), rng.choice(allowed)))
            assert grammar.accept_tokens("request", tokens[-1:])
        assert tokens[-1] == self.tokenizer.eos_token_id
        return self.tokenizer.decode(tokens[:-1])


@pytest.fixture
def engine(vllm, tokenizer):
    return Engine(vllm, tokenizer)


@pytest.mark.parametrize("vllm", [["0.32.0"], ["0.36.0"], ["0.99.0"]], indirect=True, ids=str)
def test_the_plugin_patches_vllm_only_when_asked(vllm, monkeypatch):
    def backends():
        package = vllm.v1.structured_output
        classes = package.XgrammarBackend, package.backend_xgrammar.XgrammarBackend
        return {each.__module__ for each in classes}

    monkeypatch.delenv("CFGDECODE_VLLM")
    stand_ins.load_plugin("vllm.general_plugins")
    monkeypatch.setenv("CFGDECODE_VLLM", "yes")
    with pytest.raises(cfgdecode.Error, match="must be 0 or 1"):
        stand_ins.load_plugin("vllm.general_plugins")
    assert backends() == {stand_ins.__name__}
    monkeypatch.setenv("CFGDECODE_VLLM", "1")
    stand_ins.load_plugin("vllm.general_plugins")
    assert backends() == {"cfgdecode.hosts.vllm"}


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        ("v1.structured_output", "XgrammarBackend", None),
        ("v1.structured_output.backend_xgrammar", "validate_xgrammar_grammar", None),
        ("v1.structured_output.backend_types", "StructuredOutputGrammar", None),
        ("v1.structured_output.request", "get_structured_output_key", lambda params, more: None),
        ("sampling_params.SamplingParams", "_validate_structured_outputs", None),
        ("v1.structured_output.backend_types.StructuredOutputBackend", "destroy", lambda _, n: n),
        ("v1.structured_output.backend_types.StructuredOutputGrammar", "fork", lambda _: None),
    ],
)
def test_a_changed_attachment_point_is_named_and_nothing_is_patched(vllm, owner, name, value):
    owner = attrgetter(owner)(vllm)
    if value is None:
        delattr(owner, name)
    else:
        setattr(owner, name, value)
        owner.__abstractmethods__ = {name}
    with pytest.raises(cfgdecode.Error, match=f"cannot attach to vLLM 0.36.0: .*{name}"):
        stand_ins.load_plugin("vllm.general_plugins")
    stock = vllm.v1.structured_output.backend_xgrammar.XgrammarBackend
    assert stock.__module__ == stand_ins.__name__


@pytest.mark.parametrize("name", served.STRUCTURED_OUTPUTS)
def test_each_request_type_gives_a_valid_text_and_again_after_a_reset(engine, name):
    constraint, judge = served.STRUCTURED_OUTPUTS[name]
    grammar = engine.start(**constraint)
    text = engine.write(grammar)
    assert judge(text)
    grammar.reset()
    assert engine.write(grammar) == text
    engine.backend.destroy()


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"grammar": served.BAD_GRAMMAR}, "missing"),
        ({"regex": r"\x04"}, "cannot spell"),
        ({"structural_tag": "{"}, "not JSON"),
        ({"json": "{"}, "not JSON"),
        ({"json": {}, "whitespace_pattern": "x+"}, "whitespace pattern"),
    ],
)
def test_a_bad_constraint_fails_validation(vllm, engine, constraint, message):
    with pytest.raises(vllm.exceptions.VLLMValidationError, match=message):
        engine.validate(**constraint)


def test_another_backend_refuses_only_constrained_requests(vllm, tokenizer):
    engine = Engine(vllm, tokenizer, backend="guidance")
    assert engine.validate() is None
    with pytest.raises(vllm.exceptions.VLLMValidationError, match="guidance"):
        engine.validate(regex="a")


def test_whitespace_is_turned_off_for_the_whole_server(vllm, tokenizer):
    engine = Engine(vllm, tokenizer, compact=True)
    assert engine.write(engine.start(json=served.VERDICT)) in ('{"ok":true}', '{"ok":false}')


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"disable_any_whitespace": True}, '{"ok":[a-z]+}'),
        ({"whitespace_pattern": "\n"}, '{\n"ok"\n:\n[a-z]+\n}'),
        ({"whitespace_pattern": " ", "disable_any_whitespace": True}, '{ "ok" : [a-z]+ }'),
    ],
)
def test_a_request_sets_its_own_whitespace(engine, options, pattern):
    assert re.fullmatch(pattern, engine.write(engine.start(json=served.VERDICT, **options)))
    assert engine.takes('{"ok":  true}', json=served.VERDICT)


def test_a_request_means_what_it_does_to_xgrammar(vllm, engine, tokenizer):
    schema = {"properties": {"a": {}}}
    guidance = Engine(vllm, tokenizer, backend="guidance", closed=True)
    for each, option in [(engine, False), (engine, True), (guidance, False)]:
        assert each.takes('{"a": 1}', json=schema, disable_additional_properties=option)
        assert not each.takes('{"b": 1}', json=schema, disable_additional_properties=option)
    assert engine.takes("1\n", regex=r"\d.")
    assert not engine.takes("٣.", regex=r"\d.")


def test_what_vllm_passes_to_llguidance_has_its_meaning(vllm, engine, tokenizer):
    plain = {"properties": {"url": {"type": "string", "pattern": "^https://"}}}
    passed_on = {"properties": plain["properties"] | {"n": {"type": "integer", "multipleOf": 2}}}
    link, other = '{"url": "https://a.org"}', '{"b": 1}'
    assert not engine.takes(link, json=plain)
    assert engine.takes(link, json=passed_on)
    assert engine.takes(other, json=passed_on)
    assert not engine.takes(other, json=passed_on, disable_additional_properties=True)
    assert Engine(vllm, tokenizer, backend="guidance", closed=True).takes(link, json=plain)


@pytest.fixture(scope="module")
def mistral(tmp_path_factory):
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    return MistralTokenizer.from_file(served.mistral_v13_file(tmp_path_factory.mktemp("tekken")))


@pytest.mark.parametrize("template", ["base", "think", "plain_think"])
@pytest.mark.parametrize("choice", ["auto", "required", "none", "auto, or JSON"])
def test_mistrals_grammars_mean_what_they_do_to_llguidance(vllm, mistral, template, choice):
    import llguidance
    from mistral_common.guidance.grammar_factory import JINJA_PATHS, GrammarFactory
    from mistral_common.protocol.instruct.request import ChatCompletionRequest

    schema = {"type": "object", "properties": {"a": {"type": "null"}}}
    function = {"name": "f", "parameters": schema, "strict": template != "base"}
    fields = {"tools": [{"function": function}], "tool_choice": choice.split(",")[0]}
    if "JSON" in choice:
        fields["response_format"] = {"type": "json_object"}
    factory, tekken = GrammarFactory(mistral), mistral.instruct_tokenizer.tokenizer
    text = factory.get_grammar_for_chat_request(
        request=ChatCompletionRequest(messages=served.QUESTION, **fields),
        template=JINJA_PATHS[template].read_text(),
    )
    tokenizer = mock.NonCallableMock(["tokenizer"], tokenizer=tekken, is_tekken=True)
    grammar = Engine(vllm, tokenizer).start(grammar=text)
    judge = llguidance.LLMatcher(factory.llg_tokenizer, text, log_level=0)

    def spell(piece):
        is_special = re.fullmatch(r"\[/?[A-Z_]+]", piece)
        return (
            [tekken.get_special_token(piece)] if is_special else tekken.encode(piece, False, False)
        )

    call = ["[TOOL_CALLS]", "f", "[ARGS]", '{"a": null, "other": 1}']
    thoughts = [[], ["[THINK]", "Hm.", "[/THINK]"], ["<think>Hm.</think>"], ["[THINK]", "Hm."]]
    answers = [["Hi"], call, call * 2, ["Hi", *call], call[:3], ['{"b": 1}'], ["Hi", "[INST]"]]
    verdicts = set()
    for thought, answer in product(thoughts, answers):
        tokens = [*chain.from_iterable(map(spell, thought + answer)), tekken.eos_id]
        twin = judge.deep_copy()
        verdicts.add(verdict := twin.consume_tokens(tokens[:-1]) and twin.is_accepting())
        assert (grammar.validate_tokens(tokens) == tokens) == verdict, thought + answer
    assert verdicts == {True, False}


def test_tokens_that_are_not_all_accepted_change_nothing(engine, tokenizer):
    grammar, end = engine.start(regex="12"), tokenizer.eos_token_id
    one, two = tokenizer.encode("12")
    for tokens in ([one, one], [one, two, two], [one, end], [one, -1]):
        assert not grammar.accept_tokens("request", tokens)
        assert engine.allowed(grammar) == [one]
    assert grammar.accept_tokens("request", [one, two, end, one])
    assert grammar.is_terminated()


def test_a_draft_is_validated_accepted_and_rolled_back(engine, tokenizer):
    grammar, end = engine.start(regex="[12]3"), tokenizer.eos_token_id
    one, two, three = tokenizer.encode("123")
    assert grammar.validate_tokens([one, two, three]) == [one]
    draft = grammar.validate_tokens([two, three, end, one])
    masks = []
    for token in draft:
        assert not grammar.is_terminated()  # vLLM would allow every token from here on.
        masks.append(engine.allowed(grammar))
        assert grammar.accept_tokens("request", [token])
    assert masks == [[one, two], [three], [end]]
    assert grammar.is_terminated()
    grammar.rollback(len(draft))
    assert engine.allowed(grammar) == [one, two]
    assert not grammar.accept_tokens("request", [three])


def test_a_stop_token_is_allowed_only_where_the_text_may_end(engine, tokenizer):
    comma, semicolon = tokenizer.convert_tokens_to_ids([",", ";"])
    grammar = engine.start({comma, tokenizer.eos_token_id, 10**6}, regex="[,;]")
    assert engine.allowed(grammar) == [semicolon]
    assert grammar.accept_tokens("request", [semicolon])
    assert engine.allowed(grammar) == [tokenizer.eos_token_id, comma]


def test_a_failed_step_rejects_a_token_and_raises_nothing(engine, monkeypatch, caplog):
    grammar = engine.start(regex=r"(\w+ ?){3,71}!")
    monkeypatch.setattr(cfgdecode.limits, "step_work", 1)
    [decoy] = engine.allowed(grammar)
    assert not grammar.accept_tokens("request", [decoy])
    assert "step_work" in caplog.text
