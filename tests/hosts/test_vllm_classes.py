"""The plugin under vLLM's own validation, scheduler-side manager and parsers, without a model.

This needs only vLLM's Python files, so it runs on a CUDA build without a GPU. Skipped without vLLM.
"""

import json
from unittest import mock

import pytest
import served
from hosts import stand_ins

vllm = pytest.importorskip("vllm")

POINT = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
TOOLS = [{"type": "function", "function": {"name": "go", "parameters": POINT, "strict": True}}]


@pytest.fixture(scope="module", autouse=True)
def plugin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFGDECODE_VLLM", "1")
        stand_ins.load_plugin("vllm.general_plugins")


class Engine:
    def __init__(self, tokenizer, drafts=0, **options):
        from vllm.config import StructuredOutputsConfig
        from vllm.v1 import structured_output

        self.tokenizer, self.config = tokenizer, mock.Mock()
        self.config.structured_outputs_config = StructuredOutputsConfig(**options)
        self.config.scheduler_config.max_num_seqs = 4
        self.config.num_speculative_tokens = self.config.num_spec_tokens_for_verification = drafts
        model = self.config.model_config
        model.is_diffusion = model.skip_tokenizer_init = False
        model.get_vocab_size = lambda: len(tokenizer)
        with mock.patch.object(structured_output, "cached_tokenizer_from_config") as load:
            load.return_value = tokenizer
            self.manager = structured_output.StructuredOutputManager(self.config)

    def start(self, options):
        """The parameters are serialised between vLLM's API process and its engine."""
        from vllm.sampling_params import SamplingParams, StructuredOutputsParams
        from vllm.v1.request import Request
        from vllm.v1.serial_utils import MsgpackDecoder, MsgpackEncoder

        options = StructuredOutputsParams(**options) if isinstance(options, dict) else options
        params, config = SamplingParams(structured_outputs=options), self.config
        params._validate_structured_outputs(
            config.model_config, config.structured_outputs_config, self.tokenizer
        )
        params.update_from_generation_config({}, self.tokenizer.eos_token_id)
        params = MsgpackDecoder(SamplingParams).decode(MsgpackEncoder().encode(params))
        request = Request("request", [1], params, None)
        self.manager.grammar_init(request)
        request.structured_output_request._grammar.result()
        assert type(request.structured_output_request.grammar).__module__ == "cfgdecode.hosts.vllm"
        return request

    def allowed(self, request, draft=()):
        drafts = {"request": list(draft)} if draft else {}
        mask = self.manager.grammar_bitmask({"request": request}, ["request"], drafts)
        return [stand_ins.allowed_in(row) for row in mask[: len(draft) + 1]]

    def takes(self, options, *pieces):
        """Whether the masks allow `pieces`, which are texts and token ids, and then the end."""
        request = self.start(options)
        for piece in (*pieces, self.tokenizer.eos_token_id):
            is_text = isinstance(piece, str)
            for token in (
                self.tokenizer.encode(piece, add_special_tokens=False) if is_text else [piece]
            ):
                if token not in self.allowed(request)[0]:
                    return False
                assert request.structured_output_request.grammar.accept_tokens("request", [token])
        return True


def chat_request(**fields):
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest

    return ChatCompletionRequest(model="model", messages=served.QUESTION, **fields)


def test_a_request_keeps_its_options_and_its_meaning(tokenizer):
    engine = Engine(tokenizer)
    for options, good, bad in [
        ({"json": POINT}, '{"x":  1}', '{"x": 1, "y": 2}'),
        ({"json": POINT, "disable_additional_properties": True}, '{"x": 1}', '{"x": 1, "y": 2}'),
        ({"json": POINT, "disable_any_whitespace": True}, '{"x":1}', '{"x": 1}'),
        ({"json_object": True, "whitespace_pattern": " ?"}, '{"y": 1}', '{"y":  1}'),
        ({"regex": r"\d."}, "1\n", "٣a"),
        ({"choice": ["a", "b"]}, "b", "c"),
        ({"grammar": served.ISO_EBNF}, "x := 1;", "x := 1"),
    ]:
        assert (engine.takes(options, good), engine.takes(options, bad)) == (True, False), options


def test_the_options_of_the_server_hold(tokenizer):
    options = {"disable_any_whitespace": True, "disable_additional_properties": True}
    engine = Engine(tokenizer, backend="guidance", **options)
    texts = ['{"x":1}', '{"x": 1}', '{"x":1,"y":2}']
    assert [engine.takes({"json": POINT}, text) for text in texts] == [True, False, False]


def test_a_bad_constraint_fails_validation(tokenizer):
    from vllm.exceptions import VLLMValidationError

    with pytest.raises(VLLMValidationError, match="missing"):
        Engine(tokenizer).start({"grammar": served.BAD_GRAMMAR})


def test_the_masks_of_a_draft_leave_the_grammar_where_it_was(tokenizer):
    engine, (one, two) = Engine(tokenizer, drafts=2), tokenizer.encode("12")
    request = engine.start({"regex": "12"})
    assert engine.allowed(request, [one, two]) == [[one], [two], [tokenizer.eos_token_id]]
    assert not request.structured_output_request.grammar.accept_tokens("request", [one, one])
    assert engine.allowed(request) == [[one]]


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_request_of_mistrals_parser_works(tmp_path, choice):
    from vllm.parser.mistral import MistralParser
    from vllm.tokenizers.mistral import MistralTokenizer

    tokenizer = MistralTokenizer.from_pretrained(served.mistral_v13_file(tmp_path).parent)
    request = MistralParser(tokenizer).adjust_request(chat_request(tools=TOOLS, tool_choice=choice))
    engine, options = Engine(tokenizer), request.structured_outputs
    calls, arguments = map(tokenizer.tokenizer.get_special_token, ["[TOOL_CALLS]", "[ARGS]"])
    assert engine.takes(options, calls, "go", arguments, '{"x": 1}')
    assert not engine.takes(options, calls, "go", arguments, '{"x": "1"}')
    assert engine.takes(options, "Hello") == (choice == "auto")


def test_a_request_of_coheres_parser_works(tokenizer):
    cohere = pytest.importorskip("vllm.parser.cohere_command", exc_type=ImportError)
    tag = cohere.convert_schema_to_structural_tags(POINT, TOOLS, "Cohere2ForCausalLM")
    engine, options = Engine(tokenizer), {"structural_tag": tag}
    for value, is_valid in [({"x": 1}, True), ({"x": "1"}, False), ({"x": 1, "y": 2}, False)]:
        calls = json.dumps([{"tool_call_id": "0", "tool_name": "go", "parameters": value}])
        assert engine.takes(options, f"Hm.<|START_ACTION|>{calls}<|END_ACTION|>") == is_valid
        answer = f"<|START_RESPONSE|>{json.dumps(value)}<|END_RESPONSE|>"
        assert engine.takes(options, answer) == is_valid


@pytest.mark.parametrize(
    ("grammar", "text"), [(served.ISO_EBNF, "x := 1;"), (served.LARK, "(1,2)")]
)
def test_automatic_tools_are_merged_with_a_grammar_wherever_vllm_can(tokenizer, grammar, text):
    from vllm.parser import ParserManager

    parser = ParserManager.get_parser("hermes", enable_auto_tools=True)(tokenizer)
    fields = {"tool_choice": "auto", "structured_outputs": {"grammar": grammar}}
    options = parser.adjust_request(chat_request(tools=TOOLS, **fields)).structured_outputs
    call = '<tool_call>\n{"name": "go", "arguments": {"x": 1}}\n</tool_call>'
    engine = Engine(tokenizer)
    merges = grammar == served.LARK or vllm.__version_tuple__ >= (0, 36)
    assert [engine.takes(options, each) for each in (call, text, "Hi")] == [merges, True, False]
