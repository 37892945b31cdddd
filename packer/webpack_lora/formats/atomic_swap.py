"""Keeps a site whole while its files are replaced, which no system does for several files in one step.

The new site is first linked into a folder of its own. The page and site.json are then pointed there, each in one step,
and are the last to be put right. Whenever the process is killed, each of them leads to one whole version.
"""

import json
import secrets
from collections.abc import Mapping
from pathlib import Path

from ..support.config import json_bytes
from .manifest import file_sha256
from .moves import Move
from .remote import is_url
from .site import PAGE, SITE_FILE

_REDIRECT = """<!doctype html>
<html lang="en"><title>Redirecting</title><script>location.replace("{}/" + location.hash)</script></html>
"""


def swap_moves(staging: Path, hashes: Mapping[str, str], scratch: Path) -> list[Move]:
    """The moves that redirect the page. A disk without hard links gets none, since it would copy the whole site."""
    folder = f"next-{secrets.token_hex(4)}"
    # A host's own files, which begin with a dot or an underscore, mean nothing in a subfolder.
    moves = [
        Move(scratch / str(number), f"{folder}/{name}", sha256)
        for number, (name, sha256) in enumerate(hashes.items())
        if name[0].isalnum()
    ]
    scratch.mkdir()
    try:
        for move in moves:
            move.staged.hardlink_to(staging / move.name.partition("/")[2])
    except OSError:
        return []

    def moved(record: dict[str, object]) -> dict[str, object]:
        places = (key for key in ("folder", "tokenizer", "converter") if record.get(key))
        return record | {key: f"{folder}/{record[key]}" for key in places if not is_url(str(record[key]))}

    site = json.loads((staging / SITE_FILE).read_bytes(), object_hook=moved)
    # A page runs only its own version of site.json, so it leaves first and comes back last.
    for name, contents in {PAGE: _REDIRECT.format(folder).encode(), SITE_FILE: json_bytes(site)}.items():
        if name in hashes:
            (scratch / name).write_bytes(contents)
            moves.append(Move(scratch / name, name, file_sha256(scratch / name)))
    return moves
