"""Serve a model over an OpenAI-compatible API that enforces grammars."""

import argparse
import gc
import os
import socket
import sys
from dataclasses import fields
from importlib.util import find_spec

from cfgdecode.cli.arguments import DEFAULT_MODEL, add_drafts_argument, positive
from cfgdecode.errors import Error
from cfgdecode.frontends.tools.formats import TOOL_FORMATS
from cfgdecode.server.settings import Settings

EXAMPLES = (
    f"cfgdecode serve {DEFAULT_MODEL}",
    "cfgdecode serve ./my-model --port 8080 --name my-model",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a hub name or folder")
    add("--tokenizer", help="a hub name or folder (default: the model's)")
    add("--host", default="127.0.0.1", help="the address to listen on (default %(default)s)")
    add("--port", type=_port, default=8000, help="0 takes any free one (default %(default)s)")
    add("--name", help="what clients call the model (default: MODEL)")
    add(
        "--api-key",
        metavar="KEY",
        default=os.environ.get("CFGDECODE_API_KEY"),
        help="require this bearer token (default: $CFGDECODE_API_KEY)",
    )
    add("--tool-format", choices=TOOL_FORMATS, help="the format of calls (default: the template's)")
    add_drafts_argument(parser)
    limits = {
        "max_context": "tokens of prompt and reply (default: the model's)",
        "default_max_tokens": "the budget if a request gives none (default %(default)s)",
        "max_requests": "requests running or waiting; more get a 429 (default %(default)s)",
        "max_request_bytes": "a larger body gets a 413 (default %(default)s)",
    }
    for name, meaning in limits.items():
        flag = f"--{name.replace('_', '-')}"
        add(flag, metavar="N", type=positive, default=getattr(Settings, name), help=meaning)


def run(arguments: argparse.Namespace) -> int:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise Error('serving needs the extra "server": run pip install ".[server]" in the checkout')
    if arguments.api_key == "":
        raise Error("the API key is empty; give a real key, or leave the option unset")
    settings = Settings(**{f.name: getattr(arguments, f.name) for f in fields(Settings)})
    # The port is taken first: a model can take minutes to load.
    with listen(arguments.host, arguments.port) as listener:
        import uvicorn

        from cfgdecode.hosts.transformers.models import load_model, load_tokenizer
        from cfgdecode.server.app import create_app

        tokenizer = load_tokenizer(arguments.tokenizer or arguments.model)
        app = create_app(load_model(arguments.model), tokenizer, settings)
        gc.freeze()  # Collections would otherwise go through the libraries' objects, and stall.
        host = f"[{arguments.host}]" if listener.family == socket.AF_INET6 else arguments.host
        port = listener.getsockname()[1]
        print(f"cfgdecode: serving at http://{host}:{port}/v1", file=sys.stderr)
        uvicorn.Server(uvicorn.Config(app)).run([listener])
    return 0


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"must be from 0 to 65535, not {text!r}")
    return int(text)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    # Connections inherit this. Without it, a reply's body waits for the ACK of its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
