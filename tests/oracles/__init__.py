"""Slow, obvious judges that share no code with the engine."""
