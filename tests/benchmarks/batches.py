"""Time the cases where drafts and batches could lose: free prose, a large batch, mixed lengths.

OMP_NUM_THREADS=1 python tests/benchmarks/batches.py

The two ways of each case take turns. Times are CPU seconds, the best of the rounds.
"""

import sys
from functools import partial
from itertools import islice
from time import process_time

from end_to_end import orders

import cfgdecode

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
generate = partial(cfgdecode.generate, MODEL, on_limit="truncate")
PROSE = cfgdecode.Grammar.from_regex(r"[^\x00]+")
TOPICS = ["a fox", "the sea", "a lost key", "an old clock", "winter", "a train", "bees", "a fire"]
STORIES = [
    f"{verb} about {topic}." for verb in ("Tell a story", "Write an essay") for topic in TOPICS
]
STORIES += [f"{story} Make it sad." for story in STORIES]
ORDERS = [*islice(orders(None, 0), 32)]
MESSAGES, SCHEMA = [task.messages for task in ORDERS], ORDERS[0].grammar
FILLER = "The harbour was quiet that morning, and the boats lay still. "
MIXED = [f"{FILLER * count}Is ice cold?" for count in (0, 1, 60, 0, 3, 0, 8, 2, 0, 1, 20, 0)]
YES_OR_NO = cfgdecode.Grammar.from_choices(["yes", "no"])


def one_by_one(prompts, grammar, **options):
    return [generate(prompt, grammar, **options) for prompt in prompts]


def with_and_without(call, *arguments, **options):
    return [partial(call, *arguments, drafts=drafts, **options) for drafts in (True, False)]


def batched_and_alone(*arguments):
    return [partial(call, *arguments) for call in (generate, one_by_one)]


CASES = {
    "prose": with_and_without(one_by_one, STORIES[:2], PROSE, max_new_tokens=60),
    "32 stories": with_and_without(generate, STORIES, PROSE, max_new_tokens=30),
    "32 orders": with_and_without(generate, MESSAGES, SCHEMA),
    "4 orders": with_and_without(generate, MESSAGES[:4], SCHEMA),
    "mixed lengths, over one by one": batched_and_alone(MIXED, YES_OR_NO),
    "4 orders, over one by one": batched_and_alone(MESSAGES[4:8], SCHEMA),
}


def compare(cases, names):
    for name in names or cases:
        times = [[], []]
        for which in (0, 1, 1, 0):
            start = process_time()
            cases[name][which]()
            times[which].append(process_time() - start)
        ours, other = map(min, times)
        print(f"{name:32}{ours:7.2f}{other:7.2f}{ours / other:7.2f}", flush=True)


if __name__ == "__main__":
    generate("Say yes.", YES_OR_NO)
    compare(CASES, sys.argv[1:])
