"""Chat templates of invented models, one for each shape that real ones have."""

import json
import re

from transformers.utils.chat_template_utils import render_jinja_template

END = "<|done|>"
MARKER = re.compile(r"<\|[^<>|\s]+\|>")
QUESTION = {"role": "user", "content": "Well?"}

_VALUE = "{{ v if v is string else v|tojson }}"
_ENTRIES = "{% for k, v in f.arguments.items() %}"
_JSON_CALL = '{"name": "{{ f.name }}", "arguments": {{ f.arguments|tojson }}}'
_THOUGHT = "<|mull|>\n{{ m.reasoning_content }}\n<|/mull|>\n\n"
_BRACES = """{% macro put(v) %}{% if v is string %}<|q|>{{ v }}<|q|>
{%- elif v is mapping %}{{ '{' }}{% for k, w in v|dictsort(true) %}{{ k }}:{{ put(w) }}
{{- ',' if not loop.last }}{% endfor %}}
{%- elif v is sequence %}[{% for w in v %}{{ put(w) }}{{ ',' if not loop.last }}{% endfor %}]
{%- else %}{{ v|tojson }}{% endif %}{% endmacro %}"""
_ELEMENTS = """{% macro put(v) %}{% if v is mapping %}{% for k, w in v.items() -%}
<|ns|><{{ k }}>{{ put(w) }}<|ns|></{{ k }}>{% endfor %}{% elif v is string %}{{ v }}
{%- elif v is sequence %}{% for w in v %}<|ns|><li>{{ put(w) }}<|ns|></li>{% endfor %}
{%- else %}{{ v|tojson }}{% endif %}{% endmacro %}"""
_TYPED_ELEMENTS = """{% macro put(v) %}{% if v is mapping %} is="map">{% for k, w in v.items() -%}
<val of="{{ k }}"{{ put(w) }}{% endfor %}{% elif v is string %} is="text">{{ v }}
{%- elif v is sequence %} is="list">{% for w in v %}<val{{ put(w) }}{% endfor %}
{%- else %} is="json">{{ v|tojson }}{% endif %}</val>{% endmacro %}"""


def template(call, *, around=("", ""), between="", text="{{ m.content }}", **parts):
    """`call` writes one call of `f`. `lead` starts each turn, and `prompt` ends the prompt."""
    listing = parts.get("listing", "{{ tools|tojson if tools }}")
    pieces = [
        parts.get("macros", ""),
        listing + "{% for m in messages %}<|turn|>{{ m.role }}:",
        "{% if m.role != 'assistant' %}{{ m.content }}{% else %}" + parts.get("lead", ""),
        "{% if m.content %}" + text + "{% endif %}{% if m.tool_calls %}" + around[0],
        "{% for c in m.tool_calls %}{% set f = c.function %}" + call,
        "{% if not loop.last %}" + between + "{% endif %}{% endfor %}" + around[1],
        "{% endif %}{% endif %}" + END + "{% endfor %}",
        "{% if add_generation_prompt %}<|turn|>assistant:"
        + parts.get("prompt", "")
        + "{% endif %}",
    ]
    # Templates are rendered with trim_blocks, which would drop these line breaks.
    return "".join(pieces).replace(" %}\n<", " %}{{ '\\n' }}<")


HERMES_LIKE = {"call": f"<|use|>\n{_JSON_CALL}\n<|/use|>", "between": "{{ '\\n' }}"}
TAGGED = (
    "<|use|>\n<fn={{ f.name }}>\n" + _ENTRIES + "<arg={{ k }}>\n" + _VALUE + "\n</arg>\n"
    "{% endfor %}</fn>\n<|/use|>"
)
TEMPLATES = {
    "json": template(**HERMES_LIKE),
    "single": template(
        _JSON_CALL, between="{{ raise_exception('one call at a time') }}", text="{{ m.content }}"
    ).replace("{% if m.content %}", "{% if m.content and not m.tool_calls %}"),
    "list with ids": template(
        '{"n": {{ loop.index0 }}, "tool": "{{ f.name }}", "with": {{ f.arguments|tojson }}, '
        '"id": "{{ c.id }}"}',
        around=("<|acts|>[", "]"),
        between=", ",
    ),
    "name last": template("<|use|>{{ f|tojson(sort_keys=true) }}<|/use|>"),
    "arguments as text": template("@@go@@{{ f.name }}@@with@@{{ '' + f.arguments }}@@gone@@"),
    "raw": template(TAGGED, between="{{ '\\n' }}"),
    "raw with types": template(
        "<|use|>{{ f.name }}"
        + _ENTRIES
        + "<|key|>{{ k }}<|is|>{{ 'text' if v is string else 'json' }}"
        "<|value|>" + _VALUE + "<|/value|>{% endfor %}<|/use|>"
    ),
    "raw with Python": template(
        '<do name="{{ f.name }}">' + _ENTRIES + '<p name="{{ k }}">'
        "{{ '<![RAW[' + v + ']]>' if v is string and '<' in v else v }}</p>{% endfor %}</do>"
    ),
    "Python": template(
        "{{ f.name }}(" + _ENTRIES + "{{ k }}={{ ([v]|string)[1:-1] }}{{ ', ' if not loop.last }}"
        "{% endfor %})",
        around=("<|acts|>[", "]<|/acts|>"),
        between=", ",
    ),
    "braces": template("<|use|>{{ f.name }}{{ put(f.arguments) }}<|/use|>", macros=_BRACES),
    "elements": template(
        '<|ns|><run it="{{ f.name }}">{{ put(f.arguments) }}<|ns|></run>', macros=_ELEMENTS
    ),
    "typed elements": template(
        '<run it="{{ f.name }}">' + _ENTRIES + '<val of="{{ k }}"{{ put(v) }}{% endfor %}</run>',
        macros=_TYPED_ELEMENTS,
    ),
    "may reason": template(**HERMES_LIKE, lead=_THOUGHT),
    "must reason": template(
        TAGGED,
        lead=_THOUGHT,
        prompt="<|mull|>\n{{ '\\n<|/mull|>\\n\\n' if thinking is false }}",
    ),
    "channels": template(
        " to={{ f.name }}<|body|>{{ f.arguments|tojson }}",
        between="<|next|>",
        text="{{ ' to=aside' if m.tool_calls else ' to=user' }}<|body|>{{ m.content }}"
        "{{ '<|next|>' if m.tool_calls }}",
        lead="{% if m.thinking %} to=self<|body|>{{ m.thinking }}<|next|>{% endif %}",
    ),
}
FORGETS_REASONING = template(
    **HERMES_LIKE, text="{{ m.content.split('</mull>')[-1] }}", prompt="<mull>\n"
)


def assistant(content="", calls=(), reasoning="", as_text=False):
    made = [
        {
            "id": f"call{n:05}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(values) if as_text else values},
        }
        for n, (name, values) in enumerate(calls)
    ]
    thought = {"reasoning_content": reasoning, "thinking": reasoning}
    return {"role": "assistant", "content": content, "tool_calls": made, **thought}


def turn_of(source, tools, message, **options):
    """What the template writes for `message` after its generation prompt, without the end token."""

    def render(*messages, **more):
        arguments = {"tools": tools, "chat_template": source, **options, **more}
        return render_jinja_template([[QUESTION, *messages]], **arguments)[0][0]

    prompt, whole = render(add_generation_prompt=True), render(message)
    assert whole.startswith(prompt)
    return whole[len(prompt) :].removesuffix(END)
