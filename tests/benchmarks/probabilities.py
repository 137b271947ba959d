"""Time `rank`, `logprobs`, `Stream.partial` and the async calls, each beside the plain way.

OMP_NUM_THREADS=1 python tests/benchmarks/probabilities.py

The two ways of each case take turns. Times are CPU seconds, the best of the rounds.
"""

import asyncio
import sys
from functools import partial

import torch
from batches import FILLER, MESSAGES, MODEL, SCHEMA, TOPICS, compare, one_by_one

import cfgdecode
from cfgdecode.hosts.transformers.models import load_both

REVIEW = f"{FILLER * 10}What is this text about?"
LABELS = [f"{opening} {topic}" for opening in ("It is about", "Mostly") for topic in TOPICS]
ORDERS = MESSAGES[:2]


@torch.inference_mode()
def one_pass_per_choice():
    model, tokenizer = load_both(MODEL, None)
    chat = [{"role": "user", "content": REVIEW}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    for ids in map(tokenizer.encode, LABELS):
        logits = model(torch.tensor([prompt + ids[:-1]]), logits_to_keep=len(ids)).logits[0]
        logits.float().log_softmax(-1)[range(len(ids)), ids].sum()


def streamed(reads_partial):
    for messages in ORDERS:
        stream = cfgdecode.stream(MODEL, messages, SCHEMA)
        [stream.partial if reads_partial else piece for piece in stream]


async def awaited():
    for messages in ORDERS:
        await cfgdecode.agenerate(MODEL, messages, SCHEMA)


async def streamed_async():
    for messages in ORDERS:
        [piece async for piece in cfgdecode.astream(MODEL, messages, SCHEMA)]


plain = partial(one_by_one, ORDERS, SCHEMA)
CASES = {
    "rank": [partial(cfgdecode.rank, MODEL, REVIEW, LABELS), one_pass_per_choice],
    "logprobs": [partial(plain, logprobs=True), plain],
    "top_logprobs": [partial(plain, top_logprobs=20), plain],
    "partial": [partial(streamed, True), partial(streamed, False)],
    "agenerate": [lambda: asyncio.run(awaited()), plain],
    "astream": [lambda: asyncio.run(streamed_async()), plain],
}

if __name__ == "__main__":
    plain()  # The drafter learns the layout, which would favour the later way.
    compare(CASES, sys.argv[1:])
