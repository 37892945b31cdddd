"""A tokenizer as transformers 5 would load it, written out as two files that leave nothing implicit."""

from dataclasses import dataclass
from typing import Any

from ..formats.manifest import TOKENIZER_DEFINITION, TOKENIZER_SETTINGS
from ..support.config import Config, json_bytes
from ..support.errors import InputError
from ..support.files import Files
from .sentencepiece_model import MODEL_FILE
from .tokenizer_classes import class_pipeline, read_vocabulary, sequence_template

VOCABULARY_FILES = ("tokenizer.json", "vocab.json", MODEL_FILE)
TEMPLATE_FILE = "chat_template.jinja"
TOKENIZER_FILES = (
    *VOCABULARY_FILES,
    TEMPLATE_FILE,
    "tokenizer_config.json",
    "merges.txt",
    "added_tokens.json",
    "special_tokens_map.json",
)
_SPECIAL_TOKENS = ("bos_token", "eos_token", "unk_token", "pad_token", "sep_token", "cls_token", "mask_token")
_CLASS_TOKENS = {
    "GPT2Tokenizer": dict.fromkeys(("bos_token", "eos_token", "unk_token"), "<|endoftext|>"),
    "Qwen2Tokenizer": dict.fromkeys(("eos_token", "unk_token", "pad_token"), "<|endoftext|>"),
    "LlamaTokenizer": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
}


@dataclass(frozen=True)
class Tokenizer:
    definition: dict[str, Any]
    settings: dict[str, Any]

    @classmethod
    def from_assets(cls, assets: dict[str, bytes]) -> "Tokenizer":
        return cls(*(Config.parse(assets[name], name).data for name in (TOKENIZER_DEFINITION, TOKENIZER_SETTINGS)))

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
        return Tokenizer(self.definition, self.settings | ({"chat_template": template} if template else {}))


def has_tokenizer(files: Files) -> bool:
    return any(name in files.names() for name in VOCABULARY_FILES)


def adapter_tokenizer(files: Files | None, usual: Tokenizer, family_class: str) -> Tokenizer:
    """The usual one, but for any vocabulary or chat template that was saved with an adapter."""
    if files is None:
        return usual
    own = read_tokenizer(files, family_class) if has_tokenizer(files) else usual
    return own.with_template(read_template(files) or usual.settings.get("chat_template"))


def read_tokenizer(files: Files, family_class: str) -> Tokenizer:
    """`family_class` is the class that transformers takes for this model where the tokenizer's config names none."""
    if not has_tokenizer(files):
        raise InputError(f"{files.label()} has no tokenizer: none of {', '.join(VOCABULARY_FILES)}.")
    config = tokenizer_settings(files, "tokenizer_config.json")
    only_pieces = set(VOCABULARY_FILES) & set(files.names()) == {MODEL_FILE}
    usual_class = family_class or ("LlamaTokenizer" if only_pieces else "")
    class_name = config.text("tokenizer_class", usual_class).removesuffix("Fast")
    config.only("split_special_tokens", False)

    saved = Config.read(files, "tokenizer.json") if "tokenizer.json" in files.names() else None
    definition: dict[str, Any] = dict.fromkeys(("normalizer", "pre_tokenizer", "post_processor", "decoder"))
    definition |= saved.data if saved else {"version": "1.0", **read_vocabulary(files, class_name)}
    definition |= {"truncation": None, "padding": None, "added_tokens": definition.get("added_tokens") or []}
    if saved and not saved.section("model").has("vocab"):
        raise InputError(f"{saved.label} has no vocabulary.")
    definition |= class_pipeline(class_name, definition, config)

    named = _CLASS_TOKENS.get(class_name, {}) | config.data
    if not config.has("added_tokens_decoder"):
        named |= tokenizer_settings(files, "special_tokens_map.json").data
    specials = {key: _content(named[key]) for key in _SPECIAL_TOKENS if named.get(key) is not None}
    tokenizer = Tokenizer(definition, {"tokenizer_class": "PreTrainedTokenizerFast", **specials})
    extra = named.get("additional_special_tokens") or named.get("extra_special_tokens") or []
    _add_tokens(
        tokenizer, files, config, [*specials.values(), *map(_content, extra if isinstance(extra, list) else [])]
    )
    if not saved and config.flag("add_bos_token") and "bos_token" in specials:
        definition["post_processor"] = sequence_template(specials["bos_token"], tokenizer.ids()[specials["bos_token"]])
    for side in ("padding_side", "truncation_side"):
        tokenizer.settings[side] = config.text(side, "right")
    return tokenizer.with_template(read_template(files))


def tokenizer_settings(files: Files, name: str) -> Config:
    """LLaMA's first conversions misspell their class, and leave their special tokens empty. Yi's class is a copy."""
    config = Config.read_if_there(files, name)
    data = {key: value for key, value in config.data.items() if not (key in _SPECIAL_TOKENS and value == "")}
    if data.get("tokenizer_class") in ("LLaMATokenizer", "YiTokenizer"):
        data["tokenizer_class"] = "LlamaTokenizer"
    return Config(data, config.label)


def read_template(files: Files) -> str | None:
    if TEMPLATE_FILE in files.names():
        return files.path(TEMPLATE_FILE).read_text("utf-8-sig")
    config = Config.read_if_there(files, "tokenizer_config.json")
    if isinstance(config.data.get("chat_template"), list):
        named = {item.text("name"): item.text("template") for item in config.sections("chat_template")}
        return named.get("default")
    return config.text("chat_template", "") or None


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
    old = Config.read_if_there(files, "added_tokens.json")
    for content in old.data.keys() - added.keys():
        add(content, old.integer(content, least=0))
    ids = tokenizer.ids() | {content: token["id"] for content, token in added.items()}
    for content in specials:
        if content not in added:
            add(content, ids.setdefault(content, max(ids.values()) + 1))
    tokenizer.definition["added_tokens"] = sorted(added.values(), key=lambda token: token["id"])
