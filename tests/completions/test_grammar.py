"""A schema's grammar allows only valid JSON, and allows the JSON that one would write."""

import itertools
import json
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from webpack_lora.tasks.harness import PageError

from bench import drivers


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def string(**keywords):
    return {"type": "string", **keywords}


NULL, INTEGER = {"type": "null"}, {"type": "integer"}
# Each schema, with a value that it must allow.
SCHEMAS = {
    "record": (record("b", a=string(), b={"type": ["number", "null"]}, c={"type": "boolean"}), {"b": -1e-7, "c": True}),
    "optional": (record(a=NULL, b=NULL, c=NULL), {"a": None, "c": None}),
    "odd keys": (record('a"b', **{'a"b': INTEGER, "\u00e9\\": NULL}), {'a"b': 0, "\u00e9\\": None}),
    "only required": ({"required": ["z"], "additionalProperties": INTEGER}, {"z": 3}),
    "map": (
        {"type": "object", "propertyNames": {"pattern": "^k.$"}, "additionalProperties": INTEGER},
        {"k1": 1, "k2": 2},
    ),
    "any": ({"type": "object"}, {"a": [1, {"b": "\U0001f98a\n"}], "": {}}),
    "enum": ({"items": {"enum": ["\u72d0", 'a"\n', 1, None, [1]]}, "minItems": 2, "maxItems": 3}, ["\u72d0", 'a"\n']),
    "typed enum": ({"type": "number", "enum": [1, "a", 2.5, 7]}, 2.5),
    "tuple": ({"prefixItems": [INTEGER, {"const": "x"}], "items": NULL, "minItems": 3}, [1, "x", None]),
    "closed tuple": ({"prefixItems": [INTEGER], "items": False}, [1]),
    "length": (string(minLength=2, maxLength=3), '\u72d0"\n'),
    "pattern": (string(pattern=r"^[a-c]{2}-\d+?\.(x|y|)\s[^a].\S\\$|^\p{Lu}$"), 'ab-12.\n"\u00e9!\\'),
    "as in Python": (string(pattern=r"^[\w.]+\-\d$", minLength=1), "a_b.c-1"),
    "endless": ({"items": {"const": 1, "enum": [1]}, "maxItems": 2**53 - 1}, [1, 1]),
    "named keys": (
        {"propertyNames": string(enum=["a", "b"]), "required": ["a"], "additionalProperties": INTEGER},
        {"a": 1},
    ),
    "unanchored": (string(pattern="^https://"), "https://example.org"),
    "date-time": (string(format="date-time"), "2024-02-29T23:59:00Z"),
    "email": (string(format="email"), "a.b@example.org"),
    "uri": (string(format="uri"), "https://example.org/a?b=1"),
    "ipv4": (string(format="ipv4"), "10.0.255.1"),
    "recursive": (record("n", n={"anyOf": [{"$ref": "#"}, INTEGER]}), {"n": {"n": 1}}),
    "tagged": (
        {
            "$defs": {"a/b": record("k", "v", k={"const": "a"}, v=INTEGER)},
            "oneOf": [{"$ref": "#/$defs/a~1b"}, record("k", k={"enum": ["b"]}), NULL],
        },
        {"k": "a", "v": 1},
    ),
}


@pytest.fixture(scope="module")
def call():
    with drivers.driving("node", drivers.compile_module(drivers.WEB / "test" / "grammar.ts")) as opened:
        yield opened


@pytest.mark.parametrize("name", SCHEMAS)
def test_every_walk_that_ends_is_valid_and_a_usual_text_is_allowed(call, name):
    schema, value = SCHEMAS[name]
    found = call("walk", {"schema": schema, "walks": 100})
    assert found["invalid"] == [] and found["valid"] >= 3
    texts = [json.dumps(value, ensure_ascii=False, **form) for form in ({}, {"indent": 2}, {"separators": ",:"})]
    assert call("accepts", {"schema": schema, "texts": texts}) == [True] * 3


def test_words_that_begin_and_end_alike_are_kept_apart(call):
    words = ["".join(letters) for length in range(1, 6) for letters in itertools.product("ab", repeat=length)]

    @given(
        st.sets(st.sampled_from(words), min_size=2, max_size=6).map(sorted), st.sampled_from(["", "?", "{1,2}", "+"])
    )
    @example(["baab", "bab"], "")
    def check(chosen, count):
        pattern = f"^({'|'.join(chosen)}){count}$"
        found = call(
            "accepts",
            {"schema": {"pattern": pattern} if count else {"enum": chosen}, "texts": list(map(json.dumps, words))},
        )
        assert found == [bool(re.match(pattern, word)) for word in words]

    check()


def test_a_limited_string_takes_the_words_that_fit(call):
    words = [f"{number}{end}" for number in range(2000) for end in ("", "\u72d0", "\x7f", '"]', "\\n")]
    found = call("following", {"schema": {"items": string(minLength=4, maxLength=5)}, "text": '["ab', "words": words})
    ends = [word for word in words if word.endswith('"]') and len(word) in (4, 5)]
    assert set(found) == {*ends, *(word for word in words if '"' not in word and len(word.replace("\\n", "n")) <= 3)}


def test_a_limit_on_one_string_leaves_anothers_pattern_alone(call):
    words = [f"A{number}" for number in range(3000)]
    schema = record("a", "b", a=string(pattern="^[A-Z0-9]+$"), b=string(minLength=1))
    assert call("following", {"schema": schema, "text": '{"a":"', "words": words}) == words


def test_a_range_allows_exactly_its_numbers(call):
    numbers = st.integers(-1200, 1200) | st.decimals(-20, 20, places=2).map(float)

    @given(numbers, numbers, st.booleans(), st.booleans(), st.lists(numbers, max_size=8))
    def check(one, other, exclusive, whole, tried):
        low, high = min(one, other) - 1, max(one, other) + 1
        keys = ("exclusiveMinimum", "exclusiveMaximum") if exclusive else ("minimum", "maximum")
        schema = {"type": "integer" if whole else "number", **dict(zip(keys, (low, high), strict=True))}
        tried = [round(end + step, 2) + 0 for end in (low, high) for step in (-1, -0.01, 0, 0.01, 1)] + tried
        tried = [each for each in tried if each or str(each)[0] != "-"]
        inside = [low < each < high if exclusive else low <= each <= high for each in tried]
        expected = [fits and (isinstance(each, int) or not whole) for each, fits in zip(tried, inside, strict=True)]
        assert call("accepts", {"schema": schema, "texts": list(map(str, tried))}) == expected

    check()


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (record(a={"type": "array", "uniqueItems": True}), "#/properties/a has uniqueItems"),
        ({"multipleOf": 2}, "multipleOf"),
        ({"not": NULL}, "has not"),
        ({"allOf": [INTEGER, {"minimum": 1}]}, "allOf"),
        ({"oneOf": [INTEGER, {"type": "number"}]}, "oneOf"),
        ({"anyOf": [INTEGER], "minimum": 1}, "minimum, which cannot be enforced beside anyOf"),
        ({"anyOf": [INTEGER, NULL], "type": "null"}, "type beside anyOf"),
        (string(pattern="(?!a)."), "looks around"),
        (string(pattern="("), "not a regular expression"),
        (string(pattern="a+", maxLength=3), "length beside a pattern"),
        (string(maxLength="3"), "maxLength"),
        ({"type": "integer", "minimum": 0.2, "maximum": 0.8}, "allows no number"),
        ({"$ref": "https://example.org/schema"}, "is not in it"),
        ({"type": "text"}, "unknown type"),
        ({"required": ["a"], "additionalProperties": False}, "allows nothing"),
    ],
)
def test_what_cannot_be_enforced_is_refused_by_name(call, schema, words):
    with pytest.raises(PageError, match=words):
        call("accepts", {"schema": schema, "texts": [""]})
