"""Quotes from 100,000 words of English: the time to the first mask, and then for each token."""

import json
import random
import re
from pydoc_data.topics import topics
from time import process_time, thread_time_ns
from typing import Annotated

import pytest
import race
from pydantic import Field

from cfgdecode import Grammar

WORDS = (" ".join(topics.values()).split() * 3)[:100_000]
FIELDS = {
    "field": Field(),
    "max_length": Field(max_length=400),
    "min_length": Field(min_length=20),
    "pattern": Field(pattern="[a-z]{5}[.]"),
}


@pytest.mark.parametrize("name", ["word", "character", "sentence", *FIELDS])
def test_quotes(benchmark, engines, encoding, monkeypatch, name):
    engine, source, rng = engines("cfgdecode"), " ".join(WORDS), random.Random(0)
    sentences = re.findall(r"(?<=[a-z]{5}\. )[A-Z][a-z ,]{20,200}[a-z]{5}\.(?=\s)", source)
    texts = [json.dumps(text) if name in FIELDS else text for text in rng.sample(sentences, 20)]
    monkeypatch.setattr(race, "now", thread_time_ns)

    def run():
        start = process_time()
        if name in FIELDS:
            grammar = Grammar.from_json_schema(Annotated[str, Grammar.quote(source), FIELDS[name]])
        else:
            grammar = Grammar.quote(source, by=name)
        constraint = grammar.compile(engine.vocabulary)
        engine.start(constraint)[0]()
        benchmark.extra_info["first mask ms"] = round(1000 * (process_time() - start))
        return [race.walk(engine, constraint, encoding.encode_ordinary(text)) for text in texts]

    verdicts, walks = zip(*benchmark.pedantic(run), strict=True)
    times = [time for walk in walks for time in walk]
    benchmark.extra_info |= {"mean ns": sum(times) // len(times), "worst ns": max(times)}
    assert all(verdicts)
