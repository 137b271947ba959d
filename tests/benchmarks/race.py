#!/usr/bin/env python3
"""Run case files through several engines, taking turns case by case, and print one table.

A case is a JSON line: {"id", "syntax", "grammar", "accept": [texts], "reject": [texts]}, or
"error": true where compiling must fail; "options" go to cfgdecode's constructor. Every engine
has one long-lived, single-threaded process and the Llama 3 vocabulary. A token counts as allowed
only if its bit is set in the mask.

  first mask   grammar text in, first mask out
  step         fill one mask and take one token, on the first pass over the accepted texts
  later        the same, on the second half of those texts only: a known grammar, unseen text
  replay       the same on a second pass over all of them
  request      first mask plus every step of the first accepted text: what one new grammar costs

Times cover only the cases that every engine gets right, leaving aside an engine that gets none.
"""

import argparse
import gc
import gzip
import json
import multiprocessing
import os
import resource
from collections import Counter
from multiprocessing.connection import Connection
from time import perf_counter_ns as now
from typing import Any

import numpy as np
from engines import ENGINES, Engine, llama3, source_of

Case = dict[str, Any]
Result = dict[str, Any]


def walk(engine: Engine, handle: Any, tokens: list[int]) -> tuple[bool, list[int]]:
    """Whether the masks allow `tokens` and then the end, and each step's time."""
    fill, advance = engine.start(handle)
    words, times = engine.mask[0], []
    for token in tokens:
        t0 = now()
        fill()
        t1 = now()
        if not words[token >> 5] >> (token & 31) & 1:
            return False, times
        t2 = now()
        taken = advance(token)
        times.append(now() - t2 + t1 - t0)
        if not taken:
            return False, times
    fill()
    return engine.may_end(), times


def run_case(engine: Engine, encode: Any, case: Case) -> Result:
    source = source_of(case)
    accept, reject = ([encode(text) for text in case.get(key, [])] for key in ("accept", "reject"))
    try:
        t0 = now()
        handle = engine.compile(case["syntax"], source, **case.get("options", {}))
        engine.start(handle)[0]()
        first = now() - t0
    except engine.refusal as error:
        return {"verdict": "right" if case.get("error") else "refused", "why": str(error)[:200]}
    cold = [walk(engine, handle, tokens) for tokens in accept]
    warm = [walk(engine, handle, tokens) for tokens in accept]
    if case.get("error") or any(walk(engine, handle, tokens)[0] for tokens in reject):
        return {"verdict": "let invalid through"}
    if not all(ok for ok, _ in cold):
        return {"verdict": "blocked valid"}
    return {
        "verdict": "right",
        "first mask": [first],
        "step": [t for _, times in cold for t in times],
        "later": [t for _, times in cold[(len(cold) + 1) // 2 :] for t in times],
        "replay": [t for _, times in warm for t in times],
        "request": [first + sum(times) for _, times in cold[:1]],
    }


def serve(name: str, pipe: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (6 << 30, 6 << 30))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        encoding = llama3()
        engine = ENGINES[name](encoding)
        run_case(engine, encoding.encode_ordinary, {"syntax": "regex", "grammar": "warm up"})
    except BaseException as error:
        pipe.send(f"{name} did not start: {error!r}")
        return
    gc.freeze()
    pipe.send(None)
    while True:
        case = pipe.recv()
        try:
            result = run_case(engine, encoding.encode_ordinary, case)
        except Exception as error:
            result = {"verdict": "crashed", "why": repr(error)[:200]}
        pipe.send(result | {"rss": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss})


class Worker:
    """One engine's process, started anew after a crash or a time-out."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.launch()

    def launch(self) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.Process(target=serve, args=(self.name, theirs), daemon=True)
        self.process.start()
        theirs.close()
        if problem := self.pipe.recv():
            raise SystemExit(problem)

    def run(self, case: Case, timeout: float) -> Result:
        self.pipe.send(case)
        try:
            if self.pipe.poll(timeout):
                return dict(self.pipe.recv())
            verdict = "timed out"
        except EOFError:
            verdict = "crashed"
        self.process.kill()
        self.launch()
        return {"verdict": verdict}


def race(cases: list[Case], engines: list[str], timeout: float) -> dict[str, list[Result]]:
    os.environ.update(RAYON_NUM_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    workers = [Worker(name) for name in engines]
    results: dict[str, list[Result]] = {name: [] for name in engines}
    for case in cases:
        for worker in workers:
            results[worker.name].append(worker.run(case, timeout))
    for worker in workers:
        worker.process.kill()
    return results


def timed_results(results: dict[str, list[Result]]) -> dict[str, list[Result]]:
    """Of the cases that every engine gets right, leaving aside an engine that gets none."""
    running = [own for own in results.values() if any("step" in result for result in own)]
    timed = [n for n, row in enumerate(zip(*running, strict=True)) if all("step" in r for r in row)]
    return {name: [own[n] for n in timed if "step" in own[n]] for name, own in results.items()}


def microseconds(results: list[Result], measure: str) -> np.ndarray:
    return np.array([t for result in results for t in result[measure]]) / 1000


def summarise(results: dict[str, list[Result]]) -> dict[str, dict[str, float]]:
    """Per engine: a count for each verdict, then times in microseconds."""
    timed = timed_results(results)
    table: dict[str, dict[str, float]] = {}
    for name, own in results.items():
        counts = Counter(result["verdict"] for result in own)
        verdicts = (
            "right",
            "refused",
            "blocked valid",
            "let invalid through",
            "timed out",
            "crashed",
        )
        column = table[name] = {verdict: counts[verdict] for verdict in verdicts}
        column["cases timed"] = len(timed[name])
        for measure in ("first mask", "step", "later", "replay", "request"):
            times = microseconds(timed[name], measure)
            if times.size:
                column[f"{measure} mean"] = float(times.mean())
                for p in (50, 99, 99.9) if measure == "step" else (50, 99):
                    column[f"{measure} p{p}"] = float(np.percentile(times, p))
                column[f"{measure} max"] = float(times.max())
        column["peak MB"] = max(result.get("rss", 0) for result in own) // 1024
    return table


def read_cases(path: str) -> list[Case]:
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="+")
    parser.add_argument("--engines", default=",".join(ENGINES))
    parser.add_argument("--every", type=int, default=1, help="take every Nth case")
    parser.add_argument("--only", default="", help="take the cases whose id contains this")
    parser.add_argument("--timeout", type=float, default=20, help="seconds for one case")
    parser.add_argument("--failures", action="store_true", help="list the first engine's failures")
    parser.add_argument("--json", help="also write the table and each case's verdict to this file")
    args = parser.parse_args()

    cases = [c for path in args.files for c in read_cases(path) if args.only in c["id"]][
        :: args.every
    ]
    results = race(cases, args.engines.split(","), args.timeout)
    for case, result in zip(cases, next(iter(results.values())), strict=True):
        if args.failures and result["verdict"] != "right":
            print(f"{case['id']}: {result['verdict']} {result.get('why', '')!r}")

    table = summarise(results)
    print(f"{len(cases)} cases; times in µs".ljust(26) + "".join(name.rjust(15) for name in table))
    for row in max(table.values(), key=len):
        cells = (column.get(row, float("nan")) for column in table.values())
        print(
            row.ljust(26) + "".join(f"{v:15,.{1 if isinstance(v, float) else 0}f}" for v in cells)
        )
    if args.json:
        with open(args.json, "w", encoding="utf-8") as out:
            verdicts = {
                n: {c["id"]: r["verdict"] for c, r in zip(cases, own, strict=True)}
                for n, own in results.items()
            }
            json.dump({"table": table, "verdicts": verdicts}, out, indent=1)


if __name__ == "__main__":
    main()
