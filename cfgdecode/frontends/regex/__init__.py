"""Regular expressions, as Python's `re` or ECMA-262 reads them.

Read `reader` first, then `chars` (escapes and classes), `anchors` and `unicode`. `rust` and
`xgrammar` have the readings of other engines.
"""
