"""`generate` puts JSON and tool calls in the format of its model's chat template."""

import copy
import json

import pytest
import torch
from chat_templates import END, MARKER, QUESTION, TEMPLATES, assistant, template, turn_of

import cfgdecode
from cfgdecode import Grammar, GrammarError, Reply, ToolCall
from cfgdecode.decoding.prompts import chat_format, template_inputs

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS = [{"type": "function", "function": {"name": "count", "parameters": SCHEMA}}]
CALL = "count", {"n": 3}
THOUGHT = "One, two, three."


@pytest.fixture(scope="module")
def marked(tokenizer):
    """A tokenizer in which the templates' markers are special tokens."""
    marked = copy.deepcopy(tokenizer)
    markers = sorted({marker for source in TEMPLATES.values() for marker in MARKER.findall(source)})
    marked.add_special_tokens({"eos_token": END, "additional_special_tokens": markers})
    return marked


@pytest.fixture(scope="module")
def run(marked, make_random_model):
    """Calls `generate` with a model that writes `script` where it may, and records its prompt."""
    model = make_random_model(len(marked), marked.eos_token_id)

    def run(source, grammar, script, prompt="Well?", how=cfgdecode.generate, **options):
        marked.chat_template = source
        wanted, lengths = marked.encode(script + END, add_special_tokens=False), []

        def follow(ids, scores):
            lengths.append(ids.shape[1])
            run.prompt = marked.decode(ids[0, : lengths[0]])
            token = wanted[min(lengths[-1] - lengths[0], len(wanted) - 1)]
            return scores.index_fill(1, torch.tensor([token]), 1e4)

        return how(model, prompt, grammar, marked, logits_processor=[follow], **options)

    return run


@pytest.mark.parametrize("name", ["may reason", "must reason", "channels"])
def test_a_reasoning_model_thinks_before_its_json(run, name):
    script = turn_of(TEMPLATES[name], None, assistant('{"n": 3}', reasoning=THOUGHT))
    output = run(TEMPLATES[name], SCHEMA, script)
    assert (output.reasoning, output.text, output.value) == (THOUGHT, '{"n": 3}', {"n": 3})
    assert "".join(run(TEMPLATES[name], SCHEMA, script, how=cfgdecode.stream)) == '{"n": 3}'


@pytest.mark.parametrize(
    "options", [{"reasoning": False}, {"template_options": {"thinking": False}}]
)
def test_reasoning_can_be_turned_off(run, options):
    output = run(
        TEMPLATES["must reason"], SCHEMA, THOUGHT, on_limit="close", max_new_tokens=30, **options
    )
    assert output.reasoning == ""
    assert json.loads(output.text) == output.value


def test_a_message_can_turn_reasoning_off(run):
    source = TEMPLATES["must reason"].replace(
        "thinking is false", "'/calm' in messages[-1].content"
    )
    assert run(source, SCHEMA, 'Hm.<|/mull|>{"n": 3}').reasoning == "Hm."
    output = run(source, SCHEMA, '{"n": 3}', "Well? /calm")
    assert (output.reasoning, output.value) == ("", {"n": 3})


def test_reasoning_leaves_room_for_the_answer(run):
    script = " so" * 16 + '{"n": 3}'  # The block is closed in place of the last " so".
    output = run(TEMPLATES["must reason"], SCHEMA, script, max_new_tokens=30)
    assert (output.reasoning, output.value) == (" so" * 15, {"n": 3})


YES = Grammar.literal("yes")
FREE = {"format": {"type": "any_text", "excludes": ["<|/mull|>", "<|body|>"], "max_chars": 3}}


@pytest.mark.parametrize("name", ["json", "may reason", "must reason", "channels"])
@pytest.mark.parametrize(
    "grammar",
    [YES, Grammar.from_lark('start: "yes"', parser="lalr"), Grammar.from_structural_tag(FREE)],
)
def test_other_grammars_start_where_the_template_puts_an_answer(run, marked, name, grammar):
    output = run(TEMPLATES[name], grammar, "yes", max_new_tokens=2)
    whole = marked.apply_chat_template([QUESTION, assistant("yes")], tokenize=False)
    assert (output.text, run.prompt + "yes" + END) == ("yes", whole)


@pytest.mark.parametrize(
    "grammar",
    [
        YES.with_reasoning(None, "<|/mull|>"),
        Grammar.from_regex("[A-Za-z.]+") + Grammar.token("<|/mull|>") + YES,
    ],
)
def test_a_grammar_that_closes_the_block_itself_is_taken_as_it_is(run, grammar):
    assert run(TEMPLATES["must reason"], grammar, "Hm.<|/mull|>yes").text == "Hm.<|/mull|>yes"
    assert run.prompt.endswith("assistant:<|mull|>\n")


def test_an_lalr_grammar_can_be_told_not_to_reason(run):
    grammar = Grammar.from_lark('start: "yes"', parser="lalr")
    assert run(TEMPLATES["must reason"], grammar, "yes", reasoning=False).text == "yes"
    assert "<|/mull|>" in run.prompt


def test_a_space_before_the_answer_is_healed(run, marked):
    source = template("", lead="<|mull|>{{ m.reasoning_content }}<|/mull|> ", prompt="<|mull|>")
    output = run(source, YES, " yes")
    assert (output.text, marked.decode(output.token_ids[0])) == ("yes", " yes")
    assert run.prompt.endswith("<|mull|><|/mull|>")


def test_a_named_format_of_calls_follows_the_templates_reasoning(run):
    script = 'Hm.<|/mull|><tool_call>{"name": "count", "arguments": {"n": 3}}</tool_call>'
    output = run(TEMPLATES["must reason"], Grammar.from_tools(TOOLS, "required", "hermes"), script)
    assert output.value == Reply("", [ToolCall(*CALL)], "Hm.")


def test_a_given_template_keeps_its_format_and_leaves_room_for_the_answer(run):
    source = TEMPLATES["must reason"]
    grammar = Grammar.from_tools([], format=source, answer=YES)
    output = run(source, grammar, " so" * 6 + "yes", max_new_tokens=10)
    assert output.value == Reply("yes", [], " so" * 5)


def test_other_grammars_reason_on_request(run):
    output = run(TEMPLATES["must reason"], YES, "Hm.<|/mull|>yes", reasoning=True)
    assert (output.reasoning, output.text) == ("Hm.", "yes")


@pytest.mark.parametrize("name", ["json", "braces", "must reason", "channels"])
def test_calls_are_in_the_models_format_and_the_prompt_has_the_tools(run, name):
    thought = THOUGHT * (name in ("must reason", "channels"))
    script = turn_of(TEMPLATES[name], TOOLS, assistant("", [CALL], thought))
    output = run(TEMPLATES[name], Grammar.from_tools(TOOLS, "required"), script)
    assert (output.text, output.reasoning) == (script, thought)
    assert output.value == Reply("", [ToolCall(*CALL)], thought)
    assert json.dumps(SCHEMA) in run.prompt
    assert "<tool_call>" not in run.prompt


def test_only_a_template_that_knows_nothing_of_tools_gets_our_format(run):
    script = '<tool_call>{"name": "count", "arguments": {"n": 3}}</tool_call>'
    chat = [QUESTION, assistant("", [("count", {"n": 2})]), {"role": "tool", "content": "two"}]
    output = run(template("", listing=""), Grammar.from_tools(TOOLS), script, chat)
    assert output.value.tool_calls == [ToolCall(*CALL)]
    for part in (json.dumps(SCHEMA), 'called count with {"n": 2}. It returned: two'):
        assert part in run.prompt
    with pytest.raises(GrammarError, match="does not render calls"):
        run(template(""), Grammar.from_tools(TOOLS), script)
    assert run(template(""), Grammar.from_tools(TOOLS, format="hermes"), script).text == script


@pytest.mark.parametrize("name", ["arguments as text", "channels"])
def test_past_turns_are_given_as_the_template_wants_them(marked, name):
    marked.chat_template = TEMPLATES[name]
    past = assistant("", [CALL], THOUGHT)
    del past["thinking"]
    messages, options = template_inputs(chat_format(marked, {}), [QUESTION, past], TOOLS)
    text = marked.apply_chat_template(messages, tokenize=False, **options)
    assert '{"n": 3}' in text
    assert (THOUGHT in text) == (name == "channels")


@pytest.mark.parametrize("name", ["mistral-v3", "tekken"])
def test_a_tokenizer_that_formats_chats_in_code_has_a_format(load_tokenizer, name):
    grammar = Grammar.from_tools(TOOLS, "required", load_tokenizer(name))
    assert grammar.accepts('[TOOL_CALLS][{"name": "count", "arguments": {"n": 3}}]')
