"""A tokenizer as transformers 5 would load it, written out as two files that leave nothing implicit."""

import re
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..formats.manifest import TOKENIZER_DEFINITION, TOKENIZER_SETTINGS
from ..support.config import Config, json_bytes
from ..support.errors import InputError
from ..support.files import Files
from ..support.text import read_text
from .sentencepiece_model import MODEL_FILE, read_sentencepiece
from .tokenizer_classes import (
    BYTE_LEVEL_CLASSES,
    QWEN_WORDS,
    FamilyClass,
    chosen_class,
    class_pipeline,
    read_merges,
    read_without_definition,
    sequence_template,
)

VOCABULARY_FILES = ("tokenizer.json", "vocab.json", MODEL_FILE)
TEMPLATE_FILE, PROCESSOR_TEMPLATE = "chat_template.jinja", "chat_template.json"
CONFIG_FILE, _TOKENS_MAP, ADDED_TOKENS = "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"
TOKENIZER_FILES = (*VOCABULARY_FILES, TEMPLATE_FILE, CONFIG_FILE, "merges.txt", ADDED_TOKENS, _TOKENS_MAP)
SPECIAL_TOKENS = ("bos_token", "eos_token", "unk_token", "pad_token", "sep_token", "cls_token", "mask_token")
_CLASS_TOKENS = {
    **{name: dict.fromkeys(("bos_token", "eos_token", "unk_token"), "<|endoftext|>") for name in BYTE_LEVEL_CLASSES},
    **{name: dict.fromkeys(("eos_token", "unk_token", "pad_token"), "<|endoftext|>") for name in QWEN_WORDS},
    "GemmaTokenizer": {f"{name}_token": f"<{name}>" for name in ("bos", "eos", "unk", "pad", "mask")},
    "LlamaTokenizer": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
}


@dataclass(frozen=True)
class Tokenizer:
    definition: dict[str, Any]
    settings: dict[str, Any]
    own_tokens: dict[str, str] = field(default_factory=dict, compare=False)
    """Those beyond the usual special tokens, such as `eot_token`. One joins the settings if a template names it."""

    @classmethod
    def from_assets(cls, assets: dict[str, bytes]) -> "Tokenizer":
        return cls(*(Config.parse(assets[name], name).data for name in (TOKENIZER_DEFINITION, TOKENIZER_SETTINGS)))

    @classmethod
    def in_folder(cls, folder: Path) -> "Tokenizer":
        """That of a weights folder."""
        return cls.from_assets(
            {name: (folder / name).read_bytes() for name in (TOKENIZER_DEFINITION, TOKENIZER_SETTINGS)}
        )

    def assets(self) -> dict[str, bytes]:
        return {
            TOKENIZER_DEFINITION: json_bytes(self.definition, indent=None),
            TOKENIZER_SETTINGS: json_bytes(self.settings),
        }

    def ids(self) -> dict[str, int]:
        vocabulary = self.definition["model"]["vocab"]
        listed = vocabulary if isinstance(vocabulary, dict) else {piece: i for i, (piece, _) in enumerate(vocabulary)}
        return {**listed, **{token["content"]: token["id"] for token in self.definition["added_tokens"]}}

    def with_template(self, template: str | None) -> "Tokenizer":
        if not template:
            return self
        words = set(re.findall(r"\w+", template))
        named = {key: token for key, token in self.own_tokens.items() if key in words}
        return replace(self, settings=self.settings | named | {"chat_template": template})


def has_tokenizer(files: Files) -> bool:
    return any(name in files.names() for name in VOCABULARY_FILES)


def adapter_tokenizer(files: Files | None, usual: Tokenizer, family_class: FamilyClass) -> Tokenizer:
    """The usual one, but for whatever the files that were saved with an adapter say."""
    if files is None:
        return usual
    if is_whole(files):
        own = read_tokenizer(files, family_class)
    elif set(files.names()) & set(TOKENIZER_FILES) - {TEMPLATE_FILE}:
        own = _amended(usual, files, family_class)
    else:
        own = usual
    return own.with_template(read_template(files) or usual.settings.get("chat_template"))


def is_whole(files: Files) -> bool:
    """Whether these files make a tokenizer with no help from the base's."""
    names = set(files.names())
    return CONFIG_FILE in names and (
        bool(names & {"tokenizer.json", MODEL_FILE}) or {"vocab.json", "merges.txt"} <= names
    )


def own_settings(files: Files) -> Config:
    """Those of an adapter that has only some of a tokenizer's files."""
    config = tokenizer_settings(files, CONFIG_FILE)
    return Config(config.data | tokenizer_settings(files, _TOKENS_MAP).data, config.label)


def spoken_request(files: Files) -> Config:
    """The usual recipe for Whisper gives its language and task to the processor, which saves them here."""
    config = Config.read_if_there(files, CONFIG_FILE)
    return Config({key: config.data.get(key) for key in ("language", "task")}, config.label)


def own_vocabulary(files: Files) -> dict[str, Any]:
    """The `vocab` and the `merges` of such an adapter, as far as it has them in the files older than tokenizer.json."""
    names = files.names()
    return {
        **(read_sentencepiece(files)["model"] if MODEL_FILE in names else {}),
        **({"vocab": Config.read(files, "vocab.json").data} if "vocab.json" in names else {}),
        **({"merges": read_merges(files)} if "merges.txt" in names else {}),
    }


def _amended(usual: Tokenizer, files: Files, family_class: FamilyClass) -> Tokenizer:
    own = own_settings(files)
    if "tokenizer.json" in files.names():
        definition, _ = _read_definition(files, own, family_class)
    else:
        # The other files hold neither the added tokens nor the first token, so those stay the base's.
        definition = deepcopy(usual.definition)
        definition["model"] |= own_vocabulary(files)
        definition |= class_pipeline(chosen_class(own, family_class, "", definition), definition, own)
    return _with_special_tokens(definition, files, Config(usual.own_tokens | usual.settings | own.data, own.label))


def read_tokenizer(files: Files, family_class: FamilyClass) -> Tokenizer:
    if not has_tokenizer(files):
        raise InputError(
            f"{files.label()} has no tokenizer: none of {', '.join(VOCABULARY_FILES)}.\n"
            "Save the tokenizer or processor that it was trained with into that folder, with `save_pretrained`."
        )
    config = tokenizer_settings(files, CONFIG_FILE)
    definition, class_name = _read_definition(files, config, family_class)
    named = _CLASS_TOKENS.get(class_name, {}) | config.data
    if not config.has("added_tokens_decoder"):
        named |= tokenizer_settings(files, _TOKENS_MAP).data
    tokenizer = _with_special_tokens(definition, files, Config(named, config.label))
    if "tokenizer.json" not in files.names():
        ends = ((tokenizer.settings.get(key), config.flag(f"add_{key}")) for key in ("bos_token", "eos_token"))
        before, after = ([token] if token and added else [] for token, added in ends)
        if before or after:
            definition["post_processor"] = sequence_template(before, after, tokenizer.ids())
    return tokenizer.with_template(read_template(files))


def _own_tokens(settings: dict[str, Any]) -> dict[str, str]:
    groups = (settings, *map(settings.get, ("extra_special_tokens", "model_specific_special_tokens")))
    named = {key: value for group in groups if isinstance(group, dict) for key, value in group.items()}
    own = sorted(key for key in named if key.endswith("_token") and key not in SPECIAL_TOKENS)
    return {key: _content(named[key]) for key in own if isinstance(named[key], str | dict)}


def _read_definition(files: Files, config: Config, family_class: FamilyClass) -> tuple[dict[str, Any], str]:
    """The contents of tokenizer.json, and the class that made them so."""
    only_pieces = set(VOCABULARY_FILES) & set(files.names()) == {MODEL_FILE}
    default_class = family_class.name or ("LlamaTokenizer" if only_pieces else "")
    saved = Config.read(files, "tokenizer.json") if "tokenizer.json" in files.names() else None
    class_name = chosen_class(config, family_class, default_class, saved.data if saved else {})
    definition: dict[str, Any] = dict.fromkeys(("normalizer", "pre_tokenizer", "post_processor", "decoder"))
    if saved:
        definition |= saved.data
    else:
        older, class_name = read_without_definition(files, config, class_name)
        definition |= {"version": "1.0", **older}
    definition |= {"truncation": None, "padding": None, "added_tokens": definition.get("added_tokens") or []}
    if saved and not saved.section("model").has("vocab"):
        raise InputError(f"{saved.label} has no vocabulary.")
    return definition | class_pipeline(class_name, definition, config), class_name


def _with_special_tokens(definition: dict[str, Any], files: Files, config: Config) -> Tokenizer:
    config.require_one_of("split_special_tokens", False)
    named = config.data
    specials = {key: _content(named[key]) for key in SPECIAL_TOKENS if named.get(key) is not None}
    tokenizer = Tokenizer(definition, {"tokenizer_class": "PreTrainedTokenizerFast", **specials}, _own_tokens(named))
    extra = named.get("additional_special_tokens") or named.get("extra_special_tokens") or []
    _add_tokens(
        tokenizer, files, config, [*specials.values(), *map(_content, extra if isinstance(extra, list) else [])]
    )
    for side in ("padding_side", "truncation_side"):
        tokenizer.settings[side] = config.text(side, "right")
    return tokenizer


def tokenizer_settings(files: Files, name: str) -> Config:
    """LLaMA's first conversions misspell their class, and leave their special tokens empty. Yi's class is a copy."""
    config = Config.read_if_there(files, name)
    data = {key: value for key, value in config.data.items() if not (key in SPECIAL_TOKENS and value == "")}
    if data.get("tokenizer_class") in ("LLaMATokenizer", "YiTokenizer"):
        data["tokenizer_class"] = "LlamaTokenizer"
    return Config(data, config.label)


def read_template(files: Files) -> str | None:
    if TEMPLATE_FILE in files.names():
        return read_text(files, TEMPLATE_FILE)
    config = Config.read_if_there(files, CONFIG_FILE)
    if isinstance(config.data.get("chat_template"), list):
        named = {item.text("name"): item.text("template") for item in config.sections("chat_template")}
        return named.get("default")
    return config.text("chat_template", "") or None


def named_templates(files: Files) -> list[str]:
    """The names of those beside the default one, such as `tool_use`."""
    config, folder = Config.read_if_there(files, CONFIG_FILE), "additional_chat_templates"
    listed = config.sections("chat_template") if isinstance(config.data.get("chat_template"), list) else []
    saved = files.sub(folder).names() if folder in files.folders() else []
    return sorted({*(item.text("name") for item in listed), *(Path(name).stem for name in saved)} - {"default"})


def processor_template(files: Files) -> str | None:
    """A model that also takes pictures may keep its only chat template where its processor looks for one."""
    return Config.read_if_there(files, PROCESSOR_TEMPLATE).text("chat_template", "") or None


def _content(token: Any) -> str:
    return str(token["content"] if isinstance(token, dict) else token)


def _add_tokens(tokenizer: Tokenizer, files: Files, config: Config, specials: list[str]) -> None:
    """Gathers added tokens from every file that can hold them."""
    added = {token["content"]: token for token in tokenizer.definition["added_tokens"]}

    def add(content: str, token_id: int, **flags: bool) -> None:
        special = flags.get("special", False) or content in specials
        plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": not special}
        added[content] = {"id": token_id, "content": content, **plain, **flags, "special": special}

    listed = config.section("added_tokens_decoder")
    for token_id in listed.data:
        token = listed.section(token_id)
        flags = {key: token.flag(key) for key in ("single_word", "lstrip", "rstrip", "normalized", "special")}
        add(token.text("content"), Config({"id": token_id}, listed.label).integer("id", least=0), **flags)
    old = Config.read_if_there(files, ADDED_TOKENS)
    for content in old.data.keys() - added.keys():
        add(content, old.integer(content, least=0))
    ids = tokenizer.ids() | {content: token["id"] for content, token in added.items()}
    for content in specials:
        if content not in added:
            add(content, ids.setdefault(content, max(ids.values()) + 1))
        added[content] = added[content] | {"special": True}
    tokenizer.definition["added_tokens"] = sorted(added.values(), key=lambda token: token["id"])
