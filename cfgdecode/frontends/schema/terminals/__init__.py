"""Patterns for JSON's tokens: `spelling` has the fixed ones, `numbers` builds on `digits`, and
`strings` builds on `patterns`, `formats` and `probes`.
"""
