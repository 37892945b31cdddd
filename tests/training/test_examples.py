"""Examples as people save them, and the tokens of each that are learnt."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import models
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
        ("", "there are no records"),
        ("instruction,output\n", "there are no records"),
    ],
)
def test_a_bad_record_is_named_by_its_line(read, contents, message):
    with pytest.raises(PageError, match=message):
        read(contents)


def test_pictures_find_their_captions(units):
    def captions(files, caption=None):
        return dict(
            units(
                "picturesIn", {"files": {name: list(text.encode()) for name, text in files.items()}, "caption": caption}
            )
        )

    listed = '\ufeff{"file_name": "more\\\\c.webp", "Caption": "third"}\r\n'
    files = {"a.PNG": "", "A.txt": "\ufefffirst\r\n", "b.jpg": "", "b.jpg.txt": "second", "._a.PNG": "", "notes.md": ""}
    files |= {"set/metadata.jsonl": listed, "set/more/c.webp": ""}
    assert captions(files) == {"a.PNG": "first", "b.jpg": "second", "set/more/c.webp": "third"}
    assert captions(files | {"d.png": ""}, "any")["d.png"] == "any"
    with pytest.raises(PageError, match=r"d\.png has no caption\. Write one in d\.txt"):
        captions(files | {"d.png": ""})
    with pytest.raises(PageError, match=r"metadata\.jsonl, line 1: there is no picture named more"):
        captions({"metadata.jsonl": listed})
    with pytest.raises(PageError, match="from 1 to 100 pictures, not 101"):
        captions({f"{i}.png": "" for i in range(101)}, "any")


# BEGIN and END stand where TRL's templates for training have their {% generation %} tags.
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role ~ '\\n' }}{% if m.role == 'assistant' %}"
    "BEGIN{{ SAID ~ '<|im_end|>\\n' }}END{% else %}{{ m.content ~ '<|im_end|>\\n' }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
TEMPLATES = {
    "ChatML": CHATML.replace("SAID", "m.content"),
    "thinks only in the last turn": CHATML.replace("SAID", "('<think>' if loop.last else '') ~ (m.content | trim)"),
}
TURNS = [
    {"role": role, "content": text}
    for role, text in zip(
        ["user", "assistant"] * 3, ["a fox", "a fox", "blue", " France ", "what", "it is"], strict=True
    )
]


@pytest.fixture
def learnt(units):
    def masks(tokenizer, records, system=None):
        settings = {"chat_template": tokenizer.chat_template, "eos_token": tokenizer.eos_token}
        definition = json.loads(tokenizer.backend_tokenizer.to_str())
        found = units(
            "tokensWithLossMask", {"definition": definition, "settings": settings, "records": records, "system": system}
        )
        return [
            (each["tokens"], [int(any(a <= i < b for a, b in each["learnt"])) for i in range(len(each["tokens"]))])
            for each in found
        ]

    return masks


@pytest.mark.parametrize("name", TEMPLATES)
def test_the_assistants_turns_are_those_that_transformers_marks(learnt, name):
    tokenizer, system = models.tokenizer(), [{"role": "system", "content": "blue"}]
    marked = TEMPLATES[name].replace("BEGIN", "{% generation %}").replace("END", "{% endgeneration %}")
    tokenizer.chat_template = TEMPLATES[name].replace("BEGIN", "").replace("END", "")
    expected = tokenizer.apply_chat_template(system + TURNS, chat_template=marked, return_assistant_tokens_mask=True)
    assert learnt(tokenizer, [{"messages": TURNS}], "blue") == [(expected.input_ids, expected.assistant_masks)]

    [(ids, mask)] = learnt(tokenizer, [{"prompt": system + TURNS[:-1], "completion": TURNS[-1:]}])
    prompt = len(tokenizer.apply_chat_template(system + TURNS[:-1], add_generation_prompt=True).input_ids)
    assert (ids, mask) == (expected.input_ids, [0] * prompt + [1] * (len(ids) - prompt))


def test_a_question_is_not_learnt_where_the_template_moves_the_system_prompt_into_the_last_one(learnt):
    tokenizer, system = models.tokenizer(), [{"role": "system", "content": "blue"}]
    template = TEMPLATES["ChatML"].replace("{% else %}", "{% else %}{{ messages[0].content if loop.last }}")
    marked = template.replace("BEGIN", "{% generation %}").replace("END", "{% endgeneration %}")
    tokenizer.chat_template = template.replace("BEGIN", "").replace("END", "")
    expected = tokenizer.apply_chat_template(system + TURNS, chat_template=marked, return_assistant_tokens_mask=True)
    assert learnt(tokenizer, [{"messages": TURNS}], "blue") == [(expected.input_ids, expected.assistant_masks)]


def test_plain_text_ends_with_one_end_token_and_a_completion_begins_where_the_tokens_diverge(learnt):
    tokenizer = models.tokenizer()
    ids = tokenizer("a blue background<|im_end|>").input_ids
    records = [{"text": "a blue background"}, {"text": "a blue background<|im_end|>"}]
    records += [{"prompt": "a blue", "completion": " background"}, {"prompt": "a blue ", "completion": "background"}]
    assert len(ids) == 4
    assert learnt(tokenizer, records) == [(ids, [1, 1, 1, 1])] * 2 + [(ids, [0, 0, 1, 1])] * 2


def test_a_model_without_a_template_takes_instructions_as_text_and_refuses_messages(learnt):
    tokenizer = models.tokenizer()
    tokenizer.chat_template = None
    [(ids, mask)] = learnt(tokenizer, [{"instruction": "a", "input": "fox", "output": "What"}])
    assert tokenizer.decode(ids) == "a\n\nfox\nWhat<|im_end|>" and mask[-3:] == [0, 1, 1]
    with pytest.raises(PageError, match="Example 1: this model has no chat template"):
        learnt(tokenizer, [{"messages": TURNS}])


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
