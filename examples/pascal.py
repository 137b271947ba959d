"""Translate Python assignments into a small Pascal-like language, and run the program."""

import argparse
import sys

import lark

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


class Name(str):
    pass


class Run(lark.Transformer):
    """Each method is named after a rule of the grammar, and gets the values of the rule's parts."""

    def __init__(self) -> None:
        super().__init__()
        self.variables: dict[str, int | str | None] = {}

    def __default__(self, rule, parts, meta):
        return "".join(parts)  # A letter, a digit or white space is its own text.

    def name(self, parts):
        return Name("".join(parts))

    def whole_number(self, parts):
        return int("".join(parts))

    def quoted_text(self, parts):
        return "".join(parts[1:-1])

    def assignment(self, parts):
        name, _, value = parts
        self.variables[name] = self.variables.get(value) if isinstance(value, Name) else value

    def program(self, parts):
        return self.variables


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
    print(f"Running it gives {Run().transform(output.tree)}", file=sys.stderr)


if __name__ == "__main__":
    main()
