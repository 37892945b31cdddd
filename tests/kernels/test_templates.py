"""Chat templates in the runtime, against transformers."""
# ruff: noqa: E501

import os
import subprocess

import pytest
from support import models
from webpack_lora.tasks.chat import template_constructs as known
from webpack_lora.tasks.chat.template_constructs import unsupported_constructs

from bench import drivers

MESSAGES = [
    {"role": "system", "content": "\n\n  it's a FOX.\x85\ufeff\n"},
    {"role": "user", "content": "..\U0001f98aa,b,c\U0001f98a"},
    {"role": "assistant", "content": ""},
]
EACH = "{% for m in messages %}{% set text = m.content %}[BODY]{% endfor %}"
BODIES = [
    r"{{ text.strip('\n') }}|{{ text.lstrip('\n ') }}|{{ text.rstrip('.\n') }}|{{ text.strip('.🦊') }}",
    "{{ text.strip() }}|{{ text.lstrip() }}|{{ text.rstrip(none) }}|{{ text | trim }}|{{ text | trim('.') }}",
    "{{ '{} {{}} {}'.format(m.role, loop.index) }}{{ '{1}{0}{x}'.format(true, none, x=text) }}",
    "a{% if loop.index == 2 %}b{% break %}c{% endif %}d",
    "a{% if loop.first %}b{% continue %}c{% endif %}{% for i in range(1, 4) %}{{ i }}{% if i is even %}{% break %}{% endif %}{% endfor %}d",
    "{{ text | length }}{{ 'a' ~ none ~ true ~ 1 ~ x }}",
    "{{ text.title() }}{{ text.capitalize() }}{{ text.upper() }}{{ text.lower() }}{{ text | upper }}{{ text | lower }}",
    "{{ text.split(',') | join('+') }}{{ text.split(',', 1) | last }}{{ text.split(',') | first }}",
    "{{ text.replace(',', '$&') }}{{ text | replace('a', 'b') }}{{ text.startswith('.') }}{{ text.endswith(('a', '')) }}",
    "{{ m.get('x') }}{{ m.x | default('d') }}{{ m.keys() | list | length }}{{ m.values() | list | tojson }}",
    "{% for key, value in m.items() %}{{ key }}{% endfor %}{% for key, value in m | items %}{{ value }}{% endfor %}",
    "{{ messages | selectattr('role', 'equalto', 'user') | map(attribute='role') | join }}",
    "{{ messages | rejectattr('role', 'equalto', 'user') | rejectattr('role', 'eq', 'system') | selectattr('role', 'string') | list | length }}{{ '7' | int + 1 }}{{ 7 | string }}",
    "{% for x in [1, 'a', none, true, m, []] %}{{ x is string }}{{ x is none }}{{ x is mapping }}{{ x is boolean }}{{ x is integer }}{{ x is true }}{{ x is false }}{% endfor %}",
    "{{ 1 is odd }}{{ 1.5 is number }}{{ [] is iterable }}{{ text is sequence }}{{ x is defined }}{{ x is undefined }}",
    "{% set state = namespace(n=1) %}{% set state.n = state.n + 1 %}{{ state.n }}{{ strftime_now('%Y') | length }}",
    "{% macro twice(x) %}{{ x }}{{ x }}{% endmacro %}\r\n{{ twice(text.strip('.')) }}\r\n{% if 0 %}{{ raise_exception('no') }}{% endif %}",
    r"""{{ m }}{{ m | string }}{{ 'a' ~ [1, 2.5, none, true, [], '"', "'" ~ '"\\'] }}{{ none | string }}{{ x | string }}""",
    "{{ none | trim }}{{ x | trim }}{{ x | length }}{% for y in x %}a{% else %}b{% endfor %}{% for y in m.x if y %}c{% endfor %}",
    "{% for letter in text %}{{ letter }}+{% else %}none{% endfor %}{% for part in text if part['type'] == 'image' %}a{% endfor %}",
    "{% for part in text %}{% if part['type'] == 'text' %}a{% elif part.type is defined %}b{% endif %}{% endfor %}",
    "{{ text == false }}{{ '1' == 1 }}{{ none == x }}{{ none != none }}{{ x == m.x }}{{ 1 == true }}{{ 2.0 != 2 }}{{ m == m }}",
    "{% for key, value in {'b': 1, 'A': 2, 'a_b': 3, 'aB': 4, '10': 5, '9': 6} | dictsort %}{{ key }}{{ value }}{% endfor %}",
    "{{ messages | sort(attribute='role') | map(attribute='role') | join }}{{ ['b', 'A', 'é', 'z'] | sort(reverse=true) }}",
    "{{ before }}{% set before = m.role %}{{ before }}",
    "{{ text.split(',') | map('upper') | list }}{{ [text] | map('trim', '.') | join }}",
    "{{ strftime_now('%B %d, %Y|%a %A %b %-m %m %y %%') }}",
    "a\n  {% generation %}\n{{ text }}\n  {%- endgeneration %}\n  b {%- generation -%} c {% endgeneration %}",
]


def rendered(units, template, messages=MESSAGES):
    return units("render", {"template": template, "messages": messages})


@pytest.fixture(scope="module")
def upstream():
    return models.tokenizer()


@pytest.mark.parametrize("body", BODIES)
def test_it_renders_as_in_transformers(units, upstream, body):
    template = EACH.replace("BODY", body)
    assert rendered(units, template) == upstream.apply_chat_template(MESSAGES, chat_template=template, tokenize=False)
    assert unsupported_constructs(template) == []


@pytest.mark.parametrize("field", ["reasoning_content", "thinking", "reasoning"])
def test_reasoning_is_found_under_each_of_its_names(units, upstream, field):
    messages = [*MESSAGES, {"role": "assistant", "content": "", "reasoning": None, field: "hm"}]
    template = EACH.replace("BODY", "{{ m.reasoning_content }}|{{ m.thinking }}")
    expected = upstream.apply_chat_template(messages, chat_template=template, tokenize=False)
    assert rendered(units, template, messages) == expected == "[|][|][|][hm|hm]"


def test_a_date_is_in_english_whatever_the_visitors_language(tmp_path):
    module = tmp_path / "dates.mjs"
    module.write_bytes((drivers.DIST / drivers.compile_module(drivers.WEB / "src/model/python-dates.ts")).read_bytes())
    script = f"import('{module.as_uri()}').then(({{ strftime }}) => console.log(strftime(new Date(2026, 2, 5), '%A %d %B %b'), Intl.DateTimeFormat().resolvedOptions().locale))"
    printed = subprocess.check_output(drivers.node("-e", script), env=os.environ | {"LC_ALL": "de_DE"}, text=True)
    assert printed == "Thursday 05 March Mar de-DE\n"


def test_each_construct_that_passes_without_a_warning_is_tried():
    forms = {known.FILTERS: "| {}", known.TESTS: " is {}", known.METHODS: ".{}(", known.FUNCTIONS: " {}("}
    tried = "".join(BODIES)
    assert [name for names, form in forms.items() for name in names.split() if form.format(name) not in tried] == []


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("{{ text | center(30) }}", "|center"),
        ("{{ text.partition(',')[0] }}", ".partition()"),
        ("{{ '{:>9}'.format(m.role) }}", ".format()"),
        ("{{ '%s:' % m.role }}", "%"),
        ("{{ strftime_now('%j') }}", "%j"),
        ("{{ text.split(',') == [''] }}", "=="),
        ("{{ loop.index is divisibleby 2 }}", "divisibleby"),
        ("{{ messages | selectattr('role', 'in', ['user']) | list | length }}", "'in'"),
        ("{{ messages | rejectattr('role', '==', 'user') | list | length }}", "'=='"),
        ("{{ 1 < messages | length < 3 }}", "chain"),
        ("{% raw %}{{ x }}{% endraw %}", "raw"),
        ("{%+ if true %}a{% endif %}", "+"),
        ("{% with a = 1 %}{{ a }}{% endwith %}", "{% with %}"),
    ],
)
def test_what_it_would_get_wrong_is_named(units, upstream, body, named):
    template = EACH.replace("BODY", body)
    [construct] = unsupported_constructs(template)
    assert named in construct
    assert rendered(units, template) != upstream.apply_chat_template(MESSAGES, chat_template=template, tokenize=False)
