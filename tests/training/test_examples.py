"""Texts to train on as people save them, and their batches."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from webpack_lora import InputError
from webpack_lora.tasks.chat.calibration import read_chats
from webpack_lora.tasks.harness import PageError

# They share the kernel tests' browser.
PAIRS = [('Say "hi", twice; then stop', "hi,\nhi"), ("Où est 狐?", "42"), ("a\tb", "[x]")]
RECORDS = [{"instruction": asked, "output": said} for asked, said in PAIRS]


@pytest.fixture
def read(units):
    def chats(contents, name="data"):
        return units("chatsIn", {"files": {name: list(contents.encode() if isinstance(contents, str) else contents)}})

    return chats


def pairs_of(chats):
    return [tuple(message["content"] for message in chat["messages"]) for chat in chats]


def table(rows, header=("instruction", "output"), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue()


SAVED = {
    "JSON Lines": "\n".join(map(json.dumps, RECORDS)),
    "JSON Lines with blank lines": "\n \n".join(json.dumps(each, ensure_ascii=False) for each in RECORDS),
    "JSON": json.dumps(RECORDS),
    "indented JSON": json.dumps(RECORDS, indent=2),
    "JSON with capitals": json.dumps([{"Instruction": asked, "OUTPUT": said, "input": None} for asked, said in PAIRS]),
    "CSV": table(PAIRS),
    "semicolons": table(PAIRS, (" Instruction", "OUTPUT "), delimiter=";"),
    "tabs": table(PAIRS, delimiter="\t"),
    "tabs, with an index": table([(i, *pair) for i, pair in enumerate(PAIRS)], ("", *RECORDS[0]), delimiter="\t"),
    "lists in cells": table(
        [
            [json.dumps([{"role": "user", "content": a}]), json.dumps([{"role": "assistant", "content": b}])]
            for a, b in PAIRS
        ],
        ("prompt", "completion"),
    ),
    "all quoted": table(PAIRS, quoting=csv.QUOTE_ALL),
    "Excel's own delimiter": "sep=;\n" + table(PAIRS, delimiter=";"),
    "an index and empty rows": table(
        [(1, *PAIRS[0], ""), ("", "", "", ""), (2, *PAIRS[1]), (), (3, *PAIRS[2])], ("", "instruction", "output", "")
    ),
    "messages in cells": table(
        [[json.dumps([{"role": "user", "content": a}, {"role": "assistant", "content": b}])] for a, b in PAIRS],
        ["messages"],
    ),
    "PowerShell's": "#TYPE System.Management.Automation.PSCustomObject\n" + table(PAIRS, quoting=csv.QUOTE_ALL),
    "a comma in a heading": table(
        [(5, *pair) for pair in PAIRS], ("Score, 1-5", *RECORDS[0]), delimiter=";", quoting=csv.QUOTE_ALL
    ),
    "a blank cell past the headings": table([(*pair, "") for pair in PAIRS]),
    "ShareGPT's messages in cells": table(
        [[json.dumps([{"from": "human", "value": a}]), json.dumps([{"from": "gpt", "value": b}])] for a, b in PAIRS],
        ("prompt", "completion"),
    ),
    "content in parts": json.dumps(
        [
            {
                "messages": [
                    {"role": role, "content": [{"type": "text", "text": line} for line in said.split("\n")]}
                    for role, said in zip(("user", "assistant"), pair, strict=True)
                ]
            }
            for pair in PAIRS
        ]
    ),
    "ShareGPT": json.dumps(
        [{"conversations": [{"from": "human", "value": a}, {"from": "gpt", "value": b}]} for a, b in PAIRS]
    ),
}


def with_each_line_ending(text):
    return text, "\ufeff" + text.replace("\n", "\r\n"), f"\n\n{text}\n\n".replace("\n", "\r")


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_same_examples(read, form):
    for saved in with_each_line_ending(SAVED[form]):
        assert pairs_of(read(saved)) == PAIRS


def as_calibration_reads(folder, text):
    """Sorted, because calibration shuffles."""
    suffix = {"{": "jsonl", "[": "json"}.get(text.strip("\ufeff\r\n")[0], "csv")
    (path := folder / f"data.{suffix}").write_bytes(text.encode())
    return sorted(read_chats(path), key=str)


@pytest.mark.parametrize("form", SAVED)
def test_calibration_reads_each_way_of_saving_too(tmp_path, form):
    for saved in with_each_line_ending(SAVED[form]):
        assert pairs_of(as_calibration_reads(tmp_path, saved)) == sorted(PAIRS)


FORMS = [
    {"messages": [{"role": "user", "content": "a"}, {"role": "Model", "content": "b"}]},
    {"conversations": [{"from": "human", "value": "c"}, {"from": "gpt", "content": "d"}]},
    {"prompt": [{"role": "user", "content": "e"}], "completion": [{"role": "assistant", "value": "f"}]},
    {"prompt": "g", "completion": 8},
    {"instruction": 9, "input": "i", "output": "j"},
    {"text": "k"},
]


@given(
    forms=st.lists(st.sampled_from(FORMS), min_size=1, max_size=3),
    blanks=st.dictionaries(st.sampled_from([name for form in FORMS for name in form]), st.sampled_from([None, ""])),
    others=st.sampled_from([{}, {"prompt": "all of it in a template"}, {"id": 1}]),
)
def test_calibration_and_training_take_the_same_fields_of_a_record(read, tmp_path, forms, blanks, others):
    text = json.dumps(blanks | others | {name: value for form in forms for name, value in form.items()})
    [trained], [calibrated] = read(text), as_calibration_reads(tmp_path, text)
    if trained["form"] == "text":
        assert calibrated == {"text": trained["completion"]}
    elif "messages" in trained:
        assert calibrated == {"messages": trained["messages"]}
    else:
        assert pairs_of([calibrated]) == [(trained["prompt"], trained["completion"])]


CELLS = st.text(st.sampled_from("ab ,;|\"'\n\t{[é"), min_size=1).filter(str.strip)


@given(rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), delimiter=st.sampled_from(",;\t"))
def test_any_table_that_python_writes_is_read_back(read, rows, delimiter):
    assert pairs_of(read(table(rows, delimiter=delimiter))) == rows


def test_calibration_takes_a_space_before_a_quoted_cell_and_nan_as_a_blank(tmp_path):
    assert pairs_of(as_calibration_reads(tmp_path, 'instruction,output\na, "b, c"')) == [("a", "b, c")]
    record = json.dumps({"instruction": "a", "input": float("nan"), "output": "b"})
    assert pairs_of(as_calibration_reads(tmp_path, record)) == [("a", "b")]


@pytest.mark.parametrize("number", ["3.0", "12345678901234567890", "-1E3"])
def test_an_answer_that_is_a_number_keeps_its_digits(read, number):
    record = f'{{"id": 1, "Output": 0, "instruction": "a", "Output": {number}}}'
    assert pairs_of(read(record)) == pairs_of(read(f"[{record}]")) == [("a", number)]


def test_lists_that_pandas_printed_in_a_table_are_refused(read, tmp_path):
    printed = table(
        [[str([{"role": role, "content": "a"}]) for role in ("user", "assistant")]], ("prompt", "completion")
    )
    with pytest.raises(PageError, match="line 2: prompt holds a list as Python prints it"):
        read(printed)
    with pytest.raises(InputError, match="save it as JSON Lines"):
        as_calibration_reads(tmp_path, printed)


@pytest.mark.parametrize("prompt", ["[{'role': 'admin', 'id': 1}]", '[{"from": "user", "value": 1}] Summarise this.'])
def test_a_prompt_that_only_begins_like_messages_stays_text(read, tmp_path, prompt):
    record = json.dumps({"prompt": prompt, "completion": "b"})
    assert read(record)[0]["prompt"] == prompt and pairs_of(as_calibration_reads(tmp_path, record)) == [(prompt, "b")]


def test_a_packed_table_is_not_mistaken_for_text_in_another_encoding(read):
    with pytest.raises(PageError, match="Unpack it, or save it as JSON Lines"):
        read(b"PAR1\xff", "train-00000-of-00001.parquet")
    assert pairs_of(read(SAVED["JSON Lines"], "unpacked.jsonl.gz")) == PAIRS


def test_a_system_field_opens_the_conversation_and_fields_that_are_not_read_are_named(read):
    [chat] = read(
        json.dumps({"conversations": [{"from": "gpt", "value": "a"}], "system": "b", "history": "c", "id": ""})
    )
    assert (pairs_of([chat]), chat["unused"]) == ([("b", "a")], ["history"])


def test_a_space_after_each_separator_is_not_part_of_the_text(read):
    assert pairs_of(read("instruction, output\na, b\nc,d\n")) == [("a", "b"), ("c", "d")]


def test_a_single_column_keeps_its_commas(read):
    assert [chat["completion"] for chat in read('Text\none, two; three\n"four\nfive"\n')] == [
        "one, two; three",
        "four\nfive",
    ]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ('{"text": "a"}\r\n\r\n{"text": "b"\r\n', "data, line 3: this is not valid JSON"),
        ('{"text": "a"}\n[1]', "line 2: a record must be an object"),
        ('[\n{"text": "a"},\n{"txt": "b"}\n]', "line 3: a record needs messages; .* This has txt"),
        ('[\n{"text": "a"},\n\n{"text" "b"}\n]', "line 4: this is not valid JSON"),
        ('instruction,output\n"a\nb",c\n\nd,\n', "line 5: output is missing or empty"),
        ("\ninstruction,output\na,b\nwell, then,c\n", "line 4: it has 3 cells, and the header 2"),
        ('instruction,output\na,b\n"c,d\ne,f\n', "line 3: a quotation mark is not closed"),
        ("text,Text\na,b\n", 'two fields are named "text"'),
        ('{"completion": "b"}', "line 1: prompt is missing"),
        ('{"text": ["a"]}', "line 1: text must be text"),
        ('{"messages": [{"role": "user", "content": "a"}]}', "line 1: it has no message from the assistant"),
        ('{"messages": [{"role": "assistant"}]}', "line 1: message 1 needs a role, and text"),
        ("text\nété\n".encode("cp1252"), "data is not UTF-8"),
        ("text\na\n".encode("utf-16"), "data is not UTF-8"),
        ("\nMy examples\ninstruction,output\na,b\n", "line 2: this is neither JSON nor a table's header"),
        ('instruction, output\na, "b"\n', "line 2: a space stands before a quoted cell"),
        ('{"messages": [{"role": "asistant", "content": "a"}]}', "the role of message 1 is asistant"),
        ('{"messages": [{"role": "assistant", "content": "a", "weight": 0}]}', "line 1: each .* has a weight of 0"),
        ('{"messages": [{"role": "user", "content": [{"type": "image"}]}]}', "message 1: a part .* is not text"),
        ('{"messages": [{"role": "assistant", "content": []}]}', "line 1: message 1 needs a role, and text"),
        ("", "there are no records"),
        ("instruction,output\n", "there are no records"),
    ],
)
def test_a_bad_record_is_named_by_its_line(read, contents, message):
    with pytest.raises(PageError, match=message):
        read(contents)


@given(examples=st.integers(2, 30), batch_size=st.integers(1, 8), seed=st.integers(0, 2**40), data=st.data())
def test_an_epoch_takes_each_example_once_and_none_that_is_held_out(units, examples, batch_size, seed, data):
    held_out = data.draw(st.integers(0, examples - 1))
    per_epoch = -(-(examples - held_out) // batch_size)
    settings = {"examples": examples, "batchSize": batch_size, "heldOut": held_out, "seed": seed, "shuffle": True}
    found = units("batches", settings | {"steps": list(range(2 * per_epoch))})
    first, second = ([each for batch in found["steps"][at : at + per_epoch] for each in batch] for at in (0, per_epoch))
    assert sorted(first + found["heldOut"]) == sorted(second + found["heldOut"]) == list(range(examples))
    assert first != second or len(first) < 8
    assert units("batches", settings | {"steps": [per_epoch]})["steps"] == [found["steps"][per_epoch]]
