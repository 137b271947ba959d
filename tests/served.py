"""Constraints as clients send them, each with a judge that owes nothing to cfgdecode."""

import enum
import json
import re
import socket
import threading
from contextlib import contextmanager
from importlib import resources

import openai
import pydantic

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ISO_EBNF = """
(* An assignment, as in Pascal. *)
assignment = variable, " := ", digit, [ " + ", digit ], ";" ;
variable = "x" | "y" ;
digit = "0" | "1" | "2" | "3" | "4" | "5" | "6" | "7" | "8" | "9" ;
"""
ASSIGNMENT = r"[xy] := [0-9]( \+ [0-9])?;"
GBNF = 'root ::= ("north" | "south") "-" [0-9]{2}'
LARK = 'start: "(" DIGIT "," DIGIT ")"\n%import common.DIGIT'
BAD_GRAMMAR = 'greeting = "hello", missing ;'


class Colour(enum.StrEnum):
    RED = "red"
    GREEN = "green"
    BLUE = "blue"


class Flag(pydantic.BaseModel, extra="forbid"):
    colours: set[Colour] = pydantic.Field(min_length=2)


VERDICT = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
VERDICT_TEXT = r'\{\s*"ok"\s*:\s*(true|false)\s*\}'
TAGGED_VERDICT = {
    "type": "structural_tag",
    "format": {
        "type": "tag",
        "begin": "<verdict>",
        "content": {"type": "json_schema", "json_schema": VERDICT},
        "end": "</verdict>",
    },
}


def matches(pattern):
    return lambda text: re.fullmatch(pattern, text)


def is_flag(text):
    """Pydantic would merge repeats without complaint, so count them too."""
    return len(Flag.model_validate_json(text).colours) == len(json.loads(text)["colours"])


def is_object(text):
    return isinstance(json.loads(text), dict)


STRUCTURED_OUTPUTS = {
    "iso-ebnf": ({"grammar": ISO_EBNF}, matches(ASSIGNMENT)),
    "gbnf": ({"grammar": GBNF}, matches("(north|south)-[0-9]{2}")),
    "lark": ({"grammar": LARK}, matches(r"\([0-9],[0-9]\)")),
    "set-of-enum": ({"json": Flag.model_json_schema()}, is_flag),
    "json-object": ({"json_object": True}, is_object),
    "regex": ({"regex": "(?!00)[0-9]{2}"}, matches("(?!00)[0-9]{2}")),
    "choice": ({"choice": ['a "b"', "é\\"]}, matches(r'a "b"|é\\')),
    "structural-tag": (
        {"structural_tag": json.dumps(TAGGED_VERDICT)},
        matches(f"<verdict>{VERDICT_TEXT}</verdict>"),
    ),
}
QUESTION = [{"role": "user", "content": 'Repeat this JSON exactly: {"ok": true}'}]


def _template(call, opening):
    """A chat template with reasoning and tools, whose markers no real model uses."""
    return (
        "{% if tools %}<|im_start|>tools\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
        "{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{% if m.role == 'tool' %}{{ m.name }}: {% endif %}"
        "{% if m.reasoning_content %}<muse>{{ m.reasoning_content }}</muse>{% endif %}"
        "{{ m.content }}"
        "{% for c in m.tool_calls or [] %}{% set f = c.function %}" + call + "{% endfor %}"
        "<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n" + opening + "{% endif %}"
    )


JSON_CALLS = _template(
    '<act>{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}</act>',
    "{% if enable_thinking is false %}<muse></muse>{% endif %}",
)
# This one's prompt opens the reasoning block, and has no switch for it.
RAW_CALLS = _template(
    "<act={{ f.name }}>{% for key, value in f.arguments.items() %}"
    "<arg={{ key }}>{{ value if value is string else value | tojson }}</arg>{% endfor %}</act>",
    "<muse>",
)
LOSSY_CALLS = _template("<act>{{ f.name | reverse }} {{ f.arguments | length }}</act>", "")


def mistral_v13_file(folder):
    """A small Tekken tokenizer of a version for which `mistral-common` writes grammars."""
    from mistral_common.tokens.tokenizers.base import SpecialTokens

    data = json.loads((resources.files("mistral_common") / "data/tekken_240718.json").read_bytes())
    names = [token.value for token in SpecialTokens]
    specials = [{"rank": i, "token_str": name, "is_control": True} for i, name in enumerate(names)]
    config = data["config"] | {"version": "v13", "default_vocab_size": 4000}
    path = folder / "tekken.json"
    path.write_text(
        json.dumps({"config": config, "vocab": data["vocab"][:3000], "special_tokens": specials})
    )
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(model, tokenizer, **settings):
    """An `openai` client for cfgdecode's server, which runs on a thread."""
    import uvicorn

    from cfgdecode.cli.serve import listen
    from cfgdecode.server.app import create_app
    from cfgdecode.server.settings import Settings

    app = create_app(model, tokenizer, Settings(name=MODEL, **settings))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with client_for(listener.getsockname()[1]) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def scripted(model, tokenizer, text):
    """Makes the model want to write `text` and end."""
    script = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
    starts = []

    def favour_next(_, __, inputs, output):
        positions = inputs["position_ids"][0, -output.logits.shape[1] :].tolist()
        starts.append(positions[0])
        for logits, position in zip(output.logits[0], positions, strict=True):
            logits[script[min(position - starts[0], len(script) - 1)]] += 1000

    with model.register_forward_hook(favour_next, with_kwargs=True):
        yield


def client_for(port):
    return openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="key", max_retries=0)
