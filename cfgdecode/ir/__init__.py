"""The intermediate representation (IR) that front ends make and the engine reads.

`nodes` defines it, `fold` chooses its terminals, `graph` and `lengths` answer questions about it,
and `printer` shows it.
"""

from cfgdecode.ir.nodes import *  # noqa: F403
