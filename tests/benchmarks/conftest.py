import functools

import pytest
from engines import ENGINES, llama3


@pytest.fixture(scope="session")
def encoding():
    return llama3()


@pytest.fixture(scope="session")
def engines(encoding):
    """A function from an engine's name to its adapter, on the Llama 3 vocabulary."""

    def load(name):
        pytest.importorskip(name)
        return ENGINES[name](encoding)

    return functools.cache(load)
