"""The plugin inside a real vLLM server. Skipped without vLLM; cfgdecode must be installed."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec

import jsonschema
import openai
import pytest
import served

pytestmark = pytest.mark.skipif(find_spec("vllm") is None, reason="vLLM is not installed")

NGRAM = '{"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3, "prompt_lookup_min": 1}'  # noqa: E501
TOOL_PARSERS = {"plain": "qwen3_coder", "speculative": "hermes"}
BOOKING = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "pattern": "^[A-Z][a-z]{2,9}$"},
        "nights": {"type": "integer", "minimum": 1, "maximum": 9},
        "meals": {"type": "array", "items": {"enum": ["lunch", "dinner"]}, "uniqueItems": True},
    },
    "required": ["city", "nights", "meals"],
}
BOOK = [{"role": "user", "content": "Book Paris for 3 nights, with dinner."}]


@pytest.fixture(scope="module", params=TOOL_PARSERS)
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def client(mode):
    port = served.free_port()
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", served.MODEL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--enforce-eager"]
    command += ["--max-model-len", "512", "--max-num-seqs", "4"]
    command += ["--enable-auto-tool-choice", "--tool-call-parser", TOOL_PARSERS[mode]]
    if mode == "speculative":
        command += ["--speculative-config", NGRAM]
    environment = os.environ | {"CFGDECODE_VLLM": "1", "VLLM_NO_USAGE_STATS": "1"}
    with subprocess.Popen(command, env=environment) as server:
        try:
            client = served.client_for(port)
            while not is_up(client):
                assert server.poll() is None, "vLLM exited"
                time.sleep(1)
            yield client
        finally:
            server.terminate()


def is_up(client):
    with suppress(openai.APIConnectionError):
        return client.models.list()


def ask(client, constraint, messages=served.QUESTION, **options):
    [choice] = client.chat.completions.create(
        model=served.MODEL,
        messages=messages,
        **{"max_tokens": 80, "temperature": 0, **options},
        extra_body={"structured_outputs": constraint},
    ).choices
    assert choice.finish_reason == "stop"
    return choice.message.content


def test_every_request_type_at_once(client):
    constraints, judges = zip(*served.STRUCTURED_OUTPUTS.values(), strict=True)
    with ThreadPoolExecutor(len(constraints)) as pool:
        texts = list(pool.map(lambda constraint: ask(client, constraint), constraints))
    assert [text for text, judge in zip(texts, judges, strict=True) if not judge(text)] == []


def test_drafts_that_leave_the_grammar_are_taken_back(client, mode):
    text = '{"colours": ["red", "red", "green", "red", "pink", "blue"]}'
    messages = [{"role": "user", "content": f"Repeat this: {text}"}]
    assert served.is_flag(ask(client, {"json": served.Flag.model_json_schema()}, messages))
    with urllib.request.urlopen(str(client.base_url.join("/metrics"))) as response:
        counts = re.findall(r"num_accepted_tokens_total{.*} (\S+)", response.read().decode())
    assert (sum(map(float, counts)) > 0) == (mode == "speculative")


def test_a_stop_token_of_the_request_cannot_cut_the_text(client, tokenizer):
    [choice] = client.completions.create(
        model=served.MODEL,
        prompt="1, 2, 3",
        temperature=0,
        extra_body={
            "structured_outputs": {"regex": "[,;] [0-9]"},
            "stop_token_ids": tokenizer.encode(","),
        },
    ).choices
    assert re.match("; [0-9]", choice.text)


def test_a_named_tool_is_called(client):
    tool = {"type": "function", "function": {"name": "judge", "parameters": served.VERDICT}}
    reply = client.chat.completions.create(
        model=served.MODEL,
        messages=served.QUESTION,
        temperature=0,
        tools=[{"type": "function", "function": tool["function"] | {"strict": True}}],
        tool_choice={"type": "function", "function": {"name": "judge"}},
    )
    call = reply.choices[0].message.tool_calls[0].function
    assert call.name == "judge"
    assert re.fullmatch(served.VERDICT_TEXT, call.arguments)


def test_a_tag_in_qwen3_coders_style_is_served(client):
    content = {"type": "json_schema", "json_schema": BOOKING, "style": "qwen_xml"}
    call = {"begin": "<tool_call>\n<function=book>\n", "end": "\n</function>\n</tool_call>"}
    tag = {"type": "structural_tag", "format": {"type": "tag", "content": content, **call}}
    # In a chat, vLLM's parser would take the call out of the text.
    [choice] = client.completions.create(
        model=served.MODEL,
        prompt=BOOK[0]["content"],
        temperature=0,
        max_tokens=150,
        extra_body={"structured_outputs": {"structural_tag": json.dumps(tag)}},
    ).choices
    text = choice.text
    values = dict(re.findall(r"<parameter=(\w+)>\s*(.*?)\s*</parameter>", text, re.DOTALL))
    typed = {key: raw if key == "city" else json.loads(raw) for key, raw in values.items()}
    jsonschema.validate(typed, BOOKING)
    assert text.startswith(call["begin"])
    assert text.endswith(call["end"])


def test_vllms_own_tag_gives_a_call_that_its_parser_reads(client):
    function = {"name": "book", "parameters": BOOKING, "strict": True}
    [choice] = client.chat.completions.create(
        model=served.MODEL,
        messages=BOOK,
        temperature=0,
        max_tokens=150,
        tools=[{"type": "function", "function": function}],
        tool_choice={"type": "function", "function": {"name": "book"}},
    ).choices
    jsonschema.validate(json.loads(choice.message.tool_calls[0].function.arguments), BOOKING)


def test_the_whitespace_of_a_request_reaches_the_engine(client):
    text = ask(client, {"json": served.VERDICT, "whitespace_pattern": "\t"})
    assert re.fullmatch('{\t"ok"\t:\t(true|false)\t}', text)


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"grammar": served.BAD_GRAMMAR}, "missing"),
        ({"regex": r"(a)\1"}, "reference"),
        ({"regex": r"\x04"}, "cannot spell"),  # The model's vocabulary lacks this byte.
        ({"structural_tag": '{"format": {"type": "regexp"}}'}, "regexp"),
        ({"json": served.VERDICT, "whitespace_pattern": "x"}, "whitespace pattern"),
    ],
)
def test_a_bad_constraint_is_a_400_with_our_message(client, constraint, message):
    with pytest.raises(openai.BadRequestError, match=message):
        ask(client, constraint)


def load_plugins(switch, preamble=""):
    script = (
        f"import vllm, vllm.plugins; {preamble}vllm.plugins.load_general_plugins()\n"
        "from vllm.v1.structured_output import XgrammarBackend; print(XgrammarBackend.__module__)"
    )
    environment = os.environ | {"CFGDECODE_VLLM": switch}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_installing_changes_nothing():
    assert load_plugins("").stdout.split()[-1] == "vllm.v1.structured_output.backend_xgrammar"


def test_a_missing_attachment_point_is_named():
    removal = "import vllm.v1.structured_output as package; del package.XgrammarBackend; "
    assert re.search("cannot attach.*XgrammarBackend", load_plugins("1", removal).stderr)
