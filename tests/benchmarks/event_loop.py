"""How long `astream` holds up an event loop: in a first call, which imports torch, and later.

OMP_NUM_THREADS=1 python tests/benchmarks/event_loop.py

A stall is the CPU time that the process spends between two turns of a task that wants to run every
millisecond. Other programs do not add to that, as they would to the time on a clock.
"""

import asyncio
from itertools import pairwise
from time import process_time

import cfgdecode

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMA = {"properties": {"city": {"type": "string"}}, "required": ["city"], "type": "object"}


async def read(grammar):
    async for _ in cfgdecode.astream(MODEL, "Describe Paris.", grammar, None, 40, "close"):
        pass


async def longest_stall(grammar):
    task, ticks = asyncio.create_task(read(grammar)), [process_time()]
    while not task.done():
        await asyncio.sleep(0.001)
        ticks.append(process_time())
    await task
    return max(later - earlier for earlier, later in pairwise(ticks))


if __name__ == "__main__":
    cases = {"a first call": SCHEMA, "the same again": SCHEMA}
    cases["a new grammar, SQL"] = cfgdecode.Grammar.builtin("sql")
    for name, grammar in cases.items():
        print(f"{name}: {asyncio.run(longest_stall(grammar)) * 1000:.0f} ms")
