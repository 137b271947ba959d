"""From a tokenizer to a `Vocabulary`: the bytes of each token."""
