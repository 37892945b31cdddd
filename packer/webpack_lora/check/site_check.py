"""Checks a site's settings, scripts and tokenizer against the build's record and the sources."""

import json
from collections.abc import Iterator
from typing import Any

from ..bases.tokenizer import Tokenizer
from ..bases.tokenizer_difference import tokenizer_difference
from ..formats.folder import damage
from ..formats.site import SITE_FILE, Site, site_id
from ..packing.added_tokens import tokenizer_owners
from ..sources.origins import Origins
from ..support.files import LocalFiles
from ..tasks.task import SiteParts, Task
from .originals import Originals
from .report import Check


def check_site_file(site: Site, noted: Origins) -> Check:
    found = json.loads((site.root / SITE_FILE).read_bytes())
    # Two builds that differ only in their page's template share an id, and so a note.
    for key, ours, theirs in _differences(found | {"page": None}, (noted.site or found) | {"page": None}):
        return Check(
            "site", SITE_FILE, "failed", f"{key} is {_shown(ours)}, and the build wrote {_shown(theirs)}.", key
        )
    if site_id(found) != site.id:
        return Check("site", SITE_FILE, "failed", "It was changed after the build: its id is not its hash.", SITE_FILE)
    return Check("site", SITE_FILE, "passed", "It is as the build wrote it.")


def check_assets(site: Site) -> Check:
    if not site.assets:
        return Check("site", "assets", "unchecked", "The release that built this site recorded no hashes for them.")
    records = [*site.assets, *filter(None, [site.page])]
    if damaged := damage(LocalFiles(site.root), records):
        return Check("site", "assets", "failed", " ".join(damaged.values()), next(iter(damaged)))
    return Check("site", "assets", "passed", f"All {len(records)} have their hashes.")


def check_tokenizer(site: Site, task: Task, originals: Originals) -> Check:
    """The tokenizer, and the settings that follow from the sources."""
    if not (originals.base and originals.complete):
        return Check("site", "tokenizer", "unchecked", originals.why_incomplete)
    wanted, _ = originals.tokenizer
    padded = originals.base.architecture.pads_prompts
    if part := tokenizer_difference(Tokenizer.in_folder(site.tokenizer.parent), wanted, pads_prompts=padded):
        return Check("site", "tokenizer", "failed", f"The site and its sources differ in their {part}.", part)

    owners = tokenizer_owners(originals.base, wanted, list(originals.adapters.values()))
    if site.tokenizer_adapters and site.tokenizer_adapters != [
        name for name, each in originals.adapters.items() if each in owners
    ]:
        message = "The sources give its added tokens to other adapters."
        return Check("site", "tokenizer", "failed", message, "tokenizer_adapters")

    derived = task.settings_from_sources(SiteParts(originals.base, wanted, list(originals.adapters.values()), {}, []))
    compared = {key: value for key, value in derived.items() if key in site.settings.data}
    for key, ours, theirs in _differences({key: site.settings.data.get(key) for key in compared}, compared, "settings"):
        message = f"{key} is {_shown(ours)}, and the sources give {_shown(theirs)}."
        return Check("site", "tokenizer", "failed", message, key)
    # The first release kept fewer settings, in its sites and in the bases that it packed.
    for key in (key for key, value in derived.items() if value and key not in compared):
        message = f"It is the sources' own, but the site lacks their {key} settings. Build it from the original base."
        return Check("site", "tokenizer", "unchecked", message)
    return Check("site", "tokenizer", "passed", "It is the sources' own.")


def _differences(ours: Any, theirs: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each value that differs, with its path, such as adapters.0.strength."""
    if isinstance(ours, list) and isinstance(theirs, list) and any(isinstance(item, dict) for item in theirs):
        ours, theirs = dict(enumerate(ours)), dict(enumerate(theirs))
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in {**theirs, **ours}:
            yield from _differences(ours.get(key), theirs.get(key), f"{path}.{key}".lstrip("."))
    elif ours != theirs:
        yield path, ours, theirs


def _shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:77]}..."
