"""What Whisper's generation_config.json says of its special tokens and of what to do by default."""

import re
from collections.abc import Mapping
from typing import Any

from ...bases.checkpoint import CONFIG
from ...bases.generation import GENERATION_CONFIG, saved_greedy_settings
from ...bases.tokenizer import read_tokenizer
from ...bases.tokenizer_classes import FamilyClass
from ...support.config import Config
from ...support.files import Files
from ...support.progress import log
from ..speech.languages import NAMES, language_code

TOKENIZER_CLASS = FamilyClass("WhisperTokenizer")
_MIN_MULTILINGUAL_VOCABULARY = 51865
_LANGUAGE_TOKEN = re.compile(r"<\|[a-z]+\|>")


def generation_config(files: Files, config: Config) -> Config:
    """With what a model that was saved by an older transformers has only in its config or its tokenizer."""
    saved = Config.read(files, GENERATION_CONFIG if GENERATION_CONFIG in files.names() else CONFIG)
    if config.has("forced_decoder_ids") and not saved.has("forced_decoder_ids"):
        saved.data["forced_decoder_ids"] = config.data["forced_decoder_ids"]
    if not saved.has("no_timestamps_token_id"):
        _add_special_tokens(saved, files, config)
    _add_forced_language(saved, files)
    return saved


def _add_special_tokens(saved: Config, files: Files, config: Config) -> None:
    ids = read_tokenizer(files, TOKENIZER_CLASS).ids()
    saved.data["no_timestamps_token_id"] = ids.get("<|notimestamps|>")
    if config.integer("vocab_size", _MIN_MULTILINGUAL_VOCABULARY) >= _MIN_MULTILINGUAL_VOCABULARY:
        saved.data["lang_to_id"] = {name: ids[name] for code in NAMES if (name := f"<|{code}|>") in ids}
        saved.data["task_to_id"] = {task: ids.get(f"<|{task}|>") for task in ("transcribe", "translate")}


def _add_forced_language(saved: Config, files: Files) -> None:
    """A model that was taught a new language may force its token, and not list it. It lies past Whisper's own."""
    languages, forced = saved.section("lang_to_id").data, _forced_tokens(saved)
    if not languages or not forced or saved.has("language") or saved.has("task"):
        return
    first = forced[0] if [1, forced[0]] in saved.data["forced_decoder_ids"] else 0
    if first in languages.values() or first <= saved.integer("no_timestamps_token_id", first, least=0):
        return
    names = {number: name for name, number in read_tokenizer(files, TOKENIZER_CLASS).ids().items()}
    if not _LANGUAGE_TOKEN.fullmatch(names.get(first, "")):
        saved.wrong(
            "forced_decoder_ids", "a list that begins with a language's token, in small letters alone like <|en|>"
        )
    saved.data["lang_to_id"] = languages | {names[first]: first}


def special_tokens(saved: Config, config: Config) -> dict[str, Any]:
    """The runtime's `tokens`, with what they let the model do."""

    def token(section: Config, key: str) -> int | None:
        return section.integer(key, least=0) if section.has(key) else None

    multilingual = saved.flag("is_multilingual", True)
    named, tasks = (saved.section(key) if multilingual else Config({}, "") for key in ("lang_to_id", "task_to_id"))
    languages = {name.strip("<|>"): token(named, name) for name in named.data}
    no_timestamps = token(saved, "no_timestamps_token_id")
    # A model that names no languages may have the rest of its prompt here.
    forced = [] if languages else [each for each in _forced_tokens(saved) if each != no_timestamps]
    start = saved.integer("decoder_start_token_id", config.integer("decoder_start_token_id", 50257, least=0), least=0)
    tokens = {
        "start": [start, *forced],
        "end": saved.integers("eos_token_id", config.integers("eos_token_id", [50256], least=0), least=0)[0],
        "languages": languages,
        "transcribe": token(tasks, "transcribe"),
        "translate": token(tasks, "translate"),
        "no_timestamps": no_timestamps,
        "latest_opening": saved.integer("max_initial_timestamp_index", 1500, least=0),
    }
    return {
        "tokens": tokens,
        "languages": {code: NAMES.get(code, code) for code in languages},
        "translates": tasks.has("translate"),
        "has_timestamps": no_timestamps is not None,
    }


def stated_settings(saved: Config, model: Mapping[str, Any]) -> dict[str, Any]:
    settings, forced = saved_greedy_settings(saved), _forced_tokens(saved)
    if saved.has("language") and model["languages"]:
        code = language_code(saved.text("language"), model["languages"])
        settings["language"] = code or saved.wrong("language", "one of the model's languages")
    if saved.has("task"):
        saved.require_one_of("task", "transcribe", *(["translate"] if model["translates"] else []))
        settings["translate"] = saved.text("task") == "translate"
    # As in transformers, the older way of saying these counts only where the newer one is not used.
    if forced and not (saved.has("language") or saved.has("task")):
        for code, token in model["tokens"]["languages"].items():
            if token in forced:
                settings["language"] = code
        settings["translate"] = model["tokens"]["translate"] in forced
        _warn_of_other_forced_tokens(saved, forced, model["tokens"])
    if saved.has("return_timestamps"):
        settings["timestamps"] = saved.flag("return_timestamps") and model["has_timestamps"]
    return settings


def _warn_of_other_forced_tokens(saved: Config, forced: list[int], tokens: Mapping[str, Any]) -> None:
    applied = {*tokens["start"], *tokens["languages"].values()}
    applied |= {tokens[name] for name in ("transcribe", "translate", "no_timestamps")}
    if others := ", ".join(str(token) for token in forced if token not in applied):
        log.warning(
            "%s has %s in forced_decoder_ids. The page forces only one of the base's languages and a task.",
            saved.label,
            others,
        )


def _forced_tokens(saved: Config) -> list[int]:
    pairs = saved.data.get("forced_decoder_ids") or []
    if not (isinstance(pairs, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in pairs)):
        saved.wrong("forced_decoder_ids", "a list of [position, token] pairs")
    tokens = {"forced_decoder_ids": [token for _, token in pairs if token is not None]}
    return Config(tokens, saved.label).integers("forced_decoder_ids", least=0)
