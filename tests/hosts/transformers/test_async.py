"""These wait for events and never for times, so a blocked loop shows as a timeout."""

import asyncio
import subprocess
import sys
import threading

import pytest

from cfgdecode import Grammar, GrammarError, IncompleteOutput, agenerate, astream, generate
from cfgdecode.hosts.transformers.models import load_model

ENDLESS, DIGITS = Grammar.from_regex("[0-9]{100000}"), Grammar.from_regex("[0-9]{5}")


async def read(*arguments, **options):
    return [piece async for piece in astream(*arguments, **options)]


def workers_have_ended():
    workers = [thread for thread in threading.enumerate() if thread.name == "cfgdecode.stream"]
    for worker in workers:
        worker.join(20)
    return not any(worker.is_alive() for worker in workers)


def test_results_are_those_of_generate(random_model, tokenizer):
    arguments, options = (DIGITS, tokenizer), {"temperature": 2, "seed": 1, "logprobs": True}

    async def run():
        async with astream(random_model, "a", *arguments, **options) as stream:
            pieces = [piece async for piece in stream]
        assert ("".join(pieces), stream.steps) == (stream.output.text, stream.output.steps)
        calls = [agenerate(random_model, p, *arguments, **options) for p in ("a", ["a", "b"])]
        return stream.output, *await asyncio.gather(*calls)

    batch = generate(random_model, ["a", "b"], *arguments, **options)
    assert asyncio.run(run()) == (batch[0], batch[0], batch)


def test_calls_at_once_load_their_model_once(make_random_model, tokenizer, tmp_path):
    """Two loads at once would leave tied weights random."""
    make_random_model().save_pretrained(tmp_path)

    async def run():
        calls = [agenerate(tmp_path, "a", DIGITS, tokenizer) for _ in range(4)]
        return await asyncio.gather(*calls)

    loads = load_model.cache_info().misses
    assert asyncio.run(run()) == [generate(tmp_path, "a", DIGITS, tokenizer)] * 4
    assert load_model.cache_info().misses == loads + 1


def test_errors_reach_the_caller(random_model, tokenizer):
    for call in (agenerate, read):
        with pytest.raises(GrammarError):
            asyncio.run(call(random_model, "Hi", "s = t;", tokenizer))
        with pytest.raises(IncompleteOutput):
            asyncio.run(call(random_model, "Hi", DIGITS, tokenizer, 2))


@pytest.mark.parametrize("call", [agenerate, read])
def test_the_loop_runs_while_a_grammar_is_read_and_the_model_runs(random_model, tokenizer, call):
    async def run():
        loop, answers = asyncio.get_running_loop(), []

        def ask_the_loop():
            answers.append(asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(20))

        class Schema(dict):
            def __repr__(self):
                ask_the_loop()
                return "a schema that asks the loop"

        def processor(_, scores):
            ask_the_loop()
            return scores

        await call(random_model, "Hi", Schema(const=1), tokenizer, logits_processor=[processor])
        return answers

    assert len(asyncio.run(run())) >= 2


def test_torch_is_not_imported_on_the_loop():
    code = "from cfgdecode import agenerate, astream; import sys; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("how", ["one", "batch", "beams", "reading", "between reads"])
def test_cancelling_stops_the_model(make_random_model, tokenizer, how):
    model, arguments = make_random_model(), (ENDLESS, tokenizer, 100_000)
    kept = astream(model, "Hi", *arguments)

    async def work():
        if how in ("reading", "between reads"):
            async for _ in kept:
                await asyncio.sleep(1000 * (how == "between reads"))
        beams = 2 if how == "beams" else 1
        await agenerate(model, ["a", "b"] if how == "batch" else "a", *arguments, num_beams=beams)

    async def run():
        loop, passes, task = (
            asyncio.get_running_loop(),
            asyncio.Queue(),
            asyncio.create_task(work()),
        )
        tell = lambda *_: loop.call_soon_threadsafe(passes.put_nowait, None) and None  # noqa: E731
        model.model.embed_tokens.register_forward_hook(tell)
        for _ in range(8):
            await passes.get()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(workers_have_ended)

    asyncio.run(run())


@pytest.mark.parametrize("how", ["closed", "dropped", "loop closed"])
def test_a_stream_that_nobody_reads_stops_the_model(random_model, tokenizer, how):
    async def run():
        stream = astream(random_model, "Hi", ENDLESS, tokenizer, 100_000)
        await anext(stream)
        if how == "loop closed":
            return stream
        if how == "closed":
            await stream.aclose()
            assert [piece async for piece in stream] == []
        else:
            del stream
        assert await asyncio.to_thread(workers_have_ended)

    _kept = asyncio.run(run())
    assert workers_have_ended()
