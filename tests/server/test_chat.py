"""What the model is told of a chat with tools."""

import copy
import json

import pytest

from cfgdecode.server.chat import ChatTemplate
from cfgdecode.server.errors import ApiError
from cfgdecode.server.protocol import ChatRequest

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


def prompt(tokenizer, body):
    request = ChatRequest.parse(json.dumps(body).encode())
    return tokenizer.decode(ChatTemplate(tokenizer, None).encode(request))


@pytest.mark.parametrize(("name", "tool_format"), [("smollm", "hermes"), ("tekken", "mistral")])
def test_tools_calls_and_results_reach_the_prompt(load_tokenizer, name, tool_format):
    tokenizer = load_tokenizer(name)
    text = prompt(tokenizer, CHAT)
    for part in ("Looks outside.", "Is it warm?", '{"city": "Rome"}', "31 degrees"):
        assert text.count(part) == 1
    assert ChatTemplate(tokenizer, None).tool_format == tool_format


def test_a_template_gets_its_variables_and_may_refuse_a_chat(tokenizer):
    tokenizer = copy.copy(tokenizer)
    tokenizer.chat_template = "{{ raise_exception('too sad') if mood == 'sad' }}Be {{ mood }}"
    assert prompt(tokenizer, CHAT | {"chat_template_kwargs": {"mood": "glad"}}) == "Be glad"
    for variables, message in [({"mood": "sad"}, "too sad"), ({"chat_template": "x"}, "variable")]:
        with pytest.raises(ApiError, match=message):
            prompt(tokenizer, CHAT | {"chat_template_kwargs": variables})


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
