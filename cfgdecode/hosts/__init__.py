"""Adapters for the programs that run models. They use only the public names."""
