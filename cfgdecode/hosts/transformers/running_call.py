"""Finds the `model.generate` call that a logits processor is serving.

transformers has no public way to tell a processor about its call, and the tokens cannot: a new
prompt that ends with part of the last output looks just like a draft being taken back. So the call
is looked up on the stack. This is the only place that relies on the insides of transformers.
"""

from __future__ import annotations

import inspect
import sys
from types import FrameType
from typing import Any, NamedTuple

import transformers

from cfgdecode.errors import Error

_GENERATE = inspect.unwrap(transformers.GenerationMixin.generate).__code__


class RunningCall(NamedTuple):
    config: Any  # The call's private copy, which identifies it and has its end tokens and budget.
    assistant_model: Any


def running_call() -> RunningCall | None:
    """None outside `model.generate`. The outermost call counts, not an assistant's."""
    variables = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        # A decoding method from the hub takes over before the configuration is copied.
        if frame.f_code is _GENERATE and not isinstance(frame.f_locals.get("custom_generate"), str):
            variables = frame.f_locals
        frame = frame.f_back
    if variables is None:
        return None
    config = variables.get("generation_config")
    is_settled = isinstance(getattr(config, "max_length", None), int)
    if not is_settled or "assistant_model" not in variables:
        raise Error(
            f"cfgdecode.LogitsProcessor cannot follow the generate of transformers "
            f"{transformers.__version__}; upgrade cfgdecode, or use cfgdecode.generate"
        )
    return RunningCall(config, variables["assistant_model"])
