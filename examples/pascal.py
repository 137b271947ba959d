"""Translate Python assignments into a small Pascal-like language."""

import argparse
import sys

import cfgdecode

PYTHON = """\
WIDTH = 80
OFFSET = -12
TITLE = "Quarterly report"
COLUMNS = WIDTH"""

EXAMPLES = [
    ["SIZE = 10", "DELTA = -250", 'NAME = "Ada Lovelace"', "LIMIT = SIZE"],
    ['CITY = "New York"', "YEAR = 1999", "LOW = -4", "HOME = CITY"],
    ["X = -7", "Y = X"],
    ["N = 1"],
]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", nargs="?", default=PYTHON, help="assignments, one per line")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args(arguments)

    # The grammar guarantees the syntax. The examples are what teach a small model the task.
    messages = [{"role": "system", "content": "Translate Python into Pascal, line by line."}]
    for lines in EXAMPLES:
        body = "".join(f"  {line.replace(' = ', ':=')};\n" for line in lines)
        messages.append({"role": "user", "content": "\n".join(lines)})
        messages.append({"role": "assistant", "content": f"PROGRAM DEMO\nBEGIN\n{body}END."})
    messages.append({"role": "user", "content": options.python})

    grammar = cfgdecode.Grammar.builtin("pascal")
    output = cfgdecode.generate(options.model, messages, grammar, on_limit="close")
    print(output.text)
    print(f"{len(output.token_ids)} tokens in {output.passes} passes of the model", file=sys.stderr)


if __name__ == "__main__":
    main()
