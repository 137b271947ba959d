# Nearly everything in the engine is interned, and so is named by a small integer. These types say
# which table an integer belongs to. The compiler does not tell them apart; they are for the reader.

from libc.stdint cimport int32_t

ctypedef int32_t ListId  # An interned list or set of ids, in the `lists` of its owner.
ctypedef int32_t ByteSetId
ctypedef int32_t RegexId
ctypedef RegexId Guard  # A regex that all the rest of the text must match.

ctypedef int32_t TokenId
ctypedef int32_t NodeId  # In the trie of tokens.
ctypedef int32_t Edge  # A trie node, packed with the byte that leads to it.
ctypedef int32_t PieceId
ctypedef int32_t FrontierId

ctypedef int32_t PositionId
ctypedef int32_t RuleId

ctypedef int32_t StateId
ctypedef int32_t FrameId  # What follows a terminal: an item for Earley, a stack for LALR.
ctypedef int32_t Input  # What a parser reads: a byte, or a special token.
ctypedef int32_t Exit  # A frontier or a piece, packed with a tag. See earley/summaries.pyx.

ctypedef int32_t WatchId
ctypedef int32_t ValueId  # A JSON value, or the beginning of one.
ctypedef int32_t WordSet

ctypedef int32_t LrState
ctypedef int32_t LrSymbol  # A terminal or a nonterminal of the LALR table.
ctypedef int32_t LabelId
ctypedef int32_t StackId
