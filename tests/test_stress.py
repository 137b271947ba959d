"""Grammars that people really write and that make constrained decoders blow up."""

import pytest
from engines import CfgDecode, llama3
from race import run_case
from stress_cases import FAMILIES


@pytest.fixture(scope="module")
def run():
    encoding = llama3()
    engine = CfgDecode(encoding)
    return lambda case: run_case(engine, encoding.encode_ordinary, case._asdict())["verdict"]


@pytest.mark.parametrize("scale", [1, 10])
@pytest.mark.parametrize("family", FAMILIES)
def test_family(run, family, scale):
    assert run(family(scale)) == "right"
