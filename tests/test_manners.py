import tomllib
from pathlib import Path

import judges

import cfgdecode
from cfgdecode import Grammar


def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    assert cfgdecode.__version__ == project["project"]["version"]


def test_every_public_name_exists():
    assert [name for name in cfgdecode.__all__ if not hasattr(cfgdecode, name)] == []
    assert set(cfgdecode.__all__) <= set(dir(cfgdecode))


def test_reprs_are_short_and_say_what_they_are(random_model, tokenizer):
    long = Grammar.literal("extraordinary " * 12)
    stream = cfgdecode.stream(random_model, "Hi", long, tokenizer, top_logprobs=3)
    list(stream)
    shown = {
        "<Grammar json-schema, City>": Grammar.from_json_schema(judges.City),
        "program>": Grammar.builtin("pascal"),
        "'yes' | 'no'": Grammar.from_choices(["yes", "no"]),
        "...>": long,
        "finished, after 168 characters": stream,
        "<AsyncStream, open": cfgdecode.astream(random_model, "Hi", long),
        "finish_reason='stop'": stream.output,
        "wanted=": stream.output.overruled[0],
        "3 tokens, eos_token_ids=[2]": cfgdecode.Vocabulary([b"a", b"b"], 2),
        "2 grammars": cfgdecode.LogitsProcessor([long, None], tokenizer),
    }
    for part, thing in shown.items():
        assert part in repr(thing) and len(repr(thing)) < 200
