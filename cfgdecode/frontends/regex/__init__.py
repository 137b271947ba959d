"""Regular expressions. Start at `reader`."""
