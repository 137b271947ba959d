"""An OpenAI-compatible server for one model on one machine.

Reading order: `app` receives a request, and `protocol` parses it. `service` turns it into a job,
using `constraints`, `chat`, `efforts`, `sampling` and `unmeant_calls`. `runner` runs the job's
`choices` one after another, which report `parts`, and `replies` formats those. `responses` has only
the request and the reply of that route.
"""
