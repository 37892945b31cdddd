"""What transformers' tokenizer classes put around a vocabulary, whatever tokenizer.json says."""

import json
from dataclasses import dataclass
from typing import Any

from ..support.config import Config
from ..support.errors import InputError
from ..support.files import Files
from ..support.text import read_text
from .sentencepiece_model import MODEL_FILE, read_sentencepiece

_CONTRACTIONS, _BLANKS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"\s*[\r\n]+|\s+(?!\S)|\s+"
QWEN_WORDS = {
    "Qwen2Tokenizer": r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*",
    "Qwen3_5Tokenizer": r"[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*",
}
BYTE_LEVEL_CLASSES = ("GPT2Tokenizer", "WhisperTokenizer")
_AS_SAVED = "TokenizersBackend"
"""The class that takes tokenizer.json as it is."""
_SPACE = "\u2581"


@dataclass(frozen=True)
class FamilyClass:
    """The tokenizer class that transformers lists for a type of model."""

    name: str = ""
    always: bool = False
    """Some types are published under the name of a class that splits text otherwise, and transformers ignores it."""


AS_SAVED = FamilyClass(_AS_SAVED, always=True)


def chosen_class(config: Config, family_class: FamilyClass, unnamed: str, definition: dict[str, Any]) -> str:
    if family_class.always:
        return family_class.name
    named = _named_class(config, unnamed)
    # Some byte-level tokenizers are published under Llama's class name, and transformers leaves those alone.
    byte_level = "ByteLevel" in json.dumps([definition.get("pre_tokenizer"), definition.get("decoder")])
    return _AS_SAVED if named == "LlamaTokenizer" and byte_level else named


def _named_class(config: Config, unnamed: str) -> str:
    return config.text("tokenizer_class", unnamed).removesuffix("Fast")


def class_pipeline(class_name: str, definition: dict[str, Any], config: Config) -> dict[str, Any]:
    """The parts of tokenizer.json that this class replaces."""

    def byte_level(*, split: bool) -> dict[str, Any]:
        prefix = config.flag("add_prefix_space")
        return {"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": True, "use_regex": split}

    def pairs(*, bytes_as_tokens: bool) -> dict[str, Any]:
        kept = {key: definition["model"].get(key, []) for key in ("vocab", "merges")}
        return {"type": "BPE", "unk_token": None, "fuse_unk": bytes_as_tokens, "byte_fallback": bytes_as_tokens, **kept}

    if class_name in BYTE_LEVEL_CLASSES:
        steps: dict[str, Any] = {"normalizer": None, "pre_tokenizer": byte_level(split=True)}
        if class_name == "WhisperTokenizer":
            # It holds the prompt for the language that a trainer chose, and the runtime writes its own.
            steps["post_processor"] = None
        return {**steps, "decoder": byte_level(split=True), "model": pairs(bytes_as_tokens=False)}
    if class_name in QWEN_WORDS:
        pattern = {"Regex": f"{_CONTRACTIONS}|{QWEN_WORDS[class_name]}|{_BLANKS}"}
        words = {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False}
        steps = {"normalizer": {"type": "NFC"}}
        steps["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [words, byte_level(split=False)]}
        return {**steps, "decoder": byte_level(split=True), "model": pairs(bytes_as_tokens=False)}
    if class_name == "LlamaTokenizer":
        prefix = config.flag("add_prefix_space", True)
        scheme = "never" if not prefix else "always" if config.flag("legacy") else "first"
        return {**_marked_spaces(scheme), "model": pairs(bytes_as_tokens=True)}
    return {}


def _marked_spaces(scheme: str) -> dict[str, Any]:
    """SentencePiece's way with spaces. `scheme` says which stretches between added tokens get one in front."""
    decoders: list[dict[str, Any]] = [
        {"type": "Replace", "pattern": {"String": _SPACE}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": int(scheme != "never"), "stop": 0},
    ]
    return {
        "normalizer": None,
        "pre_tokenizer": {"type": "Metaspace", "replacement": _SPACE, "prepend_scheme": scheme, "split": False},
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


def _sentencepiece_as_saved(files: Files, config: Config) -> dict[str, Any]:
    saved, legacy = read_sentencepiece(files, by_score=True), config.flag("legacy", True)
    saved["model"] |= {"type": "BPE", "unk_token": None, "fuse_unk": True, "byte_fallback": True}
    saved |= _marked_spaces("always" if legacy else "first")
    if legacy:
        # Metaspace puts no space in front of one that is there, and SentencePiece does.
        saved["normalizer"] = {"type": "Replace", "pattern": {"Regex": f"\\A[ {_SPACE}]"}, "content": 2 * _SPACE}
    return saved


def read_without_definition(files: Files, config: Config, class_name: str) -> tuple[dict[str, Any], str]:
    """As much of a tokenizer.json as the older files hold, and the class that completes it."""
    if class_name != _AS_SAVED:
        return _read_vocabulary(files, class_name), class_name
    if MODEL_FILE in files.names():
        return _sentencepiece_as_saved(files, config), class_name
    named = _named_class(config, "")
    return _read_vocabulary(files, named), named


def _read_vocabulary(files: Files, class_name: str) -> dict[str, Any]:
    if class_name == "LlamaTokenizer" and MODEL_FILE in files.names():
        return read_sentencepiece(files)
    if class_name not in (*BYTE_LEVEL_CLASSES, *QWEN_WORDS) or "merges.txt" not in files.names():
        raise InputError(
            f"{files.label()} has no tokenizer.json, and its other files do not make a {class_name or 'tokenizer'}.\n"
            "Load the tokenizer with transformers and save it again."
        )
    return {"model": {"vocab": Config.read(files, "vocab.json").data, "merges": read_merges(files)}}


def read_merges(files: Files) -> list[list[str]]:
    lines = read_text(files, "merges.txt").split("\n")
    return [line.split(" ") for line in lines if line and not line.startswith("#version")]


def sequence_template(before: list[str], after: list[str], ids: dict[str, int]) -> dict[str, Any]:
    """The post-processor that puts these tokens around every text."""
    start, end = ([{"SpecialToken": {"id": token, "type_id": 0}} for token in side] for side in (before, after))
    a, b = ([*start, {"Sequence": {"id": name, "type_id": 0}}, *end] for name in "AB")
    specials = {token: {"id": token, "ids": [ids[token]], "tokens": [token]} for token in before + after}
    return {"type": "TemplateProcessing", "single": a, "pair": a + b, "special_tokens": specials}
