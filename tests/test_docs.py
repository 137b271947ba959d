"""The Python examples of the README and the docs run, each page's in order."""

import re
from pathlib import Path

import pytest

import cfgdecode

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a host, whose own tests make the same calls.
HOSTED = {"server.md", "llama-cpp.md", "mlx.md"}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.name not in HOSTED], ids=lambda page: page.name
)
def test_examples_run(page, monkeypatch):
    monkeypatch.setattr(cfgdecode.limits, "nesting", cfgdecode.limits.nesting)
    names = {"__name__": "example"}
    for example in examples(page):
        exec(compile(example, page, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"^```.*?^```$|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_stated_limits_are_the_defaults():
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+) \|", (ROOT / "docs/limits.md").read_text(), re.M)
    assert len(rows) == 8
    assert [getattr(cfgdecode.limits, name) for name, _ in rows] == [
        int(value.replace(",", "")) for _, value in rows
    ]


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest$", (ROOT / "README.md").read_text("utf-8"), re.M)
    assert command in (ROOT / ".ci/run").read_text().splitlines()
