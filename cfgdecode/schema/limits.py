"""Bounds on what one schema may cost. Assign to a name here to raise it."""

MAX_TEXT_LENGTH = 20_000_000
"""Characters in a schema that is given as JSON text."""

MAX_WORK = 1_000_000
"""Steps of about a microsecond: subschemas read, enum values, and combinations of subschemas."""
