"""Ranks whole choices, given a host that can score tokens.

The chance of a choice's tokens includes that of every text which goes on from them. So "New" would
always beat "New York", unless the longer choice's share is taken from the shorter.
"""

from collections.abc import Callable, Iterable

import numpy as np

from cfgdecode.decoding.batches import shared_length
from cfgdecode.decoding.prompts import Prompt
from cfgdecode.errors import GrammarError, VocabularyError

Path = tuple[int, ...]
# From a stem, and sorted paths that each follow it, to the log-probability of each path.
Scorer = Callable[[list[int], list[Path]], list[float]]

_TAIL_TOKENS = 16  # A choice can change no more than this many of the prompt's last tokens.


def check_choices(choices: Iterable[str]) -> list[str]:
    """The choices without repeats."""
    texts = list(choices) if isinstance(choices, Iterable) else []
    if isinstance(choices, str) or not texts or not all(isinstance(t, str) and t for t in texts):
        raise GrammarError("choices must be a list of non-empty strings, such as ['yes', 'no']")
    return list(dict.fromkeys(texts))


def spell_choices(
    prompt: Prompt,
    choices: list[str],
    encode: Callable[[str], list[int]],
    decode: Callable[[list[int]], str],
) -> dict[str, list[int]]:
    """The tokens of the prompt with each choice. `encode` adds no special tokens.

    A choice is tokenised together with the prompt's end, which heals the seam. But straight after a
    chat's marker it stands alone, since there a model writes the space that its tokenizer may add.
    """
    opening = prompt.format.before_answer if prompt.format else ""
    tail = decode(prompt.ids[-_TAIL_TOKENS:]) if prompt.is_continued or prompt.format else ""
    if prompt.format and not opening and not tail[-1:].isspace():
        tail = ""
    alone, spellings = encode(tail), {}
    for choice in choices:
        joined = encode(tail + opening + choice)
        same = shared_length([[*alone, 0], [*joined, 0]])  # It never counts a last token.
        kept = len(prompt.ids) - (len(alone) - same)
        if kept > 0 and prompt.ids[kept:] == alone[same:]:
            spellings[choice] = prompt.ids[:kept] + joined[same:]
        else:  # The model gives no chance for a first token, so that one must stay.
            spellings[choice] = prompt.ids + encode(opening + choice)
        if spellings[choice] == prompt.ids:
            raise VocabularyError(f"the tokenizer has no tokens for the choice {choice!r}")
    return spellings


def rank_spellings(spellings: dict[str, list[int]], score: Scorer) -> dict[str, float]:
    """Each choice's chance, the likeliest first."""
    # Tokens that all choices share would only scale all chances alike, so they are not scored.
    shared = shared_length([*spellings.values()])
    choice_of: dict[Path, str] = {}
    for choice, tokens in spellings.items():
        if (twin := choice_of.setdefault(tuple(tokens[shared:]), choice)) != choice:
            raise VocabularyError(f"the choices {twin!r} and {choice!r} have the same tokens")
    paths = sorted(choice_of)
    logprobs = np.array(score(min(spellings.values())[:shared], paths), dtype=np.float64)
    whole = dict(zip(paths, np.exp(logprobs - logprobs.max()).tolist(), strict=True))
    own = dict(whole)
    for path in paths:
        # Only the nearest shorter choice gives up this share: its own whole is taken from the next.
        shorter = (path[:end] for end in range(len(path) - 1, 0, -1) if path[:end] in whole)
        if parent := next(shorter, None):
            own[parent] = max(own[parent] - whole[path], 0.0)
    total = sum(own.values())
    return {choice_of[path]: own[path] / total for path in sorted(own, key=lambda p: -own[p])}
