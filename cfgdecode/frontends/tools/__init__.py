"""Tool calls: `definitions` reads the tools, and `formats` says how a model writes a call."""
