import numpy as np


def random_case(size, width):
    """A mask with rows from empty to full, logits, and the result worked out bit by bit."""
    rng = np.random.default_rng(size)
    chances = [0, 0.02, 0.5, 0.98, 1]
    values = rng.integers(-99, 99, (len(chances), width)).astype(float)
    mask = np.zeros((len(chances), -(-size // 32)), dtype=np.uint32)
    expected = np.full_like(values, -np.inf)
    for row, chance in enumerate(chances):
        for token in range(size):
            if rng.random() < chance:
                mask[row, token // 32] |= 1 << token % 32
                expected[row, token] = values[row, token]
    return mask.view(np.int32), values, expected.tolist()
