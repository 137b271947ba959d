"""An OpenAI-compatible server for one model on one machine.

Reading order: `app` receives a request, and `protocol` parses it. `service` turns it into a job,
using `constraints`, `chat` and `sampling`. `runner` runs the job's `choices` one after another, and
`replies` formats their results.
"""
