"""Reads a built site. docs/format.md describes site.json."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ..sources.source import Location
from ..support.config import Config, json_bytes
from ..support.errors import InputError
from ..support.files import Files, LocalFiles
from .folder import PackedFolder
from .manifest import TOKENIZER_DEFINITION, TOKENIZER_SETTINGS, FileRecord, check_format, relative_name
from .remote import is_url, open_remote
from .update import Strength

SITE_FILE = "site.json"
PAGE = "index.html"
RUNTIME = "assets/webpack-lora.js"
FORMAT = "webpack-lora-site"
DEFAULT_SITE = "_site"


@dataclass(frozen=True)
class SiteFolder:
    folder: str
    sha256: str


@dataclass(frozen=True)
class SiteAdapter(SiteFolder):
    name: str
    strength: float
    enabled: bool
    steps: int | None
    blocks: int
    merged: SiteFolder | None


def _place(record: Config, key: str) -> str:
    return record.text(key) if is_url(record.text(key)) else relative_name(record, key)


def _folder(record: Config) -> SiteFolder:
    return SiteFolder(_place(record, "folder"), record.text("sha256"))


def site_id(described: Mapping[str, object]) -> str:
    """A hash of site.json. It leaves out the page's record, because the page holds this id."""
    covered = {key: value for key, value in described.items() if key not in ("format", "version", "id", "page")}
    return hashlib.sha256(json_bytes(covered)).hexdigest()[:16]


class Site:
    def __init__(self, location: Location) -> None:
        path = Path(location)
        self.root = path.parent if path.name == SITE_FILE else path
        if not (self.root / SITE_FILE).is_file():
            raise InputError(f"{self.root} is not a site: it has no {SITE_FILE}.\nMake one with `webpack-lora build`.")
        self.config = config = Config.read(LocalFiles(self.root), SITE_FILE)
        check_format(config, FORMAT)
        self.id, self.pipeline = config.text("id"), config.text("pipeline")
        self.settings = config.section("settings")
        self.base = _folder(config.section("base"))
        self.assets = [FileRecord.parse(item) for item in config.sections("assets")]
        """The runtime and the page's files. The first release recorded none."""
        self.page = FileRecord.parse(config.section("page")) if config.has("page") else None
        self.tokenizer_adapters = config.texts("tokenizer_adapters")
        """If there are any, the site's tokenizer is used only while one of them is on."""
        self._remote = cache(open_remote)
        self.adapters = [
            SiteAdapter(
                relative_name(item, "folder"),
                item.text("sha256"),
                item.text("name"),
                item.number("strength"),
                item.flag("enabled"),
                item.integer("steps") if item.has("steps") else None,
                item.integer("blocks", 1, most=4096),
                _folder(item.section("merged")) if item.has("merged") else None,
            )
            for item in config.sections("adapters")
        ]

    def files(self, folder: str) -> Files:
        return self._remote(folder) if is_url(folder) else LocalFiles(self.root / folder)

    def open(self, record: SiteFolder) -> PackedFolder:
        return PackedFolder(self.files(record.folder))

    @property
    def tokenizer(self) -> Path:
        return self._tokenizer_in(_place(self.config, "tokenizer"))

    @property
    def base_tokenizer(self) -> Path:
        return self._tokenizer_in(self.base.folder)

    def uses_base_tokenizer(self, stack: Mapping[str, Strength]) -> bool:
        """Whether the base's tokenizer and settings take the place of the site's under these adapters."""
        return bool(self.tokenizer_adapters) and not any(np.any(stack.get(name, 0)) for name in self.tokenizer_adapters)

    def stop_tokens(self, stack: Mapping[str, Strength]) -> list[int]:
        settings = self.settings.section("base") if self.uses_base_tokenizer(stack) else self.settings
        return settings.integers("stop_tokens", least=0)

    def _tokenizer_in(self, folder: str) -> Path:
        files = self.files(folder)
        files.path(TOKENIZER_SETTINGS)
        return files.path(TOKENIZER_DEFINITION).parent

    def adapter(self, name: str) -> SiteAdapter:
        for adapter in self.adapters:
            if adapter.name == name:
                return adapter
        names = ", ".join(adapter.name for adapter in self.adapters)
        raise InputError(f"{self.root} has no adapter named {name!r}. It has: {names}.")

    def default_stack(self) -> dict[str, Strength]:
        return {adapter.name: adapter.strength for adapter in self.adapters if adapter.enabled}
