"""GBNF as llama.cpp reads it, with what XGrammar adds to it.

Start at `reader`. `literals` reads strings, classes and token sets, and `macros` reads XGrammar's
macros and rule attributes.
"""
