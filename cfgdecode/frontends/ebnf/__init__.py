"""EBNF as people write it: ISO 14977, W3C, Wirth's, classic BNF, and mixtures of them.

Start at `reader`, which runs the steps in this order: `dialect` looks at the whole text, `tokens`
(or `classic`) cuts it into tokens, `ambiguities` refuses marks with two readings, and `body` reads
each rule with the help of `literals` and `specials`. Then `words` finds the lexical rules,
`nonempty` completes `{ x }-`, and `skip` adds implied whitespace.
"""
