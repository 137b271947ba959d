"""Turns a schema into a union of cases. Start with `case`, `base` and `combinators`."""
