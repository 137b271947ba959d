"""Adapters for the *hosts*: the libraries and servers that run models."""
