"""Have a model write a text of a grammar."""

import argparse
import sys

from lark import Tree

import cfgdecode
from cfgdecode.cli.arguments import (
    DEFAULT_MODEL,
    add_drafts_argument,
    add_grammar_arguments,
    load_grammar,
    positive,
    read_text,
    unicode,
)
from cfgdecode.cli.trace import coloured, print_overruled

EXAMPLES = (
    "cfgdecode generate --syntax regex '[0-9]{4}' 'In which year was the first Moon landing?'",
    "cfgdecode generate schema.json 'Describe Paris in JSON.' --on-limit close",
    "cfgdecode generate schema.json 'Describe Paris.' --trace",
    "cfgdecode generate query.lark - --model ./my-model --temperature 0.7 < question.txt",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_grammar_arguments(parser)
    add = parser.add_argument
    add("prompt", metavar="PROMPT", type=unicode, help="the user's message; - for standard input")
    add("-m", "--model", default=DEFAULT_MODEL, help="a hub name or folder (default %(default)s)")
    add("--tokenizer", help="a hub name or folder (default: the model's)")
    template = parser.add_mutually_exclusive_group()
    template.add_argument("--system", metavar="TEXT", type=unicode, help="a system message")
    template.add_argument("--raw", action="store_true", help="do not use the chat template")
    add("--max-new-tokens", metavar="N", type=positive, default=256, help="(default %(default)s)")
    add(
        "--on-limit",
        choices=("raise", "close"),
        default="raise",
        help="if the budget is too small for the model's text: fail (default), or end it in time",
    )
    add("--temperature", metavar="T", type=float, help="0 is greedy (default: the model's setting)")
    add("--seed", type=int, help="for the same sample every time")
    add("--trace", action="store_true", help="show where the grammar overruled the model")
    add("--tree", action="store_true", help="print the text's parse tree after it")
    add_drafts_argument(parser)


def _print_tree(tree: object) -> None:
    """As `Tree.pretty` does, but without recursion: a right-recursive list makes a deep tree."""
    pending = [(tree, "")]
    while pending:
        node, indent = pending.pop()
        if not isinstance(node, Tree):
            print(f"{indent}{node}")
        elif len(node.children) == 1 and not isinstance(node.children[0], Tree):
            print(f"{indent}{node.data}\t{node.children[0]}")
        else:
            print(f"{indent}{node.data}")
            pending += [(child, f"{indent}  ") for child in reversed(node.children)]


def run(arguments: argparse.Namespace) -> int:
    grammar = load_grammar(arguments)
    prompt = read_text("-") if arguments.prompt == "-" else arguments.prompt
    if arguments.system is not None:
        system = {"role": "system", "content": arguments.system}
        prompt = [system, {"role": "user", "content": prompt}]
    options = {} if arguments.temperature is None else {"temperature": arguments.temperature}
    with cfgdecode.stream(
        arguments.model,
        prompt,
        grammar,
        arguments.tokenizer,
        arguments.max_new_tokens,
        "close" if arguments.on_limit == "close" else "truncate",
        chat=False if arguments.raw else None,
        seed=arguments.seed,
        drafts=arguments.drafts,
        logprobs=arguments.trace,
        **options,
    ) as pieces:
        for piece in coloured(pieces) if arguments.trace else pieces:
            print(piece, end="", flush=True)
    print(flush=True)
    assert pieces.output is not None
    if arguments.trace:
        print_overruled(pieces.output)
    if not pieces.output.is_complete:
        raise cfgdecode.IncompleteOutput(
            "the text was cut off; raise --max-new-tokens, or pass --on-limit close"
        )
    if arguments.tree:
        _print_tree(pieces.output.tree)
    if pieces.output.finish_reason != "stop":
        print("cfgdecode: the text is valid, but the token budget ended it", file=sys.stderr)
    return 0
