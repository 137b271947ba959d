"""List the tokens that a grammar allows after a prefix."""

import argparse

from cfgdecode._core import Constraint, Matcher
from cfgdecode.cli.arguments import (
    DEFAULT_MODEL,
    EXIT_NO,
    add_grammar_arguments,
    load_grammar,
    positive,
    unicode,
)
from cfgdecode.engine.masks import next_tokens
from cfgdecode.tokenizers.vocabulary import Vocabulary

EXAMPLES = (
    "cfgdecode next pascal --tokenizer openai-community/gpt2 --prefix 'PROGRAM '",
    "cfgdecode next schema.json --prefix '{\"age\": 4' --limit 100",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_grammar_arguments(parser)
    add = parser.add_argument
    add("-t", "--tokenizer", default=DEFAULT_MODEL, help="hub name or folder (default %(default)s)")
    add("--prefix", metavar="TEXT", type=unicode, default="", help="the text so far")
    add("--limit", metavar="N", type=positive, default=20, help="tokens to list (default 20)")


def run(arguments: argparse.Namespace) -> int:
    grammar = load_grammar(arguments)
    # This import takes seconds, so a mistake in the grammar is reported first.
    from cfgdecode.hosts.transformers.models import load_tokenizer

    vocabulary = Vocabulary.from_tokenizer(load_tokenizer(arguments.tokenizer))
    matcher = _after_text(grammar.compile(vocabulary), arguments.prefix)
    if matcher is None:
        print("the grammar allows no sequence of this tokenizer's tokens that spells the prefix")
        print(grammar.explain(arguments.prefix) or "the tokenizer cannot spell it")
        return EXIT_NO
    allowed = next_tokens(matcher).tolist()
    ending = "the text may end here" if matcher.can_end else "the text cannot end here"
    print(f"{len(allowed)} of {vocabulary.size} tokens are allowed; {ending}")
    if forced := matcher.forced_bytes():
        print(f"forced: {quoted(forced)}")
    for token in allowed[: arguments.limit]:
        spelling = vocabulary.token_bytes(token)
        print(f"{token:>8}  {quoted(spelling) if spelling else vocabulary.token_names.get(token)}")
    if len(allowed) > arguments.limit:
        print(f"and {len(allowed) - arguments.limit} more")
    return 0


def _after_text(constraint: Constraint, text: str) -> Matcher | None:
    """Searches for a spelling of `text`, since a tokenizer's `encode` may normalise it."""
    vocabulary = constraint.vocabulary
    ids = {name.encode(): token for token, name in vocabulary.token_names.items()}
    ids |= {piece: t for t in range(vocabulary.size) if (piece := vocabulary.token_bytes(t))}
    longest = max(map(len, ids))
    starts = [text.encode()]
    if text and vocabulary.drops_leading_space:
        starts = [b" " + starts[0]] + ([] if text[0] == " " else starts)
    stack = [(rest, constraint.matcher()) for rest in starts]
    seen = set()
    while stack:
        rest, matcher = stack.pop()
        if not rest:
            return matcher
        for length in range(1, min(longest, len(rest)) + 1):
            token, left = ids.get(rest[:length]), len(rest) - length
            if token is not None and left not in seen and (after := matcher.fork()).advance(token):
                seen.add(left)
                stack.append((rest[length:], after))
    return None


def quoted(spelling: bytes) -> str:
    try:
        return repr(spelling.decode())
    except UnicodeDecodeError:  # Part of a character.
        return repr(spelling)
