"""The printers of the IR and of the engine's states."""

import json
import re
from pathlib import Path

import pytest
from oracles.walks import allowed

from cfgdecode import Grammar, Vocabulary, ir
from cfgdecode._core import byte_vocabulary
from cfgdecode.cli import main
from cfgdecode.ir.printer import show

ROOT = Path(__file__).parents[2]
REPORTS = map(json.loads, (ROOT / "tests/data/reports.jsonl").read_bytes().splitlines())


def test_the_worked_example_in_the_docs_is_what_the_command_prints(capsys):
    page = (ROOT / "docs/engine.md").read_text("utf-8")
    [grammar] = re.findall(r"^```ebnf\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert main(["check", "--debug", grammar, "--text", "[[1"]) == 1
    printed = capsys.readouterr().out
    blocks = re.findall(r"^```debug\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert len(blocks) == 2
    assert all(block in printed for block in blocks)


@pytest.mark.parametrize("case", [c for c in REPORTS if c.get("accept")], ids=lambda c: c["id"])
def test_every_state_of_a_text_can_be_shown(case):
    grammar = getattr(Grammar, f"from_{case['syntax']}")(case["grammar"], **case.get("options", {}))
    assert show(grammar._root)
    matcher = grammar.compile(byte_vocabulary()).matcher()
    for byte in case["accept"][0].encode()[:200]:
        assert matcher.advance(byte)
        assert matcher.describe().startswith("in the terminal ")


def test_an_lalr_state_shows_its_stack_and_blocks():
    grammar = Grammar.builtin("python")
    matcher = grammar.compile(byte_vocabulary()).matcher()
    assert all(map(matcher.advance, b"if x:\n    y"))
    assert "on the LR states" in matcher.describe()
    assert "in blocks at the columns [4]" in matcher.describe()
    assert "state 0: shifts" in show(grammar._root)


def test_shared_and_deep_nodes_are_shown_once():
    node = ir.Text("a")
    for _ in range(2000):
        node = ir.Repeat(ir.Sequence((node, node)))
    assert show(node).count("'a'") == 2


def test_the_worked_examples_mask():
    page = (ROOT / "docs/engine.md").read_text("utf-8")
    [grammar] = re.findall(r"^```ebnf\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    tokens = [b"2", b"2]", b",[", b"]", b"]]", b"],", b"]]]", b"a", b"[[1"]
    matcher = Grammar(grammar).compile(Vocabulary(tokens, [9])).matcher()
    assert matcher.advance(8)
    assert allowed(matcher) == [0, 1, 2, 3, 4, 5]
