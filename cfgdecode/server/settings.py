"""The server's options. The command line imports this module before torch is loaded."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    name: str | None = None  # What clients call the model; by default, its name or path.
    api_key: str | None = None
    tool_format: str | None = None
    max_context: int | None = None
    default_max_tokens: int = 1024
    max_requests: int = 32  # This counts running and waiting requests.
    max_request_bytes: int = 1 << 20
    drafts: bool = True
