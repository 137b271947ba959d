# The engine, as one extension. The parts are listed in reading order.

# Containers
include "limits.pyx"
include "tables.pyx"
include "bytesets.pyx"

# Terminals
include "regexes.pyx"
include "attributes.pyx"
include "derivatives.pyx"
include "priority.pyx"
include "automaton.pyx"
include "multiples.pyx"
include "words.pyx"

# Terminals against tokens, shared by all grammars of a vocabulary
include "plain_text.pyx"
include "trie.pyx"
include "pieces.pyx"
include "frontiers.pyx"
include "walker.pyx"
include "counted.pyx"
include "neighbours.pyx"
include "vocabulary.pyx"

# Rules
include "positions.pyx"
include "members.pyx"
include "lookahead_cycles.pyx"
include "recursion.pyx"
include "viability.pyx"
include "follow.pyx"

# From the IR
include "patterns.pyx"
include "rules.pyx"

# Parsers and their masks
include "parser.pyx"
include "summaries.pyx"
include "earley.pyx"
include "lalr_table.pyx"
include "lalr_lookaheads.pyx"
include "lalr_exits.pyx"
include "lalr_labels.pyx"
include "lalr_summaries.pyx"
include "lalr.pyx"

# The public classes
include "completion.pyx"
include "history.pyx"
include "matcher.pyx"
include "scores.pyx"
