"""Tokenizers as each family publishes them, through the packer and the runtime, against transformers."""

import json
import random
from copy import deepcopy

import pytest
import tokenizers
import transformers
from sentencepiece import sentencepiece_model_pb2
from support import models, trainers
from tokenizers import AddedToken, decoders, normalizers, pre_tokenizers
from webpack_lora.bases.tokenizer import adapter_tokenizer, read_tokenizer
from webpack_lora.bases.tokenizer_classes import AS_SAVED, FamilyClass
from webpack_lora.bases.tokenizer_difference import tokenizer_difference
from webpack_lora.families.registry import FAMILIES
from webpack_lora.sources.source import open_source
from webpack_lora.support.files import LocalFiles

PARTS = [
    *("a", "fox", "I'LL", "can't", "1234567", "3.14", "\uff12\uff10", "\xbd\xb2", "東京", "हिन्दी", "Zu\u0308rich"),
    *("🦊", "<b>", "a/b", "<s>", "</s>", "<mask>", "<|end|>"),
    *(" ", " ", "  ", "\n", "\r\n\t", "\x85", "\ufeff", "\xa0", "\u2581"),
]
_random = random.Random(0)
TEXTS = [*PARTS, *("".join(_random.choices(PARTS, k=6)) for _ in range(150))]
NAMED_CLASSES = [None, "PreTrainedTokenizerFast", "LlamaTokenizerFast", "GPT2Tokenizer", "Qwen2Tokenizer"]
CHAT_TYPES = {kind: family for family in FAMILIES if family.task == "chat" for kind in family.types}


def check(units, files, family_class, upstream):
    result = units("tokenize", {**vars(read_tokenizer(files, family_class)), "texts": TEXTS, "chats": []})
    assert result["ids"] == upstream(TEXTS)["input_ids"]
    assert result["decoded"] == upstream.batch_decode(result["ids"], skip_special_tokens=True)
    assert all(bit_by_bit == at_once for bit_by_bit, at_once in result["grown"])


def check_folder(units, folder, model_type):
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    family_class = CHAT_TYPES[model_type].tokenizer_class(model_type)
    check(units, LocalFiles(folder), family_class, transformers.AutoTokenizer.from_pretrained(folder))


def save(folder, named_class, *, bytes_as_tokens=False, **steps):
    """Its merges are learnt from unsplit texts, so that any other way of splitting gives other tokens."""
    made = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=bytes_as_tokens))
    if bytes_as_tokens:
        made.normalizer, alphabet = normalizers.Replace(" ", "\u2581"), []
        spaces = [decoders.Replace("\u2581", " "), decoders.ByteFallback(), decoders.Fuse()]
        made.decoder = decoders.Sequence(spaces)
    else:
        made.pre_tokenizer, made.decoder = byte_level(use_regex=False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=900, initial_alphabet=alphabet, show_progress=False)
    made.train_from_iterator(TEXTS, trainer)
    made.add_tokens(["<mask>", AddedToken("<|end|>", lstrip=True, rstrip=True, normalized=False)])
    for name, step in steps.items():
        setattr(made, name, step)
    made.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": named_class}))


def byte_level(*before, use_regex):
    return pre_tokenizers.Sequence([*before, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=use_regex)])


@pytest.mark.parametrize(
    ("repo", "family_class"),
    [
        ("openai-community/gpt2", FamilyClass("GPT2Tokenizer")),
        ("ibm-granite/granite-4.0-350m", AS_SAVED),
    ],
)
def test_a_published_tokenizer_and_the_copy_that_a_trainer_saves(units, tmp_path, repo, family_class):
    files, upstream = open_source(repo).files, transformers.AutoTokenizer.from_pretrained(repo)
    check(units, files, family_class, upstream)
    upstream.save_pretrained(tmp_path)
    usual = read_tokenizer(files, family_class)
    copy = adapter_tokenizer(LocalFiles(tmp_path), usual, family_class)
    assert tokenizer_difference(copy, usual, pads_prompts=False) is None


@pytest.mark.parametrize("named", NAMED_CLASSES)
def test_each_type_of_model_takes_the_class_that_transformers_takes(tmp_path, named):
    save(tmp_path, named)
    for kind, family in CHAT_TYPES.items():
        (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
        # Gemma's class cannot take a byte-level vocabulary.
        if named is None and kind.startswith("gemma3"):
            continue
        definition = read_tokenizer(LocalFiles(tmp_path), family.tokenizer_class(kind)).definition
        ours = tokenizers.Tokenizer.from_str(json.dumps(definition)).encode_batch(TEXTS)
        assert [each.ids for each in ours] == transformers.AutoTokenizer.from_pretrained(tmp_path)(TEXTS).input_ids, (
            kind
        )


@pytest.mark.parametrize("first", [False, True])
def test_an_end_token_after_every_text_with_no_tokenizer_json(units, tmp_path, first):
    trainers.save_sentencepiece(tmp_path, models.CORPUS)
    settings = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": first, "add_eos_token": True}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    check_folder(units, tmp_path, "llama")


def test_a_long_reply_is_decoded_two_characters_at_a_time(units):
    # GPT-2 spells each of these in three tokens.
    ours = read_tokenizer(open_source("openai-community/gpt2").files, FamilyClass())
    assert units("mostDecodedAtOnce", {**vars(ours), "text": "🦊" * 200}) == 6


@pytest.mark.parametrize("individual", [False, True])
def test_granite_splits_digits_though_it_names_gpt2s_class(units, tmp_path, individual):
    save(tmp_path, "GPT2Tokenizer", pre_tokenizer=byte_level(pre_tokenizers.Digits(individual), use_regex=True))
    check_folder(units, tmp_path, "granite")


def test_an_adapters_lone_settings_do_not_bring_the_named_class_back(tmp_path):
    save(tmp_path, "GPT2Tokenizer")
    usual = read_tokenizer(LocalFiles(tmp_path), AS_SAVED)
    (tmp_path / "tokenizer.json").unlink()
    assert adapter_tokenizer(LocalFiles(tmp_path), usual, AS_SAVED) == usual


def test_byte_level_settings_that_change_no_token_make_no_difference(tmp_path):
    models.tokenizer().save_pretrained(tmp_path)
    usual = read_tokenizer(LocalFiles(tmp_path), FamilyClass())
    other, upstream = deepcopy(usual), transformers.AutoTokenizer.from_pretrained(tmp_path)
    byte_level = other.definition["pre_tokenizer"]["pretokenizers"][1]
    byte_level["trim_offsets"] = False
    del other.settings["unk_token"]
    other.definition["decoder"] |= {"trim_offsets": False, "add_prefix_space": True, "use_regex": False}
    changed, ids = tokenizers.Tokenizer.from_str(json.dumps(other.definition)), upstream(TEXTS).input_ids
    assert [each.ids for each in changed.encode_batch(TEXTS)] == ids
    assert changed.decode_batch(ids) == upstream.batch_decode(ids, skip_special_tokens=True)
    assert tokenizer_difference(other, usual, pads_prompts=False) is None
    byte_level["use_regex"] = True
    assert tokenizer_difference(other, usual, pads_prompts=False) == "pre_tokenizer"


def test_qwen3_5_keeps_marks_with_letters_though_it_names_qwen2s_class(units, tmp_path):
    save(tmp_path, "Qwen2Tokenizer")
    check_folder(units, tmp_path, "qwen3_5")


@pytest.mark.parametrize(
    "steps",
    [
        {"normalizer": normalizers.Sequence([normalizers.Prepend("\u2581"), normalizers.Replace(" ", "\u2581")])},
        {"normalizer": None, "pre_tokenizer": pre_tokenizers.Metaspace(prepend_scheme="first", split=False)},
        {"normalizer": None, "pre_tokenizer": pre_tokenizers.Metaspace(prepend_scheme="always", split=True)},
    ],
)
def test_mistral_marks_spaces_as_saved_though_it_names_llamas_class(units, tmp_path, steps):
    save(tmp_path, "LlamaTokenizer", bytes_as_tokens=True, **steps)
    check_folder(units, tmp_path, "mistral")


def test_gemmas_class_names_its_own_special_tokens(units, tmp_path):
    save(tmp_path, "GemmaTokenizer", bytes_as_tokens=True)
    check_folder(units, tmp_path, "gemma3_text")


@pytest.mark.parametrize("legacy", [False, True])
def test_mistrals_lone_sentencepiece_model_ranks_merges_by_score(units, tmp_path, legacy):
    trainers.save_sentencepiece(tmp_path, models.CORPUS)
    saved = sentencepiece_model_pb2.ModelProto.FromString((tmp_path / "tokenizer.model").read_bytes())
    # Mistral's runs of spaces come early in its vocabulary, and have the lowest score.
    [early, *_] = (entry for entry in saved.pieces if entry.type == entry.NORMAL)
    early.piece, early.score = "\u2581\u2581", -1e9
    (tmp_path / "tokenizer.model").write_bytes(saved.SerializeToString())
    named = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "add_bos_token": True}
    settings = {"tokenizer_class": "LlamaTokenizer", "legacy": legacy, **named}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    check_folder(units, tmp_path, "mistral")
