"""Front ends. Each reads one grammar syntax and returns IR.

Start at `syntaxes`, which has an entry point for each kind of grammar text. Then read `common`,
`regex`, `gbnf` (the simplest reader of rules), `ebnf`, `lark`, `detect` and `schema`. Last come
`composition`, `tools` and `structural_tags`, which combine other grammars.
"""
