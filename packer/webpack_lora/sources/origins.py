"""Notes where a site's sources lie, for `verify`. The note is kept outside the site, which is made to be published."""

import hashlib
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..support.config import Config
from ..support.files import LocalFiles
from ..support.progress import log
from .cache import cache_folder, write_note


@dataclass(frozen=True)
class Origins:
    base: str | None = None
    adapters: dict[str, str] = field(default_factory=dict)


def _note(site_id: str) -> Path:
    return cache_folder() / "origins" / f"{hashlib.sha256(site_id.encode()).hexdigest()[:32]}.json"


def note_origins(site_id: str, origins: Origins) -> None:
    try:
        write_note(_note(site_id), asdict(origins))
    except OSError as error:
        log.warning("The sources could not be noted (%s), so `verify` will need --base and --adapter.", error)


def noted_origins(site_id: str) -> Origins:
    path = _note(site_id)
    note = Config.read_if_there(LocalFiles(path.parent), path.name).data
    return Origins(note.get("base"), note.get("adapters", {}))
