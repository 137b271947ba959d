"""Ready grammars, loaded by `Grammar.builtin`."""
