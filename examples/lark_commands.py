"""Turn a request into commands for a robot, and parse them with the same Lark grammar."""

import argparse

import lark

import cfgdecode

GRAMMAR = """
start: command ("; " command)*
command: "move " DIRECTION " " STEPS -> move
       | "pick up " THING           -> pick_up
       | "drop " THING              -> drop

DIRECTION: "north" | "south" | "east" | "west"
STEPS: /[1-9][0-9]?/
THING: "key" | "lamp" | "box"
"""

EXAMPLES = {
    "Go 2 steps south, then grab the box.": "move south 2; pick up box",
    "Put the key down, then walk 10 steps west.": "drop key; move west 10",
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("request", nargs="?", default="Go 3 steps north, then grab the lamp.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args(arguments)

    messages = [{"role": "system", "content": "Rewrite each request as robot commands."}]
    for request, commands in EXAMPLES.items():
        messages.append({"role": "user", "content": request})
        messages.append({"role": "assistant", "content": commands})
    messages.append({"role": "user", "content": options.request})

    output = cfgdecode.generate(options.model, messages, GRAMMAR, on_limit="close")
    print(output.text)
    print(lark.Lark(GRAMMAR).parse(output.text).pretty(), end="")


if __name__ == "__main__":
    main()
