"""The build's record for `verify`. It names paths, so it is kept outside the site, which is made to be published."""

import hashlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..support.config import Config
from ..support.errors import InputError
from ..support.files import LocalFiles
from ..support.progress import log
from .cache import cache_folder, write_note


@dataclass(frozen=True)
class Origins:
    base: str | None = None
    adapters: dict[str, str] = field(default_factory=dict)
    site: dict[str, Any] = field(default_factory=dict)
    """site.json as it was written. The first release did not note it."""


def _note(site_id: str) -> Path:
    return cache_folder() / "origins" / f"{hashlib.sha256(site_id.encode()).hexdigest()[:32]}.json"


def note_origins(site_id: str, origins: Origins) -> None:
    try:
        write_note(_note(site_id), asdict(origins))
    except OSError as error:
        log.warning("The sources could not be noted (%s), so `verify` will need --base and --adapter.", error)


def noted_origins(site_id: str) -> Origins:
    path = _note(site_id)
    try:
        note = Config.read_if_there(LocalFiles(path.parent), path.name)
        adapters = note.section("adapters").data
        if all(isinstance(address, str) for address in (note.data.get("base") or "", *adapters.values())):
            return Origins(note.data.get("base"), adapters, note.section("site").data)
    except (InputError, OSError):
        pass
    log.warning("The build's note of its sources, %s, is damaged, and is left unread.", path)
    return Origins()
