"""What every host needs to generate a text, written once and without torch.

Reading order: `prompts` turns what the user gave into tokens. A `sequence` is one text under way,
and `budget` plans how to end it in time. `rows` finds the sequence of each row that a host shows
us, and `masker` masks that row's scores. `request` ties these together and makes each `output`.
`batches` groups prompts by length, and `drafts` guesses tokens so that the model runs less often.
`steps` records the chance of each token, and `ranking` compares whole choices. `streams` hands a
text over as it is written, `partial` reads unfinished JSON, and `types` serves type checkers.
"""
