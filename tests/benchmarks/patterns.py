"""Looks for cliffs among realistic string patterns, crossed with bounds on their length.

    python tests/benchmarks/patterns.py [--count 300] [--seed 0]

Each case is a schema and a valid text. The table shows each family, and then the slowest cases.
"""

import argparse
import gc
import json
import random
import statistics
import time
import warnings

from engines import CfgDecode, llama3
from workloads import WORDS

from cfgdecode import Grammar, LimitExceeded

FORMATS = {
    r"\d{4}-\d{2}-\d{2}": "2026-03-14",
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}": "123e4567-e89b-12d3-a456-426614174000",
    r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{2,63})+": "ada.lovelace@mail.example.org",
    r"https?://[^\s/]{1,253}(?:/\S{0,200})?": "https://example.org/docs/getting-started",
    r"(?:\d{1,3}\.){3}\d{1,3}": "192.0.2.17",
    r"v?\d+\.\d+\.\d+(?:-[\w.]{1,40})?": "v1.12.0-beta.3",
    r"arn:aws:[a-z0-9-]{2,63}:[^:]*:\d{12}:.{1,1024}": "arn:aws:iam::123456789012:role/reader",
}


def phrase(rng, count, between=" "):
    return between.join(rng.choices(WORDS, k=count))


def words(rng):
    most = rng.choice([5, 20, 50, 100, 300])
    least = rng.choice([0, 0, most // 5, most // 2])
    counts = f"{{{least},{rng.choice([most, most, ''])}}}"
    pattern = rng.choice([r"(?:\S+\s+)%s\S+", r"\w+(?:\W+\w+)%s", r"[A-Za-z]+(?: [A-Za-z]+)%s"])
    pattern = rng.choice([pattern, pattern, r"\s*(?:\S+\s*)%s"])
    return pattern % counts, phrase(rng, rng.randint(least + 1, most))


def lines(rng):
    most, width = rng.choice([3, 10, 40]), rng.choice([60, 72, 120, 500])
    line = rng.choice([f".{{1,{width}}}", f"- [^\\n]{{5,{width}}}", ".+"])
    text = "\n".join("- " + phrase(rng, 5) for _ in range(rng.randint(2, most)))
    return f"{line}(?:\\n{line}){{0,{most}}}", text


def sentences(rng):
    most = rng.choice([2, 5, 12])
    sentence = rng.choice([r"[A-Z][^.!?]*[.!?]", r"[^.]{10,200}\.", r"[A-Z].{5,150}\."])
    text = " ".join(phrase(rng, 8).capitalize() + "." for _ in range(most))
    return f"(?:{sentence} ?){{1,{most}}}", text


def labels(rng):
    label = rng.choice([r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?", r"(?!-)[\w-]{1,63}", r".{1,63}"])
    ahead = rng.choice(["", r"(?=.{1,253}$)", r"(?!.*://)(?=.{4,255}$)"])
    counts = rng.choice(["+", "{1,127}", "{1,10}"])
    return f"{ahead}(?:{label}\\.){counts}[a-z]{{2,63}}", phrase(rng, 3, ".") + ".org"


def passwords(rng):
    rules = [r"(?=.*[a-z])", r"(?=.*[A-Z])", r"(?=.*\d)", r"(?=.*\W)", r"(?!.*\s)", r"(?!.*admin)"]
    rules += [r"(?=(?:.*\d){2})"]
    body = rng.choice([".", r"\S", r"[A-Za-z\d!@#$%]"]) + rng.choice(["{8,}", "{8,64}", "{12,128}"])
    return "".join(rng.sample(rules, rng.randint(2, 5))) + body, phrase(rng, 3, "7") + "abcd!A"


def unions(rng):
    picks = rng.sample(list(FORMATS), rng.randint(2, 5))
    one = f"(?:{'|'.join(picks)})"
    if rng.random() < 0.5:
        return one, FORMATS[picks[0]]
    return f"{one}(?:, {one}){{0,9}}", ", ".join(FORMATS[pick] for pick in picks)


def random_case(rng):
    family = rng.choice([words, words, lines, sentences, labels, passwords, unions])
    pattern, text = family(rng)
    schema = {"type": "string", "pattern": f"^{pattern}$"}
    if rng.random() < 0.6:
        schema["maxLength"] = len(text) + rng.choice([0, 20, 200, 5000])
    if rng.random() < 0.3:
        schema["minLength"] = rng.choice([1, len(text) // 2])
    return family.__name__, schema, text


def step_times(engine, schema, tokens):
    """In µs of this thread's time. The first includes compiling."""
    started = time.thread_time_ns()
    fill, advance = engine.start(Grammar.from_json_schema(schema).compile(engine.vocabulary))
    times = []
    for token in tokens:
        fill()
        assert advance(token), schema
        times.append((time.thread_time_ns() - started) / 1000)
        started = time.thread_time_ns()
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rng, encoding = random.Random(options.seed), llama3()
    engine, results = CfgDecode(encoding), []
    gc.freeze()
    for _ in range(options.count):
        family, schema, text = random_case(rng)
        try:
            times = step_times(engine, schema, encoding.encode_ordinary(json.dumps(text)))
            results.append((family, schema, times))
        except LimitExceeded:
            print("Over a limit:", json.dumps(schema))
    print(f"{'family':10} {'cases':>6} {'median µs':>10} {'mean µs':>10} {'worst ms':>10}")
    for family in sorted({family for family, _, _ in results}):
        cases = [times for name, _, times in results if name == family]
        steps = [step for times in cases for step in times]
        middle, mean, worst = statistics.median(steps), statistics.mean(steps), max(steps) / 1000
        print(f"{family:10} {len(cases):6} {middle:10.1f} {mean:10.1f} {worst:10.1f}")
    for _, schema, times in sorted(results, key=lambda result: -sum(result[2]))[:15]:
        total, worst = sum(times) / 1000, max(times) / 1000
        print(f"{total:7.0f} ms, worst {worst:5.0f}, {len(times):4} steps: {json.dumps(schema)}")


if __name__ == "__main__":
    main()
