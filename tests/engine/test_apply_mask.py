import subprocess
import sys

import numpy as np
import pytest
import torch
from mask_cases import random_case

from cfgdecode import Grammar, Vocabulary, VocabularyError, allocate_mask, apply_mask
from cfgdecode.engine.masks import masked_copy

LAYOUTS = {
    "numpy": lambda values: values.astype(np.float32),
    "numpy16": lambda values: values.astype(np.float16),
    "numpy64": lambda values: values.astype(np.float64),
    "numpy-strided": lambda values: np.stack([values] * 3, axis=-1).astype(np.float32)[..., 1],
    "torch": lambda values: torch.tensor(values, dtype=torch.float32),
    "torch-last-position": lambda values: torch.tensor(np.stack([values] * 2, 1)).float()[:, -1],
    "torch-transposed": lambda values: torch.tensor(values.T.copy(), dtype=torch.float32).T,
    "torch-with-gradient": lambda values: torch.tensor(values).float().requires_grad_() * 1,
    "bfloat16": lambda values: torch.tensor(values, dtype=torch.bfloat16),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("size", "width"), [(1, 1), (64, 64), (301, 301), (301, 310), (301, 400)])
def test_forbidden_logits_and_padding_are_masked_in_place(layout, size, width):
    mask, values, expected = random_case(size, width)
    logits = LAYOUTS[layout](values)
    apply_mask(logits, mask)
    assert logits.tolist() == expected


@pytest.mark.parametrize("layout", [*LAYOUTS, "copy"])
def test_long_rows_of_every_density_are_masked(layout):
    """The core fills, skips, blends or picks out single scores, by how many a stretch allows."""
    rng, size, width = np.random.default_rng(0), 20_011, 20_100
    shares = [0, 0.001, 0.5, 0.97, 0.998, 1, rng.choice([0, 0.5, 1], 20).repeat(1100)[:size]]
    allowed = np.zeros((len(shares) + 1, width), bool)
    allowed[:-1, :size] = [rng.random(size) < share for share in shares]
    allowed[-1, :size] = np.arange(size) // 1100 != 2  # The core's sample of words may miss these.
    mask = np.packbits(allowed[:, :20_032], axis=1, bitorder="little").view(np.int32)
    values = rng.choice([-3, 0, 7, np.inf, np.nan], allowed.shape)
    logits = LAYOUTS.get(layout, LAYOUTS["numpy"])(values)
    if layout == "copy":
        logits = masked_copy(logits, mask)[0]
    else:
        apply_mask(logits, mask)
    assert np.array_equal(logits.tolist(), np.where(allowed, values, -np.inf), equal_nan=True)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [[], [3, 1], torch.tensor([2, 2])])
def test_only_the_chosen_rows_are_masked(layout, rows):
    mask, values, expected = random_case(70, 99)
    logits = LAYOUTS[layout](values)
    apply_mask(logits, mask, rows)
    assert logits.tolist() == [expected[r] if r in rows else values[r].tolist() for r in range(5)]


@pytest.mark.parametrize("row", [-1, 5, True])
def test_a_row_that_is_not_there_is_refused(row):
    mask, values, _ = random_case(70, 70)
    with pytest.raises(VocabularyError, match=f"no row {row} among 5"):
        apply_mask(values, mask, [0, row])


def test_one_row_needs_no_batch_axis_and_the_mask_may_be_a_tensor():
    mask, values, expected = random_case(70, 70)
    logits = torch.tensor(values[2], dtype=torch.float32)
    apply_mask(logits, torch.from_numpy(mask[2:3]))
    assert logits.tolist() == expected[2]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_masked_copy_leaves_its_source_and_reports_emptied_rows(dtype):
    mask, values, expected = random_case(301, 310)
    values[3], expected[3] = -np.inf, [-np.inf] * 310
    scores = torch.tensor(values, dtype=dtype)
    masked, emptied = masked_copy(scores, mask)
    assert (masked.tolist(), emptied, scores.tolist()) == (expected, [0, 3], values.tolist())


def test_a_new_mask_allows_everything():
    mask, logits = allocate_mask(3, Vocabulary([b"a"] * 40, 40)), np.ones((3, 41))
    apply_mask(logits, mask)
    assert mask.shape == (3, 2)
    assert logits.min() == 1


@pytest.mark.parametrize(("width", "sizes"), [(50, r"50 wide.*97 to 128"), (98, r"98 wide.*101")])
def test_logits_of_a_smaller_vocabulary_are_refused(width, sizes):
    vocabulary = Vocabulary([b"a"] * 100, 100)
    mask = allocate_mask(1, vocabulary)
    Grammar.from_regex("a*").compile(vocabulary).matcher().fill_mask(mask)
    with pytest.raises(VocabularyError, match=sizes):
        apply_mask(torch.zeros(1, width), mask)


@pytest.mark.parametrize(
    ("logits", "mask", "error", "message"),
    [
        (np.zeros((2, 32)), np.zeros((1, 1), np.int32), VocabularyError, "one row"),
        (np.zeros((1, 1, 32)), np.zeros((1, 1), np.int32), VocabularyError, "one row"),
        (np.zeros((1, 32)), np.zeros((1, 1), np.int64), TypeError, "int32"),
        (np.zeros((1, 32), int), np.zeros((1, 1), np.int32), TypeError, "floating"),
        ([0.0] * 32, np.zeros((1, 1), np.int32), TypeError, "not list"),
    ],
)
def test_wrong_arguments_are_named(logits, mask, error, message):
    with pytest.raises(error, match=message):
        apply_mask(logits, mask)


def test_masking_and_the_command_line_load_no_heavy_library():
    script = (
        "import sys, numpy, cfgdecode, cfgdecode.cli\n"
        "cfgdecode.apply_mask(numpy.zeros(32), numpy.zeros(1, 'int32'))\n"
        "print(sorted({'torch', 'transformers'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
