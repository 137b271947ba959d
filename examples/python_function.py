"""Write a Python function under Lark's own Python grammar, indentation included."""

import argparse

import cfgdecode

TASK = "Write a Python function factorial(n) that returns the factorial of n."
EXAMPLE_TASK = "Write a Python function larger(a, b) that returns the larger of a and b."
EXAMPLE_CODE = "def larger(a, b):\n    if a > b:\n        return a\n    return b\n"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", default=TASK)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args(arguments)

    messages = [
        {"role": "system", "content": "Answer with one Python function and nothing else."},
        {"role": "user", "content": EXAMPLE_TASK},
        {"role": "assistant", "content": EXAMPLE_CODE},
        {"role": "user", "content": options.task},
    ]
    grammar = cfgdecode.Grammar.builtin("python")
    print(cfgdecode.generate(options.model, messages, grammar, on_limit="close").text, end="")


if __name__ == "__main__":
    main()
