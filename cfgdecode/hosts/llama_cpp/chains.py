"""Verifies drafts in llama.cpp. They are chains, since a batch there takes no attention mask.

`Llama.generate` reads the prompt, sets up the sampler and gives the first token. From then on we
decode each chain with the logits of all its tokens, and call that same sampler once per real token.
"""

from collections.abc import Generator, Iterator
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import llama_cpp

from cfgdecode.decoding.drafts import Drafter, Habits, PassCosts
from cfgdecode.decoding.drafts.drafter import MAX_NODES
from cfgdecode.decoding.request import Request

_learned: WeakKeyDictionary[Any, tuple[Habits, PassCosts]] = WeakKeyDictionary()
_recurrent: WeakSet[Any] = WeakSet()


class Chains:
    """Unless it `learns`, it neither uses nor keeps what is known of the model."""

    def __init__(self, llama: llama_cpp.Llama, request: Request, learns: bool) -> None:
        self._llama, self._request, self._learns = llama, request, learns
        fresh = Habits(), PassCosts()
        self._habits, self._costs = _learned.setdefault(llama, fresh) if learns else fresh
        self.passes = 1

    def after_first(self, tokens: Iterator[int]) -> Generator[int, None, None]:
        """The tokens that `tokens` would give. The reader stops at the end of the text."""
        llama, request = self._llama, self._request
        matcher = request.transcript(0).sequence.matcher
        assert matcher is not None
        drafter = Drafter(matcher, request.prompt_ids[0], self._habits)
        end = min(len(request.prompt_ids[0]) + request.max_steps, llama.n_ctx())
        yield (token := next(tokens))
        drafter.advance(token)
        memory = llama_cpp.llama_get_memory(llama.ctx)
        batch = llama_cpp.llama_batch_init(MAX_NODES, 0, 1)
        try:
            while True:
                room = min(end - llama.n_tokens - 2, llama.n_batch - 1)
                depth = 0 if llama in _recurrent else room
                chain = drafter.draft(self._costs.token_cost, depth, chain=True).tokens
                self._decode(batch, chain)
                for index, read in enumerate(chain):
                    if read != token:
                        break
                    llama.input_ids[llama.n_tokens] = token
                    llama.n_tokens += 1  # A logits processor is shown this many ids.
                    yield (token := llama.sample(idx=llama.n_tokens + index))
                    drafter.advance(token)
                if not llama_cpp.llama_memory_seq_rm(memory, 0, llama.n_tokens, -1):
                    # A recurrent model cannot forget a wrong draft, so it reads again.
                    _recurrent.add(llama)
                    known = llama.input_ids[: llama.n_tokens].tolist()
                    llama.reset()
                    llama.eval(known)
                    self.passes += 1
        finally:
            llama_cpp.llama_batch_free(batch)
            if not llama_cpp.llama_memory_seq_rm(memory, 0, llama.n_tokens, -1):
                llama.reset()

    def _decode(self, batch: Any, chain: list[int]) -> None:
        llama, batch.n_tokens = self._llama, len(chain)
        for index, token in enumerate(chain):
            batch.token[index], batch.pos[index] = token, llama.n_tokens + index
            batch.n_seq_id[index], batch.seq_id[index][0], batch.logits[index] = 1, 0, True
        began = perf_counter()
        if code := llama_cpp.llama_decode(llama.ctx, batch):
            raise RuntimeError(f"llama_decode returned {code}")
        llama_cpp.llama_synchronize(llama.ctx)
        if self._learns:
            self._costs.record(len(chain), perf_counter() - began)
        self.passes += 1
