"""Lark grammars, in Lark's own dialect and in llguidance's.

Start at `reader`. For both dialects, `syntax` parses the text and `definitions` follows its
directives.

In Lark's dialect, `loader` runs `terminals`, `rules` and `expansion`. `lexer` turns terminals into
IR with the help of `patterns`. For an LALR grammar, `states` finds the parser's states and `lalr`
makes the table.

In llguidance's dialect, `llguidance` lowers the rules, `lexemes` says how terminals compete, and
`contexts` finds the terminals that compete at each place, with the help of `places`, `steps`,
`graph` and `shallow`. `strays` finds where that may not be exact.
"""
