"""Parses a finished text a second time, over the rules as written, for its tree and its captures.

The mask engine folds rules into terminals and keeps no derivations, so this has its own parser, in
`ext/trees/`. Nothing here runs until a tree or a capture is asked for. Read in this order:

1. `scope` has what is known during a parse, and the nodes that only this parser reads.
2. `patterns` turns the terminals that the parser cannot run by itself into Python functions.
3. `compiler` makes the parser's program from the IR and its notes, with `json_rules`, `lark_rules`
   and `lexemes` for the syntaxes that need more.
4. `reader` runs the program.
"""
