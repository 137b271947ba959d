# The engine, compiled as one extension so that calls between its parts can be inlined.
# The parts are listed in reading order. docs/engine.md has the overview and a glossary.

# Limits and containers.
include "base/ids.pyx"
include "base/limits.pyx"
include "base/tables.pyx"
include "base/bits.pyx"
include "base/bytesets.pyx"

# Terminals: regular expressions over bytes, run as a lazy automaton.
include "regex/regexes.pyx"
include "regex/attributes.pyx"
include "regex/derivatives.pyx"
include "regex/priority.pyx"
include "regex/automaton.pyx"
include "regex/multiples.pyx"
include "regex/spans.pyx"
include "regex/excerpts.pyx"
include "regex/token_limits.pyx"
include "regex/words.pyx"
include "regex/loader.pyx"

# Which tokens fit a terminal. All the grammars of a vocabulary share these results.
include "tokens/plain_text.pyx"
include "tokens/trie.pyx"
include "tokens/pieces.pyx"
include "tokens/frontiers.pyx"
include "tokens/walker.pyx"
include "tokens/lengths.pyx"
include "tokens/counted.pyx"
include "tokens/sandwich.pyx"
include "tokens/neighbours.pyx"
include "tokens/vocabulary.pyx"

# Rules, and the passes over them when a grammar is loaded.
include "rules/positions.pyx"
include "rules/members.pyx"
include "rules/lookahead_cycles.pyx"
include "rules/recursion.pyx"
include "rules/viability.pyx"
include "rules/follow.pyx"
include "rules/loader.pyx"

# The two parsers, and the masks of their states.
include "parser/parser.pyx"
include "parser/earley/summaries.pyx"
include "parser/earley/wide_keys.pyx"
include "parser/earley/earley.pyx"
include "parser/lalr/table.pyx"
include "parser/lalr/lookaheads.pyx"
include "parser/lalr/exits.pyx"
include "parser/lalr/labels.pyx"
include "parser/lalr/summaries.pyx"
include "parser/lalr/lalr.pyx"
include "parser/completion.pyx"

# Arrays whose items must differ as JSON values.
include "parser/sets/watches.pyx"
include "parser/sets/watched.pyx"

# What Python sees.
include "api/history.pyx"
include "api/printer.pyx"
include "api/matcher.pyx"
include "api/pauses.pyx"
include "api/scores.pyx"
