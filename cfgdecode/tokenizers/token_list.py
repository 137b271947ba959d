"""Reads the tokens of a tokenizer, with one function per library and without importing any."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from cfgdecode.errors import VocabularyError
from cfgdecode.tokenizers.decoders import DecoderChain, piece_bytes

# For tokenizers that do not say which of their special tokens end a text.
_END_TOKEN_NAMES = (
    "</s>",
    "<eos>",
    "<end_of_turn>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<|eom|>",
)
_SENTENCEPIECE_SPACE = "▁"


@dataclass(frozen=True, eq=False)
class TokenList:
    """All that a vocabulary takes from a tokenizer. `names` covers special and added tokens."""

    tokens: tuple[bytes | None, ...]
    names: Mapping[str, int]
    eos_token_ids: tuple[int, ...] = ()
    drops_leading_space: bool = False

    @property
    def memory_bytes(self) -> int:
        return 56 * len(self.tokens)  # A short bytes object and a pointer to it.

    def content(self) -> Hashable:
        return self.tokens, tuple(self.names.items()), self.eos_token_ids, self.drops_leading_space


def read_tokenizer(tokenizer: Any) -> TokenList:
    tokenizer = _unwrap(tokenizer)
    if hasattr(tokenizer, "added_tokens_decoder"):
        found = _read_transformers(tokenizer)
    elif hasattr(tokenizer, "get_added_tokens_decoder"):
        found = _read_tokenizers(tokenizer)
    elif hasattr(tokenizer, "id_to_byte_piece"):
        found = _read_tekken(tokenizer)
    elif hasattr(tokenizer, "decode_single_token_bytes"):
        found = _read_tiktoken(tokenizer)
    elif hasattr(tokenizer, "serialized_model_proto"):
        found = _read_sentencepiece(tokenizer)
    else:
        raise _unreadable(tokenizer)
    if found.eos_token_ids:
        return found
    ends = [found.names[name] for name in _END_TOKEN_NAMES if name in found.names]
    return replace(found, eos_token_ids=tuple(ends))


def fingerprint(tokenizer: Any) -> Hashable:
    """A value that changes when `tokenizer` is edited, and is much quicker than reading it."""
    tokenizer = _unwrap(tokenizer)
    names = "eos_token_id", "all_special_ids", "added_tokens_decoder"
    marks: list[Any] = [getattr(tokenizer, name, None) for name in names]
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if hasattr(backend, "get_added_tokens_decoder"):
        size = backend.get_vocab_size(with_added_tokens=False)
        sample = [backend.id_to_token(index) for index in range(size - 1, -1, -1 - size // 256)]
        marks += [size, sample, backend.get_added_tokens_decoder(), backend.decoder]
    return repr(marks)


def _unwrap(tokenizer: Any) -> Any:
    """The object that holds the tokens, inside a multimodal processor or another wrapper."""
    if (encoding := _encoding_in(tokenizer)) is not None:
        return tokenizer if hasattr(tokenizer, "added_tokens_decoder") else encoding
    for attribute in ("tokenizer", "instruct_tokenizer"):
        if hasattr(tokenizer, attribute):
            return _unwrap(getattr(tokenizer, attribute))
    inner = getattr(tokenizer, "_model", None)
    return inner if hasattr(inner, "serialized_model_proto") else tokenizer


def _encoding_in(tokenizer: Any) -> Any:
    """The `tiktoken.Encoding` in any attribute. Tekken has one too, but numbers it otherwise."""
    held = (
        ()
        if hasattr(tokenizer, "id_to_byte_piece")
        else getattr(tokenizer, "__dict__", {}).values()
    )
    return next((each for each in held if hasattr(type(each), "special_tokens_set")), None)


def _unreadable(tokenizer: Any) -> VocabularyError:
    return VocabularyError(
        f"cannot read the tokens of a {type(tokenizer).__name__}: pass a loaded tokenizer from "
        "transformers, tokenizers, tiktoken, sentencepiece or mistral-common, or build "
        "Vocabulary(tokens, eos_token_ids) from each token's bytes"
    )


def _by_id(spellings: Mapping[int, bytes | None]) -> tuple[bytes | None, ...]:
    return tuple(map(spellings.get, range(max(spellings, default=-1) + 1)))


def _read_transformers(tokenizer: Any) -> TokenList:
    added = tokenizer.added_tokens_decoder
    if hasattr(tokenizer, "backend_tokenizer"):
        found = _read_tokenizers(tokenizer.backend_tokenizer)
    elif hasattr(tokenizer, "sp_model"):
        # Some models number the pieces differently from their SentencePiece file.
        own = _read_sentencepiece(tokenizer.sp_model)
        ids = tokenizer.get_vocab()
        spellings = {i: own.tokens[tokenizer.sp_model.piece_to_id(p)] for p, i in ids.items()}
        spellings |= {i: _spaced(token.content) for i, token in added.items()}
        names = {name: ids[name] for name in own.names if name in ids}
        found = TokenList(_by_id(spellings), names, (), own.drops_leading_space)
    elif (encoding := _encoding_in(tokenizer)) is not None:
        own = _read_tiktoken(encoding)
        spellings = dict(enumerate(own.tokens)) | {i: t.content.encode() for i, t in added.items()}
        names = {name: i for name, i in own.names.items() if "reserved" not in name}
        found = TokenList(_by_id(spellings), names)
    elif type(tokenizer).__name__ == "ByT5Tokenizer":
        spellings = {byte + tokenizer.offset: bytes([byte]) for byte in range(256)}
        spellings |= {i: token.content.encode() for i, token in added.items()}
        found = TokenList(_by_id(spellings), {})
    else:
        raise _unreadable(tokenizer)
    special = {i for i, token in added.items() if token.special} | set(tokenizer.all_special_ids)
    return TokenList(
        tuple([None if i in special else token for i, token in enumerate(found.tokens)]),
        {**found.names, **{token.content: i for i, token in added.items()}},
        () if tokenizer.eos_token_id is None else (tokenizer.eos_token_id,),
        found.drops_leading_space,
    )


def _read_tokenizers(tokenizer: Any) -> TokenList:
    description = json.loads(tokenizer.to_str())
    if description["decoder"] is None:
        raise VocabularyError(
            "the tokenizer has no decoder, so its tokens have no text; set one, such as "
            "tokenizers.decoders.ByteLevel()"
        )
    chain = DecoderChain(description["decoder"])
    ids = tokenizer.get_vocab(with_added_tokens=False)
    spellings = {index: chain.token_bytes(piece) for piece, index in ids.items()}
    added = tokenizer.get_added_tokens_decoder()
    for index, token in added.items():
        spellings[index] = (
            None if token.special else chain.token_bytes(tokenizer.id_to_token(index))
        )
    model = description["model"]
    unknown = model.get("unk_id", ids.get(model.get("unk_token")))
    if unknown is not None:
        spellings[unknown] = None
    names = {token.content: index for index, token in sorted(added.items())}
    return TokenList(_by_id(spellings), names, (), chain.drops_leading_space)


def _spaced(piece: str) -> bytes:
    return piece.replace(_SENTENCEPIECE_SPACE, " ").encode()


def _read_sentencepiece(model: Any) -> TokenList:
    space = model.piece_to_id(_SENTENCEPIECE_SPACE)
    drops_leading_space = not model.is_unknown(space) and model.decode([space]) == ""
    tokens: list[bytes | None] = []
    names = {}
    for index in range(model.get_piece_size()):
        piece = model.id_to_piece(index)
        if model.is_control(index) or model.is_unknown(index):
            names[piece] = index
            tokens.append(None)
        elif not model.is_byte(index):
            tokens.append(_spaced(piece))
        elif drops_leading_space and piece == "<0x20>":
            # This library keeps a leading space that is spelled as a byte; "▁" is allowed instead.
            tokens.append(None)
        else:
            tokens.append(piece_bytes(piece))
    ends = (model.eos_id(),) if model.eos_id() >= 0 else ()
    return TokenList(tuple(tokens), names, ends, drops_leading_space)


def _read_tekken(tokenizer: Any) -> TokenList:
    first_text = tokenizer.num_special_tokens
    text = map(tokenizer.id_to_byte_piece, range(first_text, tokenizer.n_words))
    names = {tokenizer.id_to_piece(index): index for index in range(first_text)}
    return TokenList((None,) * first_text + tuple(text), names, (tokenizer.eos_id,))


def _read_tiktoken(encoding: Any) -> TokenList:
    # Some ids are unused and would raise KeyError, so go from the bytes to the ids.
    spellings = {encoding.encode_single_token(t): t for t in encoding.token_byte_values()}
    names = {n: encoding.encode_single_token(n) for n in sorted(encoding.special_tokens_set)}
    return TokenList(_by_id(spellings | dict.fromkeys(names.values())), names)
