"""Race cfgdecode and its peers on MaskBench and the other workloads, and print Markdown tables."""

import argparse
import math

import matplotlib.pyplot as plt
import numpy as np
import workloads
from race import microseconds, race, summarise, timed_results

GRAMMAR_ROWS = ["first mask mean", "request mean", "step mean", "later mean", "replay mean"]
VERDICTS = ["right", "refused", "blocked valid", "let invalid through", "timed out", "crashed"]


def print_table(title, results, rows=None):
    """The last column is our time over the fastest peer's."""
    table = summarise(results)
    print(f"\n| {title} | {' | '.join(table)} | ratio |\n|---|{'--:|' * (len(table) + 1)}")
    for row in rows or table["cfgdecode"]:
        ours, *peers = values = [column.get(row, math.nan) for column in table.values()]
        best = min((value for value in peers if not math.isnan(value)), default=math.nan)
        ratio = "" if row in (*VERDICTS, "cases timed") else f"{ours / best:.2g}"
        cells = [
            "fails" if math.isnan(v) else f"{v:,.1f}" if v % 1 and v < 100 else f"{v:,.0f}"
            for v in values
        ]
        print(f"| {row} | {' | '.join(cells)} | {ratio} |", flush=True)


def plot(results, path):
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    for panel, measure, percentiles in [
        (panels[0], "step", [25, 50, 75, 90, 95, 99, 99.9]),
        (panels[1], "first mask", [25, 50, 75, 90, 95, 99]),
    ]:
        for name, own in timed_results(results).items():
            times = np.percentile(microseconds(own, measure), percentiles)
            panel.plot([f"p{p}" for p in percentiles], times, marker="o", label=name)
        panel.set(title=f"MaskBench: {measure}", yscale="log", ylabel="µs (lower is better)")
        panel.grid(alpha=0.3)
    panels[0].legend()
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", help="a checkout of guidance-ai/jsonschemabench")
    parser.add_argument("--every", type=int, default=1, help="take every Nth schema")
    parser.add_argument("--engines", default="llguidance,glrmask", help="the peers on MaskBench")
    parser.add_argument("--plot", default="performance.png", help="where to write the plot")
    args = parser.parse_args()
    cases = workloads.maskbench(args.checkout)[:: args.every]
    if not cases:
        parser.error(f"there are no cases in {args.checkout}/maskbench/data")

    results = race(cases, ["cfgdecode", *args.engines.split(",")], timeout=20)
    print_table(f"MaskBench, {len(cases):,} schemas", results)
    plot(results, args.plot)
    engines = ["cfgdecode", "llguidance", "glrmask", "glrmask-lazy"]
    for case in workloads.grammar_cases():
        print_table(case["id"], race([case], engines, timeout=90), GRAMMAR_ROWS)
    regexes = race(workloads.regex_cases(), [*engines[:3], "xgrammar"], timeout=90)
    print_table("4 regexes", regexes, GRAMMAR_ROWS)


if __name__ == "__main__":
    main()
