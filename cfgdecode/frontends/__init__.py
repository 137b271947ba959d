"""Front ends. Each reads one grammar syntax and returns IR.

Start at `syntaxes`, which has an entry point for each kind of grammar text. Then read `common`,
`regex`, `abnf` (the simplest reader of rules), `gbnf`, `ebnf`, `lark`, `detect`, `schema` and
`schema_files`. Last come `composition`, `tools` and `structural_tags`,
which combine other grammars.
"""
