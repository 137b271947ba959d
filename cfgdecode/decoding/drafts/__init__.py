"""Drafts: guesses at the next tokens, which one pass of the model can verify all at once.

A draft has no say in the text. The host chooses each token as it always would, and a draft that
was right only means that the scores for the token after it are already there.

Reading order: `words` indexes what can be copied, and `spelling` turns bytes into tokens. A `place`
is a text with one way to go on. `sources` and `copies` guess its next token, and `habits` turn
the guesses into chances. `drafter` grows a `tree` of the likeliest, as large as `costs` allows.
"""

from cfgdecode.decoding.drafts.costs import PassCosts
from cfgdecode.decoding.drafts.drafter import Drafter
from cfgdecode.decoding.drafts.habits import Habits
from cfgdecode.decoding.drafts.tree import Tree

__all__ = ["Drafter", "Habits", "PassCosts", "Tree"]
