"""manifest.json, for both packed formats. docs/format.md describes it."""

import builtins
import hashlib
import math
import re
from dataclasses import dataclass
from pathlib import Path

from ..support.config import Config
from ..support.errors import InputError

MANIFEST = "manifest.json"
NEWEST_VERSIONS = {"webpack-lora-site": 1, "web-weights": 3, "lora-i8": 2}
CHECKED_NAMES_VERSION = 2
"""From this version of web-weights on, a runtime refuses a task, family or scheme that it does not know."""
LEAN_VERSION = 3
"""Of web-weights with bf16 entries, which an earlier runtime would read as f16, or with a part left out."""
TOKENIZER_DEFINITION = "tokenizer/tokenizer.json"
TOKENIZER_SETTINGS = "tokenizer/tokenizer_config.json"
UNNAMED_SCHEMES = {"i8": "int8", "u4": "int4"}
"""The first manifests named no schemes. These were the only two, by the kind of a ".q" entry."""
ALIGNMENT = 256
KINDS = {"i8": "i1", "u4": "u1", "u2": "u1", "f16": "<f2", "bf16": "<u2", "f32": "<f4", "u32": "<u4"}
_VALUES_IN_A_BYTE = {"u4": 2, "u2": 4}
_KIND_BYTES = {"i8": 1, "u4": 1, "u2": 1, "f16": 2, "bf16": 2, "f32": 4, "u32": 4}
_RELATIVE_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)


@dataclass(frozen=True)
class Entry:
    name: str
    kind: str
    shape: tuple[int, ...]
    shard: int
    off: int
    bytes: int
    scheme: str | None = None
    """On the ".q" entry of a base's matrix."""

    @classmethod
    def parse(cls, config: Config) -> "Entry":
        kind, shape = config.text("kind"), tuple(config.integers("shape"))
        if kind not in KINDS:
            config.unsupported("kind")
        if kind in _VALUES_IN_A_BYTE and len(shape) != 2:
            config.wrong("shape", "a matrix's")
        size = entry_bytes(kind, shape)
        if config.integer("bytes", most=2**40) != size:
            config.wrong("bytes", f"{size}, to match its shape")
        off = config.integer("off", least=0, most=2**40)
        if off % ALIGNMENT:
            config.wrong("off", f"a multiple of {ALIGNMENT}")
        name = config.text("name")
        scheme = config.text("scheme", UNNAMED_SCHEMES.get(kind, kind)) if name.endswith(".q") else None
        return cls(name, kind, shape, config.integer("shard", least=0), off, size, scheme)

    def to_json(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class FileRecord:
    name: str
    bytes: int
    sha256: str

    @classmethod
    def parse(cls, config: Config) -> "FileRecord":
        return cls(relative_name(config, "name"), config.integer("bytes", least=0, most=2**40), config.text("sha256"))

    @classmethod
    def of(cls, name: str, contents: builtins.bytes) -> "FileRecord":
        return cls(name, len(contents), hashlib.sha256(contents).hexdigest())


def stored_shape(kind: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[0], -(-shape[1] // _VALUES_IN_A_BYTE[kind])) if kind in _VALUES_IN_A_BYTE else shape


def entry_bytes(kind: str, shape: tuple[int, ...]) -> int:
    return math.prod(stored_shape(kind, shape)) * _KIND_BYTES[kind]


def relative_name(config: Config, key: str) -> str:
    """A path that cannot lead out of its folder."""
    name = config.text(key)
    return name if _RELATIVE_NAME.fullmatch(name) else config.wrong(key, "a plain relative path")


def check_format(config: Config, *formats: str) -> str:
    found = config.text("format")
    if found not in formats:
        config.wrong("format", " or ".join(formats))
    version = config.integer("version", 1)
    if version > (newest := NEWEST_VERSIONS[found]):
        raise InputError(
            f"{config.label} is {found} version {version}, and this release reads up to version {newest}.\n"
            "Upgrade webpack-lora."
        )
    return found


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
