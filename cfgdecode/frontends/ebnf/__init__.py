"""EBNF and BNF in their many dialects. Start at `reader`."""
