"""Extract fields from a text, each with a citation that the model cannot invent."""

import argparse
from typing import Annotated

from pydantic import BaseModel, Field

import cfgdecode

REPORT = (
    "The Harbour Museum reopened on Monday after two years of repairs. The work cost 12 million "
    'euros. Its director, Ines Duarte, called the new roof "a small miracle". Entry is free '
    "until June."
)
QUESTIONS = [
    "How much did the work cost?",
    "When did the museum reopen?",
    "Until when is entry free?",
]
EXAMPLE_TEXT = "Rain fell all week. The match was moved to Leeds. Tickets cost 5 pounds."
EXAMPLES = {
    "Where is the match?": '{"answer": "Leeds", "sentence": "The match was moved to Leeds."}',
    "What does a ticket cost?": '{"answer": "5 pounds", "sentence": "Tickets cost 5 pounds."}',
}


def finding_in(text: str) -> type[BaseModel]:
    class Finding(BaseModel):
        answer: Annotated[str, cfgdecode.Grammar.quote(text)] = Field(max_length=60)
        sentence: Annotated[str, cfgdecode.Grammar.quote(text, by="sentence")]

    return Finding


def chat(text: str, question: str) -> list[dict[str, str]]:
    messages = []
    for example, reply in EXAMPLES.items():
        messages.append({"role": "user", "content": f"{EXAMPLE_TEXT}\n\n{example}"})
        messages.append({"role": "assistant", "content": reply})
    return [*messages, {"role": "user", "content": f"{text}\n\n{question}"}]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", default=REPORT)
    parser.add_argument("questions", nargs="*", default=QUESTIONS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args(arguments)

    chats = [chat(options.text, question) for question in options.questions]
    outputs = cfgdecode.generate(options.model, chats, finding_in(options.text), on_limit="close")
    for question, output in zip(options.questions, outputs, strict=True):
        answer, sentence = output.value.answer, output.value.sentence
        # Both are in the text, but a model can still cite the wrong sentence.
        doubt = "" if answer in sentence else " (this does not contain the answer)"
        print(f"{question} {answer}\n  at {options.text.index(sentence)}: {sentence}{doubt}")


if __name__ == "__main__":
    main()
