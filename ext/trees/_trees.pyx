# The parser of finished texts. It shares nothing with the mask engine, which keeps no derivations.
# `cfgdecode/engine/trees/` compiles a grammar for it. The parts are listed in reading order.

include "program.pyx"
include "search.pyx"
include "builder.pyx"
