"""Builds the IR. Start with `walker`, which hands values to `scalars`, `arrays` and `objects`."""
