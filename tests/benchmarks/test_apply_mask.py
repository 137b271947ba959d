"""Applying a mask that was filled on the CPU, beside XGrammar and llguidance. On CUDA a round is
the upload, the kernel and the wait for it."""

import numpy as np
import pytest
import torch

import cfgdecode

WIDTH = 128_256
# The share of tokens allowed: at punctuation, in a word of letters, inside a JSON string, in free
# text, and one of those for each stretch of 256 tokens.
DENSITIES = {"few": 0.0002, "half": 0.5, "most": 0.97, "nearly all": 0.999}
DENSITIES["mixed"] = np.resize([*DENSITIES.values()], WIDTH // 256).repeat(256)
CASES = [("cpu", 1), ("cpu", 32), ("cuda", 1), ("cuda", 32), ("cuda", 256)]


def peer(module):
    apply = pytest.importorskip(module).apply_token_bitmask_inplace
    return lambda logits, mask: apply(logits, mask.to(logits.device, non_blocking=True))


ENGINES = {
    "cfgdecode": lambda: cfgdecode.apply_mask,
    "xgrammar": lambda: peer("xgrammar"),
    "llguidance": lambda: peer("llguidance.torch"),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize(("device", "batch"), CASES)
def test_apply_mask(benchmark, device, batch, dtype, density, engine):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    apply = ENGINES[engine]()
    allowed = np.random.default_rng(0).random((batch, WIDTH)) < DENSITIES[density]
    mask = torch.from_numpy(np.packbits(allowed, axis=1, bitorder="little").view(np.int32))
    logits = torch.zeros(batch, WIDTH, dtype=getattr(torch, dtype), device=device)

    def apply_and_wait():
        apply(logits, mask)
        if device == "cuda":
            torch.cuda.synchronize()

    benchmark.group = f"apply_mask: {device}, batch {batch}, {dtype}, {density} allowed"
    benchmark.pedantic(apply_and_wait, warmup_rounds=3, rounds=50)
    assert np.array_equal(logits.isfinite().cpu().numpy(), allowed)
