"""Tool calls and reasoning, in each model's own format. Read the modules in this order:

1. `definitions` reads the tools.
2. `formats` describes a model's turn, and `spellings` how it writes arguments. Both are plain data,
   made of the texts that `layout` explains.
3. `turns` makes the grammar of a turn. For the arguments, `respelling` and `strings` rewrite the IR
   of their JSON Schema.
4. `replies` reads a turn as it grows, and `values` turns its arguments back into JSON.
5. `derivation` finds a format by comparing what a chat template renders, with `templates` to render
   and `derived_spellings` for the arguments. `checking` then tries it on other turns.
"""
