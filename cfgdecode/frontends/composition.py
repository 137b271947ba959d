"""The pieces from which grammars are put together: markers, free text and reasoning blocks."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from cfgdecode import ir
from cfgdecode._core import TokenTable
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.quotes import read_quote

MAX_NEWLINES_AFTER_REASONING = 2


def marker(text: str) -> ir.Node:
    """The special token of this name where the vocabulary has one; elsewhere, the text."""
    if not isinstance(text, str) or not text:
        raise GrammarError(f"a marker must be a string such as '</think>', not {text!r}")
    return ir.Tokens((text,), or_text=True)


def special_names(vocabulary: TokenTable, with_ends: bool = True) -> tuple[str, ...]:
    """The names of the tokens that are not text."""
    left_out = () if with_ends else vocabulary.eos_token_ids
    return tuple(
        name
        for name, token in vocabulary.special_tokens.items()
        if name and token not in left_out and not vocabulary.token_bytes(token)
    )


def marked(text: str, names: tuple[str, ...], read: Callable[[str], ir.Node] = ir.Text) -> ir.Node:
    """`text` with each of `names` in it as a marker. `read` takes the runs between them."""
    runs = enumerate(split_at_names(text, names))
    return ir.sequence(marker(run) if i % 2 else read(run) for i, run in runs if run)


def split_at_names(text: str, names: tuple[str, ...]) -> list[str]:
    """Runs of text at the even places, and between them the `names` that occur in `text`."""
    return _any_name(names).split(text) if names else [text]


@lru_cache(maxsize=16)
def _any_name(names: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(f"({'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})")


def tokens(names: tuple[str | int, ...]) -> ir.Node:
    if not names or not all(isinstance(name, str | int) for name in names):
        raise GrammarError("give each token by its name or id, as in Grammar.token('<|im_start|>')")
    return ir.Tokens(names)


def repeat(item: ir.Node, low: int, high: int | None, separator: str) -> ir.Node:
    if low < 0 or (high is not None and high < low):
        raise GrammarError(f"cannot repeat from {low} to {high} times")
    if not separator or high == 0:
        return ir.Repeat(item, low, high)
    another = ir.sequence([ir.Text(separator), item])
    several = ir.sequence([item, ir.Repeat(another, max(low - 1, 0), high and high - 1)])
    return several if low else ir.optional(several)


def capture(root: ir.Node, name: str, to_value: Callable[[str], object]) -> ir.Node:
    if not isinstance(name, str) or not name:
        raise GrammarError(f"a capture needs a name such as 'answer', not {name!r}")
    note = ir.Note("group", root, name, detail=to_value)
    if isinstance(root, ir.LalrTable):  # It cannot be put inside another node.
        return ir.noted(root, note)
    return ir.Sequence((root,)).with_note(note)


def text_without(
    *stops: str, trigger: str | Sequence[str] = (), max_chars: int | None = None
) -> ir.Node:
    """A pattern for any text that contains none of `stops`. `trigger` is as in `without`."""
    if max_chars is not None and max_chars < 0:
        raise GrammarError(f"max_chars cannot be {max_chars}")
    return without(ir.Repeat(ir.ANY_CHAR, 0, max_chars), stops, trigger)


def without(pattern: ir.Node, stops: Sequence[str], trigger: str | Sequence[str] = ()) -> ir.Node:
    """The texts of `pattern` that contain none of `stops`.

    If `trigger` is to follow the text, no stop may begin in the text and end before the trigger
    does. For example, the stop "aba" rules out a text that ends in "ab" before the trigger "aba".
    """
    if not stops:
        return pattern
    whole = ir.choice(map(ir.Text, stops))
    cut = ir.choice(
        ir.Text(stop[:n])
        for each in ([trigger] if isinstance(trigger, str) else trigger)
        for stop in (stops if each else ())
        for n in range(1, len(stop))
        if each[:-1].startswith(stop[n:])
    )
    if is_any_text(pattern):
        endings = ir.choice([ir.Sequence((whole, ir.ANY_TEXT)), cut])
        return ir.Difference(ir.ANY_TEXT, ir.Sequence((ir.ANY_TEXT, endings)))
    endings = ir.choice([whole, ir.sequence([cut, ir.TEXT_END])])
    return not_starting(pattern, ir.Sequence((ir.ANY_TEXT, endings)))


def not_starting(pattern: ir.Node, start: ir.Node) -> ir.Node:
    """The texts of `pattern` that do not begin with one of `start`.

    In a difference, the engine would try each count of a bound to see that it is at a dead end.
    """
    return ir.FullMatch(ir.Sequence((ir.Lookahead(start, negated=True), pattern)))


def is_any_text(pattern: ir.Node) -> bool:
    match pattern:
        case ir.Repeat(ir.ANY_CHAR, 0, None):
            return True
    return False


def any_run(chunks: list[str]) -> ir.Node:
    """A pattern for any run of adjacent `chunks`, the empty one included."""
    return ir.optional(read_quote(chunks, "word")) if any(chunks) else ir.EMPTY


def until(trigger: str, max_chars: int | None) -> ir.Node:
    end = marker(trigger)
    text = text_without(trigger, trigger=trigger, max_chars=max_chars)
    return ir.sequence([ir.Terminal(text, "free text"), end])


def reasoning_block(start: str | None, end: str, max_chars: int | None) -> ir.Node:
    gap = ir.Terminal(ir.Repeat(ir.Text("\n"), 0, MAX_NEWLINES_AFTER_REASONING))
    return ir.sequence([ir.EMPTY if start is None else marker(start), until(end, max_chars), gap])
