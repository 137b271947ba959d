"""The routes, with the checks of a request's key and size."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping
from secrets import compare_digest
from threading import Event
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from cfgdecode.server import protocol
from cfgdecode.server.errors import ApiError
from cfgdecode.server.replies import ChatReply, CompletionReply
from cfgdecode.server.responses.reply import ResponsesReply
from cfgdecode.server.responses.request import ResponsesRequest
from cfgdecode.server.runner import Runner
from cfgdecode.server.service import Job, Service
from cfgdecode.server.settings import Settings

_Shape = Callable[[Any, Job], CompletionReply | ResponsesReply]


def create_app(model: Any, tokenizer: Any, settings: Settings | None = None) -> FastAPI:
    """An ASGI application for a loaded transformers model."""
    settings = settings or Settings()
    service, runner = Service(model, tokenizer, settings), Runner(settings.max_requests)
    card = {"id": service.name, "object": "model", "created": int(time.time())}
    card |= {"owned_by": "cfgdecode", "max_model_len": service.context}

    async def check_key(request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        sent = f"{scheme.lower()} {given}".encode("latin-1")  # This restores the header's bytes.
        key = settings.api_key
        if key is not None and not compare_digest(sent, f"bearer {key}".encode()):
            raise ApiError("the API key is missing or wrong", status=401, code="invalid_api_key")

    api = APIRouter(prefix="/v1", dependencies=[Depends(check_key)])

    @api.get("/models")
    async def list_models() -> Response:
        return _json({"object": "list", "data": [card]})

    @api.get("/models/{name:path}")
    async def describe_model(name: str) -> Response:
        service.check_name(name)
        return _json(card)

    async def generate(request: Request, kind: type[protocol.Request], shape: _Shape) -> Response:
        body = await _read_body(request, settings.max_request_bytes)
        return _Generated(kind.parse(body), shape, service, runner)

    @api.post("/chat/completions")
    async def complete_chat(request: Request) -> Response:
        return await generate(request, protocol.ChatRequest, ChatReply)

    @api.post("/completions")
    async def complete(request: Request) -> Response:
        return await generate(request, protocol.CompletionRequest, CompletionReply)

    @api.post("/responses")
    async def respond(request: Request) -> Response:
        return await generate(request, ResponsesRequest, ResponsesReply)

    app = FastAPI(openapi_url=None)
    app.include_router(api)

    @app.get("/health")
    async def report_health() -> Response:
        return _json({"status": "ok"})

    for kind in (ApiError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _report_error)
    return app


class _Generated(Response):
    """Generates while it is sent, so one block holds the request's place and watches its client."""

    def __init__(
        self, request: protocol.Request, shape: _Shape, service: Service, runner: Runner
    ) -> None:
        super().__init__()
        self._request, self._shape, self._service, self._runner = request, shape, service, runner
        self._client_left = Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._runner.place():
            leaving = asyncio.ensure_future(receive())  # After the body, only a disconnect comes.
            leaving.add_done_callback(lambda _: self._client_left.set())
            try:
                prepare = self._service.prepare
                job = await asyncio.to_thread(prepare, self._request, self._client_left)
                replying = asyncio.ensure_future(self._reply(job, scope, receive, send))
                leaving.add_done_callback(lambda _: replying.cancel())
                await asyncio.wait([replying, leaving], return_when=asyncio.FIRST_COMPLETED)
                if replying.done() and not replying.cancelled():
                    replying.result()
            finally:
                leaving.cancel()

    async def _reply(self, job: Job, scope: Scope, receive: Receive, send: Send) -> None:
        reply, events = self._shape(self._request, job), self._runner.run(job, self._client_left)
        if self._request.stream:
            chunks = reply.chunks(events)
            headers = {"Cache-Control": "no-cache"}
            await StreamingResponse(chunks, 200, headers, "text/event-stream").stream_response(send)
        else:
            await _json(await reply.whole(events))(scope, receive, send)


async def _read_body(request: Request, limit: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            message = f"the request is larger than this server's limit of {limit:,} bytes"
            raise ApiError(message, status=413, code="request_too_large")
    return bytes(body)


async def _report_error(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        headers, route = error.headers, f"{request.method} {request.url.path}"
        error = ApiError(f"{error.detail}: {route}", status=error.status_code)
    elif not isinstance(error, ApiError):
        error = ApiError(f"the request failed with {type(error).__name__}", status=500)
    return _json(error.body(), error.status, headers)


def _json(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """The body is ASCII, because a message may quote a lone surrogate from a grammar."""
    return Response(json.dumps(body), status, headers, "application/json")
