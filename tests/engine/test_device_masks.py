"""The Triton kernel: on a GPU if there is one, and otherwise under Triton's interpreter."""

import sys
from contextlib import nullcontext
from unittest import mock

import pytest
import torch
from mask_cases import random_case

from cfgdecode import Grammar, apply_mask, generate
from cfgdecode.engine import device_masks

HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="there is no CUDA device")

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
SHAPES = [(1, 1), (301, 310), (301, 4200), (4096, 4096), (8200, 8200)]
LAYOUTS = {
    "contiguous": lambda logits: logits,
    "last-position": lambda logits: torch.stack([logits] * 2, dim=1)[:, -1],
    "transposed": lambda logits: logits.T.contiguous().T,
}


@pytest.fixture(scope="module")
def apply_with_triton():
    with pytest.MonkeyPatch.context() as patch:
        if not HAS_GPU:
            patch.setenv("TRITON_INTERPRET", "1")
        pytest.importorskip("triton")
        from cfgdecode.engine.mask_kernel import apply_with_triton

        yield apply_with_triton


@pytest.mark.parametrize("rows", [None, [3, 1], []])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("size", "width"), SHAPES)
def test_the_kernel_masks_just_what_is_forbidden(
    apply_with_triton, size, width, dtype, layout, rows
):
    mask, values, expected = random_case(size, width)
    device = "cuda" if HAS_GPU else "cpu"
    logits = LAYOUTS[layout](torch.tensor(values, dtype=dtype, device=device))
    if rows is None:
        apply_with_triton(logits, torch.tensor(mask, device=device), None)
    else:
        indices = torch.tensor(rows, dtype=torch.int32, device=device)
        apply_with_triton(logits, torch.tensor(mask[rows], device=device), indices)
        expected = [expected[r] if r in rows else values[r].tolist() for r in range(len(values))]
    assert logits.tolist() == expected


def test_a_mask_on_another_device_is_never_read_back():
    """Tensors on the meta device have no values, so reading one raises."""
    logits = torch.empty(4, 70, device="meta")
    for rows in (None, [1, 2]):
        apply_mask(logits, torch.empty(4, 3, dtype=torch.int32, device="meta"), rows)
        apply_mask(logits, torch.zeros(4, 3, dtype=torch.int32), rows)


class PretendsCuda(torch.Tensor):
    is_cpu, is_cuda = False, True


@pytest.mark.parametrize("rows", [None, [3, 1]])
@pytest.mark.parametrize("failure", [ImportError("no module"), RuntimeError("no C compiler"), None])
def test_torch_takes_over_for_good_if_triton_fails(monkeypatch, caplog, failure, rows):
    kernel = mock.Mock(side_effect=failure)
    module = None if isinstance(failure, ImportError) else mock.Mock(apply_with_triton=kernel)
    monkeypatch.setitem(sys.modules, "cfgdecode.engine.mask_kernel", module)
    monkeypatch.setattr(device_masks, "_without_triton", set())
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    mask, values, expected = random_case(301, 310)
    masked_rows = (rows or range(5)) if failure else []  # The working mock writes nothing.
    for _ in range(2):
        logits = torch.tensor(values).as_subclass(PretendsCuda)
        apply_mask(logits, mask, rows)
        assert logits.tolist() == [
            expected[r] if r in masked_rows else values[r].tolist() for r in range(5)
        ]
    assert caplog.text.count("Triton fails") == bool(failure)
    assert kernel.call_count == (2 if not failure else module is not None)


@needs_gpu
@pytest.mark.parametrize("mask_device", ["cpu", "cuda"])
@pytest.mark.parametrize("rows", [None, [3, 1]])
@pytest.mark.parametrize("dtype", DTYPES)
def test_cuda_logits_equal_the_cpus_without_a_sync(dtype, rows, mask_device):
    mask, values, _ = random_case(8200, 8256)
    on_cpu = torch.tensor(values, dtype=dtype)
    logits, words = on_cpu.cuda(), torch.tensor(mask, device=mask_device)
    apply_mask(on_cpu, mask, rows)
    torch.cuda.set_sync_debug_mode("error")
    try:
        apply_mask(logits, words, rows)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    words.zero_()  # A caller may refill its mask at once.
    assert torch.equal(logits.cpu(), on_cpu)


@needs_gpu
def test_a_model_on_the_gpu_follows_its_grammar(make_random_model, tokenizer):
    output = generate(make_random_model().cuda(), "Hi", Grammar.from_regex("[0-9]{4}"), tokenizer)
    assert output.text.isdigit()
