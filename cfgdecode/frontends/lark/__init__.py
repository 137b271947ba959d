"""Lark grammars. Start at `reader`."""
