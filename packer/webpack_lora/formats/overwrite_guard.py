"""Keeps an output from replacing, removing or shadowing a source."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from ..support.errors import InputError, a_few

# No reader of a source looks at these, so a site may share a source's folder.
_ONLY_IN_A_SITE = re.compile(r"(assets|web_weights[^/]*|next-\w+)/.*|site\.json|[\w-]+\.(html|js)|\.nojekyll|_headers")


def refuse_overwriting_sources(out: Path, touched: Collection[str], sources: Iterable[Path]) -> None:
    """`touched` names the files in `out` that would be written or removed. A source is a folder or a file."""
    within = out.resolve()
    paths = {name: (out / name).resolve() for name in touched}
    for source in sources:
        place = source.resolve()
        shared = within.is_dir() and place.exists() and within.samefile(place)
        if shared:
            harmed = [name for name in touched if not _ONLY_IN_A_SITE.fullmatch(name)]
        else:
            harmed = [] if place in within.parents else [name for name in touched if paths[name].is_relative_to(place)]
        if harmed:
            raise InputError(
                f"Writing to {out} would change {source}, which is being read: {a_few(sorted(harmed))}.\n"
                "Choose another folder for the output."
            )
