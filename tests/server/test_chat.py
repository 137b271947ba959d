"""What the model is told of a chat with tools."""

import copy
import json

import pytest
import served

from cfgdecode.server.chat import ChatTemplate
from cfgdecode.server.errors import ApiError
from cfgdecode.server.protocol import ChatRequest
from cfgdecode.server.responses.request import ResponsesRequest

FUNCTION = {"name": "weather", "description": "Looks outside.", "parameters": {"type": "object"}}
CALL = {"name": "weather", "arguments": '{"city": "Rome"}'}
CHAT = {
    "tools": [{"type": "function", "function": FUNCTION}],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Is it warm?"}]},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "a1b2c3d4e", "type": "function", "function": CALL}],
        },
        {"role": "tool", "tool_call_id": "a1b2c3d4e", "content": "31 degrees"},
    ],
}


def prompt(tokenizer, body, kind=ChatRequest):
    request = kind.parse(json.dumps(body).encode())
    return tokenizer.decode(ChatTemplate(tokenizer, None).encode(request)[0].ids)


@pytest.mark.parametrize("name", ["smollm", "tekken"])
def test_tools_calls_and_results_reach_the_prompt(load_tokenizer, name):
    text = prompt(load_tokenizer(name), CHAT)
    for part in ("Looks outside.", "Is it warm?", '{"city": "Rome"}', "31 degrees"):
        assert text.count(part) == 1


def test_a_model_without_tools_is_told_each_result_with_its_call(tokenizer):
    calls = [
        {"id": city, "function": {"name": "weather", "arguments": {"in": city}}} for city in "ABC"
    ]
    results = [{"role": "tool", "tool_call_id": city, "content": city * 2} for city in "BAZ"]
    messages = [CHAT["messages"][0], {"role": "assistant", "tool_calls": calls}, *results]
    assert prompt(tokenizer, CHAT | {"messages": messages}).endswith(
        '\n<tool_call>{"name": "weather", "arguments": {"in": "C"}}</tool_call><|im_end|>\n'
        "<|im_start|>user\n"
        'You have already called weather with {"in": "B"}. It returned: BB\n'
        'You have already called weather with {"in": "A"}. It returned: AA\n'
        "You have already called a tool. It returned: ZZ\n\n"
        "If that is enough, answer now.<|im_end|>\n<|im_start|>assistant\n"
    )
    assert prompt(tokenizer, CHAT).count("<|im_start|>user") == 1


def test_a_call_that_was_cut_off_can_be_sent_back(tokenizer):
    call = {"type": "function_call", "call_id": "a", "name": "weather", "arguments": '{"city": "Ro'}
    assert '{"city": "Ro"}' in prompt(tokenizer, {"input": [call]}, ResponsesRequest)
    with pytest.raises(ApiError, match=r"input\.0\.arguments"):
        prompt(tokenizer, {"input": [call | {"arguments": "Rome"}]}, ResponsesRequest)


def with_template(tokenizer, template):
    tokenizer = copy.copy(tokenizer)
    tokenizer.chat_template = template
    return tokenizer


@pytest.mark.parametrize("template", ["JSON_CALLS", "RAW_CALLS"])
def test_a_responses_items_give_the_prompt_of_the_same_chat(tokenizer, template):
    tokenizer = with_template(tokenizer, getattr(served, template))
    custom = {"name": "note", "input": 'say "warm"'}
    items = [
        {"role": "developer", "content": "Be kind."},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Warm?"}]},
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "I must look."}]},
        {"role": "assistant", "content": [{"type": "output_text", "text": "One moment."}]},
        {"type": "function_call", "call_id": "a", "id": "fc_1", "status": "completed", **CALL},
        {"type": "custom_tool_call", "call_id": "b", **custom},
        {"type": "function_call_output", "call_id": "a", "output": "31 degrees"},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "Noted."},
    ]
    tools = [{"type": "function", **FUNCTION}, {"type": "custom", "name": "note"}]
    body = {"instructions": "Be brief.", "input": items, "tools": tools}
    calls = [{"id": "a", "function": CALL}, {"id": "b", "type": "custom", "custom": custom}]
    turn = {"reasoning_content": "I must look.", "content": "One moment.", "tool_calls": calls}
    messages = [
        {"role": "system", "content": "Be brief.\n\nBe kind."},
        {"role": "user", "content": "Warm?"},
        {"role": "assistant", **turn},
        {"role": "tool", "tool_call_id": "a", "content": "31 degrees"},
        {"role": "tool", "tool_call_id": "b", "content": "Noted."},
    ]
    tools = [*CHAT["tools"], {"type": "custom", "custom": {"name": "note"}}]
    text = prompt(tokenizer, body, ResponsesRequest)
    assert text == prompt(tokenizer, {"messages": messages, "tools": tools})
    for part in ("I must look.", "One moment.", "Rome", "say ", "weather: 31", "note: Noted."):
        assert text.count(part) == 1


@pytest.mark.parametrize(
    ("effort", "expected"),
    [(None, "|"), ("none", "False|"), ("minimal", "True|low"), ("medium", "True|high")],
)
def test_an_effort_becomes_the_nearest_that_the_template_takes(tokenizer, effort, expected):
    check = "{{ raise_exception('') if reasoning_effort not in [nothing, 'low', 'high'] }}"
    tokenizer = with_template(tokenizer, check + "{{ thinking }}|{{ reasoning_effort }}")
    assert prompt(tokenizer, CHAT | {"reasoning_effort": effort}) == expected


def test_a_template_gets_its_variables_and_may_refuse_a_chat(tokenizer):
    template = "{{ raise_exception('too sad') if mood == 'sad' }}Be {{ mood }}"
    tokenizer = with_template(tokenizer, template)
    assert prompt(tokenizer, CHAT | {"chat_template_kwargs": {"mood": "glad"}}) == "Be glad"
    for variables, message in [({"mood": "sad"}, "too sad"), ({"chat_template": "x"}, "variable")]:
        with pytest.raises(ApiError, match=message):
            prompt(tokenizer, CHAT | {"chat_template_kwargs": variables})


def test_a_template_that_always_loops_over_tools_serves_a_chat_without(tokenizer):
    tokenizer = with_template(tokenizer, "{% for t in tools %}{% endfor %}Think: {{ thinking }}")
    body = {"messages": served.QUESTION, "reasoning_effort": "low"}
    assert prompt(tokenizer, body) == "Think: True"


def test_of_several_templates_the_one_in_use_gives_the_format(tokenizer):
    templates = {"default": tokenizer.chat_template, "tool_use": served.RAW_CALLS}
    chat = ChatTemplate(with_template(tokenizer, templates), None)
    for tools in ([], CHAT["tools"]):
        request = ChatRequest(messages=served.QUESTION, tools=tools)
        assert chat.encode(request)[1].is_plain == (not tools)


def test_a_variable_that_breaks_the_format_is_named(tokenizer):
    with pytest.raises(ApiError) as caught:
        prompt(tokenizer, CHAT | {"chat_template_kwargs": {"eos_token": 5}})
    assert caught.value.param == "chat_template_kwargs"


def test_an_image_is_refused(tokenizer):
    message = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}
    with pytest.raises(ApiError, match=r"messages\.0\.content\.0\.type: .*'text'"):
        prompt(tokenizer, {"messages": [message]})


@pytest.mark.parametrize("name", ["smollm", "tekken"])
@pytest.mark.parametrize("key", ["parameters", "input_schema", "inputSchema"])
def test_every_shape_of_tool_is_described_alike(load_tokenizer, name, key):
    tool = {"name": "weather", "description": "Looks outside.", key: FUNCTION["parameters"]}
    tokenizer = load_tokenizer(name)
    assert prompt(tokenizer, CHAT | {"tools": [tool]}) == prompt(tokenizer, CHAT)
    with pytest.raises(ApiError, match='unknown key "args"'):
        prompt(tokenizer, CHAT | {"tools": [tool | {"args": {}}]})


def test_a_tool_format_that_the_model_cannot_be_told_of_is_refused(tokenizer):
    with pytest.raises(ValueError, match="does not describe tools"):
        ChatTemplate(tokenizer, "llama3")
