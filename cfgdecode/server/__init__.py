"""An OpenAI-compatible server for one model on one machine.

Reading order: `app` takes a request, which `protocol` parses; `service` makes generations of it,
with `constraints` and `chat`; `runner` runs them in turn; `replies` gives them OpenAI's shapes.
"""
