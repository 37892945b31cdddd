"""A schema's grammar allows only valid JSON, and allows the JSON that one would write."""

import itertools
import json
import random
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
UNION = {"oneOf": [{"$ref": "#/$defs/sum"}, {"$ref": "#/$defs/one"}], "discriminator": {"propertyName": "k"}}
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
    "older tuple": ({"items": [INTEGER, {"const": "x"}], "additionalItems": False}, [1, "x"]),
    "older open tuple": ({"items": [INTEGER], "additionalItems": NULL, "minItems": 2}, [1, None]),
    "nullish": ({"anyOf": [{"anyOf": [{"not": {}}, INTEGER]}, False, NULL]}, 1),
    "tags with defaults": (
        {
            "$defs": {"sum": record("of", k={"const": "sum"}, of=UNION), "one": record(k={"const": "one"})},
            **UNION,
        },
        {"k": "sum", "of": {"k": "one"}},
    ),
    "length": (string(minLength=2, maxLength=3), '\u72d0"\n'),
    "pattern": (string(pattern=r"^[a-c]{2}-\d+?\.(x|y|)\s[^a].\S\\$|^\p{Lu}$"), 'ab-12.\n"\u00e9!\\'),
    "long run": (string(pattern=r'^[a"\u00e9]{2,9}$'), 'a"\u00e9'),
    "run with an opening": (string(pattern=r"^[A-Z]\..{2,4}$"), "A.\u72d0b"),
    "loops": (string(pattern=r"^[^a-z]*?[a\n]+\\*$"), '\u72d0"a\n\\'),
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


def test_a_length_allows_exactly_its_counts(call):
    @given(st.integers(0, 40), st.integers(0, 300), st.booleans())
    def check(least, spare, as_pattern):
        most = least + spare
        schema = string(pattern=f"^a{{{least},{most}}}$") if as_pattern else string(minLength=least, maxLength=most)
        counts = sorted({0, max(0, least - 1), least, *range(least + spare // 2, most, 37), most, most + 1})
        found = call("accepts", {"schema": schema, "texts": [json.dumps("a" * count) for count in counts]})
        assert found == [least <= count <= most for count in counts]

    check()


def test_patterns_with_loops_allow_what_they_match(call):
    words = ["".join(letters) for length in range(4) for letters in itertools.product("a\u00e9\n", repeat=length)]
    atoms = st.sampled_from(["a", "\u00e9", "[a\u00e9]", r"[a\n]", "(a\u00e9*)", "(a+|\u00e9)"])
    pieces = st.tuples(atoms, st.sampled_from(["", "*", "+", "+?", "{2,}"])).map("".join)

    @given(st.lists(pieces, min_size=1, max_size=3).map("".join), st.sampled_from(["", "^"]), st.booleans())
    def check(body, start, ends):
        texts = [json.dumps(word, ensure_ascii=False) for word in words]
        found = call("accepts", {"schema": string(pattern=start + body + "$" * ends), "texts": texts})
        assert found == [bool(re.search(start + body + r"\Z" * ends, word)) for word in words]

    check()


@pytest.mark.parametrize("pattern", ["\u72d0+$", "^\u72d0?\u72d0{2}", r"^\S*\u00e9\u72d0"])
def test_a_token_may_span_a_patterns_parts_whatever_their_script(call, pattern):
    words = ["".join(letters) + '"' for letters in itertools.product("b\u00e9\u72d0", repeat=3)]
    found = call("following", {"schema": string(pattern=pattern), "text": '"', "words": words})
    assert found == [word for word in words if re.search(pattern, word[:-1])] != []


def test_a_limited_string_takes_the_words_that_fit(call):
    words = [f"{number}{end}" for number in range(2000) for end in ("", "\u72d0", "\x7f", '"]', "\\n")]
    found = call("following", {"schema": {"items": string(minLength=4, maxLength=5)}, "text": '["ab', "words": words})
    ends = [word for word in words if word.endswith('"]') and len(word) in (4, 5)]
    assert set(found) == {*ends, *(word for word in words if '"' not in word and len(word.replace("\\n", "n")) <= 3)}


def awkward_words():
    """Enough to be judged by their lengths. They hold escapes, quotes, parts of characters and invalid UTF-8."""
    plain = [piece.encode() for piece in ("a", "b", "n", "1", " ", "\u00e9", "\u72d0", "\U0001f98a", "\U000e0067")]
    marks = [b"\\", b"\\n", b'\\"', b"\\u00", b'"', b'","', b'"]']
    partial = [b"\xe7", b"\xe7\x8b", b"\x90", b"\xf3\xa0", b"\xed\xa0", b"\xc0", b"\xf4\x90", b"\xef\xbf\xbd"]
    draw = random.Random(0)
    words = {b"".join(draw.choices(plain * 15 + marks + partial, k=draw.randint(2, 7))) for _ in range(20_000)}
    return [list(word) for word in sorted(words)]


@pytest.mark.parametrize(
    ("items", "value"),
    [
        (string(minLength=3, maxLength=9), ['a\u72d0"\n\x01 bba', "\U000e0067ab"]),
        (string(minLength=2), ["ab\\", "\u00e9a"]),
        ({"anyOf": [string(maxLength=2), string(maxLength=4), NULL]}, ["abab", None, ""]),
        ({"anyOf": [string(pattern="^[^b]+$"), string(maxLength=2)]}, ["a 1a", "ab"]),
        (
            {"anyOf": [string(pattern="^[^b]{1,20}$"), string(pattern="^[^a]{1,9}$")]},
            ["111111111"],
        ),
        (string(pattern="^[^b]{2,10}$"), ['a\u72d0"\n1 aaaa', "aa"]),
        (string(pattern="^[^n][^1][^b]{2,6}$"), ['b\u72d0"\n1 aa', "bbaa"]),
    ],
)
def test_limits_on_length_allow_the_same_tokens_as_in_the_library(call, items, value):
    text = json.dumps(value, ensure_ascii=False)
    found = call("differences", {"schema": {"items": items}, "text": text, "words": awkward_words()})
    assert found["extra"][:3] == found["missing"][:3] == []


RUN = {"$ref": "#/$defs/run"}
A, B = {"const": "a"}, {"const": "b"}
# The length of a decides which pattern b must match, and the two differ only after their first character.
SHORT = {"a": string(maxLength=1), "b": string(pattern="^.+$")}
LONG = {"a": string(maxLength=2), "b": string(pattern="^.[^b]*$")}


@pytest.mark.parametrize(
    ("branches", "value"),
    [
        ([string(pattern="^[^b]+$"), string(maxLength=2)], "a 1\na"),
        ([{"const": "a      \nn b"}, string(maxLength=2)], "a      \nn b"),
        ([record("a", a=string(pattern="^[^b]+$")), record("a", a=string(maxLength=2))], {"a": "a 1a"}),
        ([RUN, string(pattern="^[^a]{1,24}$")], "1" * 22),
        ([RUN, string(maxLength=3)], "1" * 20),
        ([record("a", "b", **SHORT), record("a", "b", **LONG)], {"a": "11", "b": "1"}),
        ([record(*"abk", **SHORT, k=A), record(*"abk", **LONG, k=B)], {"a": "11", "b": "1", "k": "b"}),
        ([record("a", "b", k=A, **SHORT), record("a", "b", k=B, **LONG)], {"a": "11", "b": "1"}),
        ([record(*"kab", k=A, **SHORT), record(*"kab", k=A, **LONG)], {"k": "a", "a": "11", "b": "1"}),
        ([record(*"kab", k=A, **SHORT), record(*"kab", k=B, **LONG)], {"k": "b", "a": "11", "b": "1"}),
        ([{"prefixItems": [*SHORT.values()]}, {"prefixItems": [*LONG.values()]}], ["11", "1"]),
    ],
)
def test_where_a_limit_meets_another_branch_each_valid_byte_is_allowed_and_no_invalid_token(call, branches, value):
    # The longest of these fits every pattern here, and many can follow a backslash.
    words = awkward_words() + [list(f"n{number:09}".encode()) for number in range(1000)]
    # The first item uses the same definition where it has no rival.
    schema = {"$defs": {"run": string(pattern="^[^b]{1,20}$")}, "prefixItems": [RUN, {"anyOf": branches}]}
    found = call("differences", {"schema": schema, "text": json.dumps(["a", value]), "words": words})
    assert found["extra"][:3] == [] and [token for _, *token in found["missing"] if len(token) == 1] == []
    assert found["missing"][:3] == [] or "const" in branches[0]


@pytest.mark.parametrize("limited", [string(maxLength=5), string(pattern="^.{1,5}$"), string(pattern="^n.{1,4}$")])
def test_plain_tokens_are_judged_by_their_lengths_and_not_tried(call, limited):
    words = [list(f"n{number}".encode()) for number in range(5000)]
    schema = {"prefixItems": [{"anyOf": [{"const": "a"}, {"const": "b"}]}, {"anyOf": [limited, INTEGER]}]}
    found = call("differences", {"schema": schema, "text": '["a","n1234"]', "words": words})
    assert 0 < found["tried"] < 1000 and found["missing"] == []


@pytest.mark.parametrize(
    "other",
    [record(*"kab", k=A, **SHORT), record("a", "b", **SHORT), {"type": "array", "items": string(maxLength=1)}],
)
def test_branches_that_begin_differently_are_as_quick_as_one(call, other):
    words = [list(f"n{number}".encode()) for number in range(5000)]
    schema, value = {"anyOf": [other, record(*"kab", k=B, **LONG)]}, {"k": "b", "a": "11", "b": "n1234"}
    found = call("differences", {"schema": schema, "text": json.dumps(value), "words": words})
    assert 0 < found["tried"] < 1000 and found["missing"] == []


def test_a_constant_that_is_longer_than_another_branchs_limit_can_be_written(call):
    words = ["nown", "now", "not", *(f"A{number}" for number in range(3000))]
    schema = {"anyOf": [string(maxLength=3), {"const": "unknown"}]}
    assert call("following", {"schema": schema, "text": '"unk', "words": words}) == ["nown", "now"]


def test_a_limit_on_one_string_leaves_anothers_pattern_alone(call):
    words = [f"A{number}" for number in range(3000)]
    schema = record("a", "b", a=string(pattern="^[A-Z0-9]+$"), b=string(minLength=1))
    assert call("following", {"schema": schema, "text": '{"a":"', "words": words}) == words


def test_a_uri_may_be_any_usual_address_on_the_web(call):
    good = ["http://localhost:8000/", "http://192.168.1.1", "https://example.org/@me/Python_(language),_2"]
    texts = [json.dumps(text) for text in (*good, "example.org")]
    assert call("accepts", {"schema": string(format="uri"), "texts": texts}) == [True, True, True, False]


def test_a_uris_port_is_one_that_exists(call):
    ports = [0, 80, 9999, 59999, 64999, 65499, 65529, 65535, 65536, 65540, 65600, 66000, 70000, 100000]
    texts = [json.dumps(f"http://localhost:{port}") for port in ports]
    assert call("accepts", {"schema": string(format="uri"), "texts": texts}) == [port < 2**16 for port in ports]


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
        ({"anyOf": [None, string()]}, "anyOf/0 is not a schema"),
        ({"oneOf": [True, NULL]}, "has oneOf"),
        ({"oneOf": [record("k", k=True), record("k", k=A)]}, "has oneOf"),
        ({"anyOf": [{"not": {}}]}, "allows nothing"),
        ({"anyOf": [False, {"not": NULL}]}, "anyOf/1 has not"),
        ({"oneOf": [record(k=A), record(k=B)]}, "has oneOf"),
        ({"items": [NULL], "prefixItems": [NULL]}, "beside a list of items"),
        ({"prefixItems": INTEGER}, "prefixItems that are not a list"),
        ({"properties": ["a"]}, "properties that are not an object"),
        ({"$defs": {"100%": NULL}, "$ref": "#/$defs/100%"}, "written as %25"),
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
