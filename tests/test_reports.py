"""Faults that users of other engines have reported, rewritten small and model-labelled."""

import json
from pathlib import Path

import pytest

from cfgdecode import Grammar, GrammarError

LINES = (Path(__file__).parent / "data" / "reports.jsonl").read_bytes().splitlines()


@pytest.mark.parametrize("case", list(map(json.loads, LINES)), ids=lambda case: case["id"])
def test_report(case):
    def accepts(text):
        read = getattr(Grammar, f"from_{case['syntax']}")
        return read(case["grammar"], **case.get("options", {})).accepts(text)

    if case.get("error"):
        with pytest.raises(GrammarError):
            accepts("")
    else:
        assert [text for text in case["accept"] if not accepts(text)] == []
        assert [text for text in case["reject"] if accepts(text)] == []
