"""The entry points that vLLM and SGLang call in every process, even when cfgdecode is unused."""

import os
from typing import Any

from cfgdecode.errors import Error

VLLM_SWITCH = "CFGDECODE_VLLM"


def register_vllm() -> None:
    """vLLM has no registry of backends, so ours is patched in, if the user has asked for it."""
    switch = os.environ.get(VLLM_SWITCH) or "0"
    if switch == "0":
        return
    if switch not in ("1", "any-version"):  # Both mean the same.
        raise Error(f"{VLLM_SWITCH} must be 0 or 1, not {switch!r}")
    import vllm

    try:
        from cfgdecode.hosts.vllm import install

        install()
    except (ImportError, AttributeError, TypeError) as error:
        raise Error(
            f"cfgdecode cannot attach to vLLM {vllm.__version__}: {error}; unset {VLLM_SWITCH}, or "
            "install a version of vLLM that docs/vllm.md lists"
        ) from error


def register_sglang() -> None:
    """Adds the choice `--grammar-backend cfgdecode`."""
    from sglang.srt.constrained.base_grammar_backend import register_grammar_backend
    from sglang.srt.server_args import add_grammar_backend_choices

    register_grammar_backend("cfgdecode", _create_sglang_backend)
    add_grammar_backend_choices(["cfgdecode"])


def _create_sglang_backend(*arguments: Any) -> Any:
    from cfgdecode.hosts.sglang import create_backend

    return create_backend(*arguments)
