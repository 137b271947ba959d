"""Runs a transformers model under a grammar: `generate`, `stream` and `LogitsProcessor`."""
