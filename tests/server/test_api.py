"""The rest of OpenAI's interface, and the server's limits, on a model that is quick to run."""

import gc
import http.client
import json
import math
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
import weakref
from contextlib import contextmanager

import openai
import pytest
import served
import torch
from served import MODEL, QUESTION, scripted

import cfgdecode
from cfgdecode.cli import main
from cfgdecode.hosts.transformers.abilities import abilities_for
from cfgdecode.server.service import Service


@pytest.fixture(scope="module")
def client(random_model, tokenizer):
    settings = {"api_key": "key", "max_request_bytes": 10_000, "default_max_tokens": 12}
    with served.serving(random_model, tokenizer, **settings) as client:
        yield client


def texts(client, prompt="Once", **options):
    reply = client.completions.create(model=MODEL, prompt=prompt, **options)
    return [choice.text for choice in reply.choices]


@contextmanager
def hooked(model, hook):
    hooks = []
    with model.register_forward_hook(lambda _, __, out: hooks[0](out.logits) if hooks else None):
        abilities_for(model, 1)  # A new hook brings trial passes, which are no request's.
        hooks.append(hook)
        yield


def test_the_model_is_listed_and_no_other_is_served(client):
    assert [model.id for model in client.models.list()] == [client.models.retrieve(MODEL).id]
    with pytest.raises(openai.NotFoundError, match=MODEL):
        client.completions.create(model="gpt-4", prompt="Once")
    with pytest.raises(openai.NotFoundError, match="POST /v1/embeddings"):
        client.embeddings.create(model=MODEL, input="Once")


def test_free_text_and_usage_are_as_transformers_gives_them(client, random_model, tokenizer):
    ids = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, return_dict=False)
    expected = random_model.generate(torch.tensor([ids]), max_new_tokens=5)[0, len(ids) :]
    request = {"model": MODEL, "messages": QUESTION, "max_completion_tokens": 5}
    reply = client.chat.completions.create(**request, user="ada", logprobs=False, stop=None)
    assert reply.choices[0].message.content == tokenizer.decode(expected)
    assert reply.choices[0].finish_reason == "length"
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (len(ids), len(ids) + 5)
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *_, last = client.chat.completions.create(**request, **options)
    assert (last.choices, last.usage) == ([], reply.usage)


def test_prompts_and_copies_come_in_order_and_a_seed_repeats_them(client, tokenizer):
    options = {"n": 2, "temperature": 1, "seed": 3}
    batch = texts(client, ["Once", "Twice"], **options)
    assert len(set(batch)) == 4
    assert batch[2:] == texts(client, tokenizer.encode("Twice"), **options)


def test_bias_and_penalties_steer_the_model(client, tokenizer):
    [token] = tokenizer.encode(" cat")
    assert texts(client, logit_bias={token: 100}, max_tokens=3) == [" cat" * 3]
    [text] = texts(client, logit_bias={token: 20}, frequency_penalty=2, max_tokens=30)
    assert 3 < text.count(" cat") < 30


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_string_is_left_out_even_across_tokens(client, random_model, tokenizer, stream):
    with scripted(random_model, tokenizer, "one two one three four five"):
        reply = client.completions.create(model=MODEL, prompt="", stop="ne thr", stream=stream)
        choices = [chunk.choices[0] for chunk in (reply if stream else [reply])]
    assert "".join(choice.text for choice in choices) == "one two o"
    assert choices[-1].finish_reason == "stop"
    assert stream or reply.usage.completion_tokens == 4


def test_a_free_completion_keeps_its_leading_space(make_random_model, load_tokenizer):
    tokenizer = load_tokenizer("mistral")
    with served.serving(make_random_model(32000), tokenizer) as client:
        bias = {tokenizer.convert_tokens_to_ids("▁cat"): 100}
        assert texts(client, logit_bias=bias, max_tokens=2) == [" cat cat"]
        with pytest.raises(openai.BadRequestError, match="no chat template"):
            client.chat.completions.create(model=MODEL, messages=QUESTION)


def test_free_text_leaves_out_special_tokens_unless_asked(client, random_model, tokenizer):
    text = "one<|im_start|> two"
    with scripted(random_model, tokenizer, text):
        reply = client.chat.completions.create(model=MODEL, messages=QUESTION, logprobs=True)
    assert reply.choices[0].message.content == "one two"
    assert [token.token for token in reply.choices[0].logprobs.content] == ["one", " two"]
    for skips, expected in [(True, "one two"), (False, text)]:
        with scripted(random_model, tokenizer, text):
            assert texts(client, extra_body={"skip_special_tokens": skips}) == [expected]


@pytest.mark.parametrize("stream", [False, True])
def test_log_probabilities_are_the_models_own(client, random_model, tokenizer, stream):
    ids = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, return_dict=False)
    written = random_model.generate(torch.tensor([ids]), max_new_tokens=3)
    best = random_model(written).logits[0, len(ids) - 1 : -1].log_softmax(-1).topk(2)
    names = [[tokenizer.decode(token) for token in row] for row in best.indices]
    values = [pytest.approx(row, abs=1e-4) for row in best.values.tolist()]

    def choices(route, **options):
        reply = route.create(model=MODEL, max_tokens=3, stream=stream, **options)
        return [chunk.choices[0] for chunk in (reply if stream else [reply])]

    chat = choices(client.chat.completions, messages=QUESTION, logprobs=True, top_logprobs=2)
    options = {"model": MODEL, "input": QUESTION, "max_output_tokens": 3, "top_logprobs": 2}
    response = client.responses.create(**options, stream=stream)
    if stream:
        deltas = [event for event in response if event.type == "response.output_text.delta"]
    for tokens in (
        [token for choice in chat for token in choice.logprobs.content],
        [t for text in (deltas if stream else response.output[0].content) for t in text.logprobs],
    ):
        assert [[top.token for top in token.top_logprobs] for token in tokens] == names
        assert [[top.logprob for top in token.top_logprobs] for token in tokens] == values
        assert all(token.logprob == token.top_logprobs[0].logprob for token in tokens)

    plain = [choice.logprobs for choice in choices(client.completions, prompt=ids, logprobs=2)]
    assert [list(top.values()) for each in plain for top in each.top_logprobs] == values
    offsets = [offset for each in plain for offset in each.text_offset]
    assert offsets == [0, len(names[0][0]), len(names[0][0] + names[1][0])]


def test_log_probabilities_under_a_constraint_are_among_the_allowed_tokens(client):
    options = {"logprobs": True, "top_logprobs": 5, "extra_body": {"regex": "[0-2]𝔸"}}
    [choice] = client.chat.completions.create(model=MODEL, messages=QUESTION, **options).choices
    tokens = choice.logprobs.content
    assert sorted(top.token for top in tokens[0].top_logprobs) == ["0", "1", "2"]
    assert sum(math.exp(top.logprob) for top in tokens[0].top_logprobs) == pytest.approx(1, 1e-4)
    assert len(tokens) > 2
    assert b"".join(bytes(token.bytes) for token in tokens).decode() == choice.message.content


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"logprobs": 21}, "logprobs: .* less than"),
        ({"echo": True}, "echo is not supported"),
        ({"max_tokens": 0}, "max_tokens: .* greater than"),
        ({"temperature": "hot"}, "temperature: .* number"),
        ({"logit_bias": {"99999": 1}}, "no token 99999"),
        ({"prompt": [99999]}, "token 99999"),
        ({"prompt": [[]]}, "empty"),
        ({"prompt": ["a"] * 17, "n": 2}, "at most 32"),
        ({"prompt": "1" * 2048}, "context holds 2048"),
    ],
)
def test_a_bad_field_is_named(client, body, message):
    with pytest.raises(openai.BadRequestError, match=message):
        texts(client, extra_body=body)


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"prompt": [99999], "regex": "a"}, "prompt"),
        ({"prompt": "a", "stop": ""}, "stop"),
        ({"prompt": "a", "stop": ["a", 5]}, "stop.1"),
        ({"prompt": "a", "structured_outputs": {"json": 5}}, "structured_outputs.json"),
        ({"prompt": "a", "structured_outputs": {"xml": ""}}, "structured_outputs.xml"),
        ({"prompt": "a", "logit_bias": {"cat": 1}}, "logit_bias.cat"),
        ({}, "prompt"),
        ({"messages": QUESTION, "top_logprobs": 2}, "top_logprobs"),
        ({"messages": QUESTION, "reasoning_effort": "some"}, "reasoning_effort"),
        ({"messages": [{"content": "Hi"}]}, "messages.0.role"),
        (
            {
                "messages": QUESTION,
                "regex": "1{9}",
                "on_limit": "close",
                "max_completion_tokens": 2,
            },
            "max_completion_tokens",
        ),
    ],
)
def test_param_is_the_place_of_the_mistake_in_the_body(client, body, param):
    route = "/chat/completions" if "messages" in body else "/completions"
    with pytest.raises(openai.BadRequestError) as caught:
        client.post(route, body=body, cast_to=object)
    assert caught.value.param == param


def test_nulls_in_a_response_format_are_ignored(client):
    free = {"response_format": {"type": "text", "json_schema": None}}
    assert texts(client, extra_body=free) == texts(client)
    any_object = {"response_format": {"type": "json_object", "schema": None}, "on_limit": "close"}
    assert served.is_object(*texts(client, extra_body=any_object))


def test_a_chat_that_mistrals_formatter_refuses_is_a_400(make_random_model, load_tokenizer):
    with served.serving(make_random_model(32768), load_tokenizer("mistral-v3")) as client:
        messages = [*QUESTION, {"role": "tool", "content": "4", "tool_call_id": "abcdefghi"}]
        with pytest.raises(openai.BadRequestError, match="cannot be formatted"):
            client.chat.completions.create(model=MODEL, messages=messages)


def test_a_template_that_refuses_tools_is_served(random_model, tokenizer, monkeypatch):
    refusal = "{% if tools %}{{ raise_exception('no tools') }}{% endif %}"
    monkeypatch.setattr(tokenizer, "chat_template", refusal + tokenizer.chat_template)
    tools = [{"function": {"name": "wait"}}]
    with served.serving(random_model, tokenizer) as client:
        reply = client.chat.completions.create(
            model=MODEL,
            messages=QUESTION,
            tools=tools,
            tool_choice="required",
            max_tokens=40,
            extra_body={"on_limit": "close"},
        )
    assert reply.choices[0].message.tool_calls[0].function.name == "wait"


def test_a_key_may_be_any_text(random_model, tokenizer):
    with served.serving(random_model, tokenizer, api_key="clé") as client:
        headers = {"Authorization": "Bearer clé".encode()}
        request = urllib.request.Request(f"{client.base_url}models", headers=headers)
        with urllib.request.urlopen(request) as response:
            assert response.status == 200


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b"[" * 9000, b'{"prompt": "\\ud800"}'])
def test_a_body_that_is_not_a_json_object_is_a_400(client, body):
    url, headers = f"{client.base_url}completions", {"Authorization": "Bearer key"}
    with pytest.raises(urllib.error.HTTPError, match="400") as caught:
        urllib.request.urlopen(urllib.request.Request(url, body, headers))
    assert b"invalid_request_error" in caught.value.read()


def test_the_context_bounds_the_reply(client):
    reply = client.completions.create(model=MODEL, prompt="1" * 2045, max_tokens=10**9)
    assert (reply.usage.total_tokens, reply.choices[0].finish_reason) == (2048, "length")


def test_the_key_and_the_size_are_checked(client):
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="other").models.list()
    with pytest.raises(openai.AuthenticationError):
        texts(client.with_options(api_key="other"))
    with pytest.raises(openai.APIStatusError, match=r"413.*10,000 bytes"):
        texts(client, "a" * 20_000)


@pytest.mark.parametrize(
    ("error", "message"),
    [(RuntimeError("private"), "failed with RuntimeError"), (cfgdecode.DeadEnd("stuck"), "stuck")],
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_failed_generation_is_reported_and_harms_no_other(
    client, random_model, error, message, stream
):
    def fail(_):
        raise error

    with hooked(random_model, fail), pytest.raises(openai.APIError, match=message):
        list(client.completions.create(model=MODEL, prompt="Once", stream=stream))
    assert texts(client, extra_body={"regex": "ok"}) == ["ok"]


def test_a_streamed_response_that_fails_says_so(client, random_model):
    def fail(_):
        raise cfgdecode.DeadEnd("stuck")

    request = {"model": MODEL, "input": "Once", "stream": True}
    with hooked(random_model, fail):
        with pytest.raises(openai.APIError, match="stuck"):
            list(client.responses.create(**request))
        with client.responses.with_streaming_response.create(**request) as raw:
            *_, last = filter(None, raw.iter_lines())
    event = json.loads(last.removeprefix("data: "))
    assert (event["type"], event["response"]["error"]["message"]) == ("response.failed", "stuck")


def test_each_choice_numbers_its_own_calls(client):
    options = {"tools": [{"name": "wait"}], "tool_choice": {"name": "wait"}, "max_tokens": 60}
    chunks = client.chat.completions.create(
        model=MODEL, messages=QUESTION, n=2, stream=True, **options
    )
    choices = [chunk.choices[0] for chunk in chunks]
    calls = [(c.index, call.index) for c in choices for call in c.delta.tool_calls or () if call.id]
    assert calls == [(0, 0), (1, 0)]


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_server_refuses_until_a_client_leaves(random_model, tokenizer, stream):
    steps, has_started, may_go_on = [], threading.Event(), threading.Event()

    def hold(_):
        steps.append(1)
        has_started.set()
        may_go_on.wait()

    def is_admitted():
        with pytest.raises((openai.RateLimitError, openai.BadRequestError)) as caught:
            texts(client, extra_body={"regex": "("})
        return caught.type is openai.BadRequestError

    with served.serving(random_model, tokenizer, max_requests=1) as client:
        leaver = http.client.HTTPConnection("127.0.0.1", client.base_url.port)
        with hooked(random_model, hold):
            try:
                body = {"prompt": "Once", "regex": "[0-9]{500}", "n": 2, "stream": stream}
                leaver.request("POST", "/v1/completions", json.dumps(body))
                has_started.wait()
                assert not is_admitted()
                leaver.close()
                assert any(is_admitted() for _ in range(1000))
            finally:
                may_go_on.set()
            texts(client, max_tokens=1)
    assert len(steps) == 2


@pytest.mark.parametrize("stream", [False, True])
def test_a_cancelled_request_leaves_the_queue(random_model, tokenizer, monkeypatch, stream):
    prepare, jobs, may_go_on = Service.prepare, queue.Queue(), threading.Event()

    def prepare_and_note(*arguments):
        job = prepare(*arguments)
        jobs.put(weakref.ref(job))
        return job

    def send(port):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        body = {"prompt": "Once", "max_tokens": 1, "stream": stream}
        connection.request("POST", "/v1/completions", json.dumps(body))
        return connection, jobs.get(timeout=60)

    def hold(_):
        may_go_on.wait()

    def is_freed(job):
        time.sleep(0.05)
        gc.collect()
        return job() is None

    monkeypatch.setattr(Service, "prepare", prepare_and_note)
    with served.serving(random_model, tokenizer) as client, hooked(random_model, hold):
        try:
            first, _ = send(client.base_url.port)
            second, job = send(client.base_url.port)
            assert not is_freed(job)
            second.close()
            assert any(is_freed(job) for _ in range(40))
        finally:
            may_go_on.set()
        assert b'"length"' in first.getresponse().read()
        first.close()
        assert len(texts(client, max_tokens=1)) == 1


def test_a_client_that_leaves_during_preparation_frees_the_server(
    random_model, tokenizer, monkeypatch
):
    prepare, has_started, jobs, steps = Service.prepare, threading.Event(), [], []

    def prepare_until_the_client_leaves(service, request, client_left):
        if request.n > 1:
            has_started.set()
            assert client_left.wait(60)
        jobs.append(prepare(service, request, client_left))
        return jobs[-1]

    monkeypatch.setattr(Service, "prepare", prepare_until_the_client_leaves)
    with served.serving(random_model, tokenizer, max_requests=1) as client:
        leaver = http.client.HTTPConnection("127.0.0.1", client.base_url.port)
        with hooked(random_model, steps.append):
            leaver.request("POST", "/v1/completions", json.dumps({"prompt": "Once", "n": 32}))
            assert has_started.wait(60)
            leaver.close()
            texts(client.with_options(max_retries=6), max_tokens=1)  # It retries after a 429.
    assert [len(job.choices) for job in jobs] == [0, 1]
    assert len(steps) == 1


def test_the_command_serves_until_it_is_interrupted():
    command = [sys.executable, "-m", "cfgdecode", "serve", MODEL, "--port", "0"]
    environment = os.environ | {"CFGDECODE_API_KEY": "key"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(m[1] for line in server.stderr if (m := re.search(r":(\d+)/v1", line)))
            client = served.client_for(port)
            [text] = texts(client, extra_body={"guided_grammar": served.ISO_EBNF})
            assert re.fullmatch(served.ASSIGNMENT, text)
            with pytest.raises(openai.AuthenticationError):
                client.with_options(api_key="other").models.list()
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.stderr.read()


def test_a_port_in_use_is_reported_before_the_model_loads(client, capsys):
    assert main(["serve", "no/such-model", "--port", str(client.base_url.port)]) == 2
    assert "in use" in capsys.readouterr().err


def test_drafts_save_passes_unless_they_are_turned_off(make_random_model, tokenizer):
    model, passes, counts = make_random_model(), [], []
    model.model.embed_tokens.register_forward_hook(lambda *_: passes.append(None))
    choice = "Repeat this JSON exactly, " * 6
    for drafts in (False, False, True):  # The first request also tries the model.
        with served.serving(model, tokenizer, drafts=drafts) as client:
            passes.clear()
            reply = client.chat.completions.create(
                model=served.MODEL, messages=served.QUESTION, extra_body={"guided_choice": [choice]}
            )
        assert reply.choices[0].message.content == choice
        counts.append(len(passes))
    assert counts[2] < counts[1] == reply.usage.completion_tokens
