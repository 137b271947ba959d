"""Pull a date out of a sentence, in ISO 8601 form, with a regex as the grammar."""

import argparse

import cfgdecode

DATE = r"[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
REQUEST = "{}\nWrite that date as YYYY-MM-DD."


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", default="Apollo 11 landed on July 20, 1969.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args(arguments)

    messages = [
        {"role": "user", "content": REQUEST.format("The wall fell on November 9, 1989.")},
        {"role": "assistant", "content": "1989-11-09"},
        {"role": "user", "content": REQUEST.format(options.text)},
    ]
    print(cfgdecode.generate(options.model, messages, cfgdecode.Grammar.from_regex(DATE)).text)


if __name__ == "__main__":
    main()
