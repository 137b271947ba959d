"""The words of a prompt and of the text so far, indexed for copying.

Models copy words, not tokens: ` Paris` comes back as `"Paris` or `PARIS`, between other
punctuation. So words are matched on their bytes, without case, whatever stands between them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise

from cfgdecode.decoding.drafts.spelling import LETTER

WORD = re.compile(rb"([%s]{1,24}|[0-9]{1,24})" % LETTER)
_MAX_PROMPT_WORDS = 20_000
_MAX_MATCHES = 6


class Words:
    """`gaps[i]` is what stands before `words[i]`. `message` is the range of the last message."""

    def __init__(self, prompt: list[bytes]) -> None:
        """`prompt` has the bytes of each token, which are empty for a special one."""
        parts = WORD.split(b"".join(text or b"\0" for text in prompt))[-2 * _MAX_PROMPT_WORDS - 1 :]
        self.words: list[bytes] = []
        self.folded: list[bytes] = []
        self.gaps: list[bytes] = []
        self._by_start: defaultdict[bytes, list[int]] = defaultdict(list)
        for gap, word in zip(parts[::2], parts[1::2], strict=False):
            self.add(gap, word)
        self.prompt_end = len(self.words)
        # Special tokens part the messages. Those around the reply's role enclose hardly any words.
        cuts = [0, *(i for i, gap in enumerate(self.gaps) if b"\0" in gap), self.prompt_end]
        spans = [range(start, end) for start, end in pairwise(cuts)]
        self.message = next((span for span in reversed(spans) if len(span) > 2), spans[-1])

    def add(self, gap: bytes, word: bytes) -> None:
        folded = word.lower()
        for start in {folded[:1], folded[:2], folded[:3], folded + b" "}:
            self._by_start[start].append(len(self.words))
        self.gaps.append(gap)
        self.words.append(word)
        self.folded.append(folded)

    def has(self, word: bytes) -> bool:
        return word.lower() + b" " in self._by_start

    def is_in_earlier_messages(self, index: int) -> bool:
        return self._by_start[self.folded[index] + b" "][0] < self.message.start

    def matches(self, start: bytes, before: tuple[bytes, ...]) -> Iterator[tuple[int, int]]:
        """Words that begin with `start`, each with how many of the words `before` precede it.

        A `start` that ends in a space is a whole word. The longest matches and latest come first.
        """
        folded, is_whole = self.folded, start.endswith(b" ")
        found = []
        for index in self._by_start.get(start if is_whole else start[:3], ())[-64:]:
            if is_whole or folded[index].startswith(start):
                depth, most = 0, min(index, len(before))
                while depth < most and folded[index - 1 - depth] == before[-1 - depth]:
                    depth += 1
                found.append((depth, index in self.message, index))
        found.sort(reverse=True)
        return ((index, depth) for depth, _, index in islice(found, _MAX_MATCHES))
