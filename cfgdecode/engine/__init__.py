"""The Python side of the compiled engine: masks, whole texts, and why nothing matches."""
