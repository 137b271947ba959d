"""Front ends: each reads one grammar syntax into the IR and knows nothing of tokens."""
