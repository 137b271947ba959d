"""Lark grammars, which mean what `lark.Lark(text, ...).parse` accepts.

Start at `reader`. It calls `loader`, which runs Lark's loading steps under a work limit: `builder`,
`rules`, then `expansion`. `lexer` turns terminals into IR with the help of `patterns`. For an LALR
grammar, `states` finds the parser's states and `lalr` makes the table.
"""
