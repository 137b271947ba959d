import copy
import gc
import weakref

import pydantic

from cfgdecode import Grammar, cache
from cfgdecode._core import byte_vocabulary


def vocabulary_of(tokenizer):
    return cache.cached_vocabulary(cache.cached_token_list(tokenizer), (2,))


def test_vocabularies_are_shared_by_content_and_not_by_name(tokenizer):
    twin = copy.deepcopy(tokenizer)
    twin.name_or_path = "another name"
    assert vocabulary_of(twin) is vocabulary_of(tokenizer)

    twin.name_or_path = tokenizer.name_or_path
    twin.add_tokens(["<added>"])
    assert vocabulary_of(twin).token_bytes(len(tokenizer)) == b"<added>"
    twin.add_special_tokens({"pad_token": "<added>"})
    assert vocabulary_of(twin).token_bytes(len(tokenizer)) is None


def test_schemas_are_found_by_content():
    schema = {"const": 1}
    assert cache.cached_grammar(schema) is cache.cached_grammar({"const": 1})
    schema["const"] = True
    assert cache.cached_grammar(schema).sample().strip() == "true"


def test_types_that_print_alike_are_told_apart():
    for field_type, text in [(int, '[{"x": 1}]'), (str, '[{"x": "a"}]')]:
        item = pydantic.create_model("Item", x=(field_type, ...))
        assert cache.cached_grammar(list[item]).accepts(text)


def test_old_grammars_are_let_go():
    first = Grammar.literal("first")
    constraint = cache.cached_constraint(first, byte_vocabulary())
    assert cache.cached_constraint(first, byte_vocabulary()) is constraint
    reference = weakref.ref(first)
    del first
    for number in range(cache.MAX_GRAMMARS):
        cache.cached_constraint(Grammar.literal(str(number)), byte_vocabulary())
    gc.collect()
    assert reference() is None
