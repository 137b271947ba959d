"""What `reasoning_effort` means for a model, found by trying its chat template."""

from collections.abc import Callable
from typing import Any, get_args

from cfgdecode.server.protocol import Effort

_LEVELS: tuple[Effort, ...] = get_args(Effort)
_SWITCHES = ("enable_thinking", "thinking")
_MAX_TOKENS = {"minimal": 128, "low": 512, "medium": 2048}


class Efforts:
    """`render` gives a short chat's prompt under some variables, or None if they are refused."""

    def __init__(self, render: Callable[[dict[str, Any]], object]) -> None:
        self._switches = [
            name for name in _SWITCHES if render({name: True}) != render({name: False})
        ]
        on = dict.fromkeys(self._switches, True)
        self._prompts = {level: render(on | {"reasoning_effort": level}) for level in _LEVELS}

    def variables(self, effort: Effort | None) -> dict[str, Any]:
        if effort is None:
            return {}
        variables: dict[str, Any] = dict.fromkeys(self._switches, effort != "none")
        if level := self._level(effort):
            variables["reasoning_effort"] = level
        return variables

    def max_tokens(self, effort: Effort | None) -> int | None:
        """The grammar bounds the reasoning where the prompt cannot ask for less than "high"."""
        if effort is None or self._prompts[self._level(effort) or "high"] != self._prompts["high"]:
            return None
        return _MAX_TOKENS.get(effort)

    def _level(self, effort: Effort) -> Effort | None:
        """The nearest level that the template takes. No other level can stand for "none"."""
        wanted = _LEVELS.index(effort)
        candidates = _LEVELS[:0:-1] if wanted else _LEVELS[:1]
        taken = [level for level in candidates if self._prompts[level] is not None]
        return min(taken, key=lambda level: abs(_LEVELS.index(level) - wanted), default=None)
