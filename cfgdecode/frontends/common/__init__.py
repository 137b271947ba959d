"""What the readers of grammar text share: limits, error messages, rules and expressions."""
