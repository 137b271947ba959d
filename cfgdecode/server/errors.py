"""Errors in the format of OpenAI's API."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cfgdecode.errors import Error


class ApiError(Exception):
    """A request that is answered with an error. `param` is the field at fault."""

    def __init__(
        self, message: str, param: str | None = None, status: int = 400, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.param, self.status, self.code = param, status, code

    def body(self) -> dict[str, Any]:
        kinds = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}
        kind = kinds.get(self.status, "invalid_request_error")
        error = {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        return {"error": error}


@contextmanager
def blaming(param: str | None, kind: type[Exception] = Error) -> Iterator[None]:
    """Turn an exception of `kind` into a 400 that names the field `param`."""
    try:
        yield
    except kind as error:
        raise ApiError(str(error), param) from None
