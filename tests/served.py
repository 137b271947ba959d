"""Constraints as clients send them, each with a judge that owes nothing to cfgdecode."""

import enum
import json
import re
import socket
import threading
from contextlib import contextmanager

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


def client_for(port):
    return openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="key", max_retries=0)
