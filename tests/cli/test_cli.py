import io
import json
import os
import re
import shlex
import subprocess
import sys

import judges
import lark
import pytest

import cfgdecode
from cfgdecode import cli


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command line in a folder of grammars: its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sum.lark").write_text(judges.SHORT_SUM)
    (tmp_path / "city.json").write_text(json.dumps(judges.City.model_json_schema()))
    (tmp_path / "latin1.txt").write_bytes(b"caf\xe9")

    def run(line, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        return cli.main(shlex.split(line)), *capsys.readouterr()

    return run


def test_generate_prints_only_the_text(command, model):
    status, out, _ = command("generate city.json - --system 'Be brief.'", "Describe Paris in JSON.")
    assert status == 0
    judges.City.model_validate_json(out)


@pytest.mark.parametrize(("flag", "drafts"), [("", True), ("--no-drafts", False)])
def test_generate_drafts_by_default(command, monkeypatch, flag, drafts):
    streams, stream = [], cfgdecode.stream

    def watched(*arguments, **options):
        streams.append(stream(*arguments, **options))
        return streams[-1]

    monkeypatch.setattr(cfgdecode, "stream", watched, raising=False)
    status, out, _ = command(f"generate --syntax regex 'one two three' 'Say one two three' {flag}")
    assert (status, out) == (0, "one two three\n")
    assert (streams[0].output.passes < len(streams[0].output.token_ids)) == drafts


def test_generate_prints_the_tree_after_the_text(command, model):
    status, out, _ = command("generate sum.lark 'Add 1 and 2.' --tree")
    text, _, tree = out.partition("\n")
    assert (status, tree) == (0, lark.Lark(judges.SHORT_SUM).parse(text).pretty())


def test_generate_at_its_budget(command, model):
    line = "generate --syntax regex '[a-z ]+#[0-9]' 'Tell a story' --max-new-tokens 4 --raw"
    status, _, errors = command(line)
    assert status == 1
    assert "--on-limit close" in errors
    status, out, _ = command(line + " --on-limit close")
    assert status == 0
    assert re.fullmatch("[a-z ]+#[0-9]\n", out)


@pytest.mark.parametrize(
    ("line", "stdin", "status", "message"),
    [
        ("check pascal", "", 0, "ok"),
        ("check sum.lark -", "1 + (2)", 0, "ok"),
        ("check sum.lark -", "1 + (2)\n", 0, "final newline"),
        ("check sum.lark -", "1 + (x)\n", 1, "column 6"),
        ("check sum.lark --start term -", "(2)", 0, "ok"),
        ('check \'{"type": "integer"}\' --text 12', "", 0, "ok"),
        ("check 's = n, n;' --define 'n=[0-9]' --skip ' ' --text '1 2'", "", 0, "ok"),
        ("check --syntax regex 'a+' --text ''", "", 1, "'a'|\"a\""),
    ],
)
def test_check(command, line, stdin, status, message):
    result = command(line, stdin)
    assert result[0] == status
    assert re.search(message, result[1])


def test_check_says_how_the_grammar_was_read(command):
    status, out, _ = command("check '<fruit> ::= fig\n<dish> ::= <fruit> | hot pie'")
    assert status == 0
    assert "syntax: classic BNF" in out and "start rule: dish" in out
    assert {"fig", "hot pie"} >= set(re.findall('sample: "(.*)"', out)) != set()
    _, out, _ = command("""check 's = n, "+", n; n = [0-9]+;' --skip ' '""")
    assert "but not inside n\n" in out
    _, out, _ = command("""check 'pair: item item\nitem: "a"'""")
    assert "syntax: Lark\n" in out and "start rule: pair" in out
    _, out, _ = command("""check 'start: "a"{2}'""")
    assert "syntax: Lark, in llguidance's dialect" in out and "start rule: start" in out


def test_check_passes_a_grammar_whose_texts_are_too_long_to_sample(command):
    assert command("check --syntax regex '(a{60000}){60000}'")[0] == 0


def test_samples_are_valid_varied_and_repeatable(command):
    _, out, _ = command("sample sum.lark -n 20 --seed 3 --json")
    texts, judged = list(map(json.loads, out.splitlines())), judges.lark_grammar(judges.SHORT_SUM)
    for text in texts:
        judged.check(text)
    assert len(texts) == 20
    assert len(set(texts)) > 5
    assert command("sample sum.lark -n 20 --seed 3 --json")[1] == out


def test_next_lists_what_the_tokenizer_has(command, load_tokenizer):
    line = "next --syntax regex '🦀 yes' --tokenizer openai-community/gpt2 --prefix "
    status, out, _ = command(line + "'🦀 '")
    listed = {int(token) for token in re.findall(r"^ +(\d+)  ", out, re.MULTILINE)}
    assert (status, listed) == (
        0,
        set(load_tokenizer("gpt2").convert_tokens_to_ids(["y", "ye", "yes"])),
    )
    assert "forced: 'yes'" in out
    assert command(line + "'🦀 n'")[0] == 1


def test_next_allows_for_a_dropped_space(command):
    _, out, _ = command("next --syntax regex 'ab cd' -t google/flan-t5-small --prefix 'ab cd'")
    assert out.startswith("1 of 32100 tokens are allowed; the text may end here")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check missing.ebnf", "no file 'missing.ebnf'"),
        ("check pascall", "no built-in grammar"),
        ("check '[0-9]+'", "--syntax regex"),
        ("check 's = t;'", r"\bt\b"),
        ("check 's = s, \"a\";'", r"\bs\b"),
        ("check sum.lark missing.txt", "missing.txt"),
        ("check sum.lark latin1.txt", "not UTF-8"),
        ("sample sum.lark --skip x", "--skip does not apply"),
        ("sample --syntax regex '('", r"\)|\("),
        ("generate sum.lark Hi --model ./missing/model/folder", "missing/model/folder"),
        ("next sum.lark --tokenizer .", "."),
    ],
)
def test_a_mistake_is_one_message_and_status_2(command, line, message):
    status, out, errors = command(line)
    assert (status, out) == (2, "")
    assert re.search(f"(?s)cfgdecode: error: .*({message})", errors)


def test_the_examples_in_the_help_parse():
    for name, module in cli._COMMANDS.items():
        for example in module.EXAMPLES:
            assert cli._parse(shlex.split(example.partition(" < ")[0])[1:]).command == name


@pytest.mark.parametrize("variables", [{}, {"FORCE_COLOR": "1"}], ids=str)
def test_trace_shows_where_the_model_was_overruled(command, monkeypatch, variables):
    for name in ("FORCE_COLOR", "NO_COLOR"):
        monkeypatch.setenv(name, variables.get(name, ""))
    line = "generate --syntax regex ' is Rome' 'The capital of France' --raw --trace"
    status, out, errors = command(line)
    plain = re.sub(r"\x1b\[[\d;]+m", "", out + errors)
    assert (status, plain[:9]) == (0, " is Rome\n")
    assert re.search(r"1:4 +\d+\.\d% .* ' Paris' \d+\.\d%", plain)
    assert ("\x1b[30;41mRome\x1b[0m" in out) == bool(variables)


def test_an_ascii_locale(tmp_path):
    (tmp_path / "é.ebnf").write_text('s = "é🦀";', "utf-8")
    lines = [
        ["sample", "é.ebnf"],
        ["sample", "--syntax", "regex", "é🦀", "--json"],
        ["check", "s = é;", "--define", "é=é🦀", "--text", "é🦀"],
        ["check", "é.ebnf", "--text", "é🐍"],
        ["check", "s = é;"],
    ]
    code = "import sys; from cfgdecode.cli import main\n"
    code += "print([main(line.split('|')) for line in sys.argv[1:]])"
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    result = subprocess.run(
        [sys.executable, "-c", code, *map("|".join, lines)],
        cwd=tmp_path,
        env=os.environ | ascii_only | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        encoding="utf-8",
    )
    assert result.stdout.startswith('é🦀\n"é🦀"\nok: ')
    assert "é🐍" in result.stdout and "é" in result.stderr
    assert result.stdout.endswith("[0, 0, 0, 1, 2]\n")


def test_as_a_module_with_a_reader_that_leaves():
    line = [sys.executable, "-m", "cfgdecode", "sample", "pascal", "-n", "1000000"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(7) == b"PROGRAM"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141
