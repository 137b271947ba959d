"""What whoever starts a server can choose. The command line reads this before torch is loaded."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    name: str | None = None  # What clients call the model; by default, what it was loaded as.
    api_key: str | None = None
    tool_format: str | None = None
    max_context: int | None = None
    default_max_tokens: int = 1024
    max_requests: int = 32  # Running and waiting.
    max_request_bytes: int = 1 << 20
