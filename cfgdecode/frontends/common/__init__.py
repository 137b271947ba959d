"""What the readers of grammar text share.

Read `problems` (error messages), `limits`, `nodes` (IR constructors), `rules`, `expression`,
then `start`.
"""
