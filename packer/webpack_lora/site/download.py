"""What a visitor downloads."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..formats.folder import PackedFolder
from ..formats.manifest import MANIFEST, TOKENIZER_DEFINITION, TOKENIZER_SETTINGS
from ..formats.site import PAGE, SITE_FILE, Site
from ..support.files import Files

_SCRIPT_OR_STYLE = re.compile(r"assets/(?!webpack-lora-element)[^/]+\.(js|css)")


@dataclass(frozen=True)
class Download:
    """In bytes, with no compression by the host."""

    first: int
    """Before the first result: the page, the runtime, the tokenizer, the base and the adapters that start on."""
    on_demand: dict[str, int]
    """The base's other parts: "embedding", of which a prompt takes a few pieces, and "encoder"."""


def visitor_download(root: Path, base_files: Files) -> Download:
    site, base = Site(root), PackedFolder(base_files)
    tokenizer, starting = site.config.text("tokenizer"), site.default_stack()
    names = [SITE_FILE, *([PAGE] if site.page else [])]
    names += [asset.name for asset in site.assets if _SCRIPT_OR_STYLE.fullmatch(asset.name)]
    total = sum((root / name).stat().st_size for name in names)
    total += _bytes_read(base, weights=True, tokenizer=tokenizer == site.base.folder or bool(site.tokenizer_adapters))
    for each in site.adapters:
        total += _bytes_read(site.open(each), weights=bool(starting.get(each.name)), tokenizer=tokenizer == each.folder)
    on_demand = base.on_demand_bytes()
    return Download(total - sum(on_demand.values()), on_demand)


def _bytes_read(folder: PackedFolder, *, weights: bool, tokenizer: bool) -> int:
    files = [each for each in folder.assets if tokenizer and each.name in (TOKENIZER_DEFINITION, TOKENIZER_SETTINGS)]
    files += folder.hashed_shards if weights else []
    return folder.files.path(MANIFEST).stat().st_size + sum(file.bytes for file in files) if files else 0
