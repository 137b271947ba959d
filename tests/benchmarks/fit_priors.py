"""Fit the drafter's first weights to a model's greedy texts, and print them for `priors.py`.

python tests/benchmarks/fit_priors.py
"""

import random
from collections import Counter

import prior_tasks
import transformers

import cfgdecode
from cfgdecode.cache import cached_grammar
from cfgdecode.decoding.drafts import Drafter, Habits

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EPOCHS, RATE, DECAY, LEAST_WEIGHT = 12, 0.5, 0.4, 0.25


class Fitting(Habits):
    """Named features share their weights between sessions, and move by AdaGrad."""

    def __init__(self, shared, squares):
        super().__init__()
        self.weights, self.shared, self.squares = {}, shared, squares

    def move(self, feature, gradient):
        if type(feature) is not str:
            return super().move(feature, gradient)
        self.squares[feature] += gradient**2
        self.shared[feature] += RATE * gradient / (0.3 + self.squares[feature]) ** 0.5
        self.weights[feature] = self.shared[feature]


def record():
    """For each session, its constraints, prompts and the model's tokens."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    vocabulary = cfgdecode.Vocabulary.from_tokenizer(tokenizer)
    for session in prior_tasks.sessions():
        prompts = [
            tokenizer.apply_chat_template(
                [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt,
                add_generation_prompt=True,
                return_dict=False,
            )
            for prompt, _ in session
        ]
        grammars = [cached_grammar(grammar) for _, grammar in session]
        outputs = cfgdecode.generate(MODEL, prompts, grammars, None, 70, "truncate", drafts=False)
        yield [
            (grammar.compile(vocabulary), prompt, output.token_ids)
            for grammar, prompt, output in zip(grammars, prompts, outputs, strict=True)
        ]


def fit(sessions):
    shared, squares, draw = Counter(), Counter(), random.Random(0)
    for _ in range(EPOCHS):
        for feature in shared:
            shared[feature] *= 1 - min(0.5, DECAY * RATE / (0.3 + squares[feature]) ** 0.5)
        habits = [Fitting(shared, squares) for _ in sessions]
        texts = [(own, text) for own, texts in zip(habits, sessions, strict=True) for text in texts]
        for own, (constraint, prompt, tokens) in draw.sample(texts, len(texts)):
            own.weights.update(shared)
            drafter = Drafter(constraint.matcher(), prompt, own)
            for token in tokens:
                drafter._children(drafter._place)  # Only a place that was guessed at teaches.
                drafter.advance(token)
    return {f: round(w, 1) for f, w in sorted(shared.items()) if abs(w) >= LEAST_WEIGHT}


if __name__ == "__main__":
    print(fit([*record()]))
