"""Finds the base model of an adapter that was given none."""

import re
from pathlib import Path

from .adapter_source import AdapterSource
from .errors import InputError
from .progress import log
from .sources import Source, is_hub_name, open_source

_KLEIN = "black-forest-labs/FLUX.2-klein-{}"
# By the transformer's width: the model, and how many double and single blocks it has.
_KLEIN_SIZES = {3072: ("4B", 5, 20), 4096: ("9B", 8, 24)}


def choose_base(adapter: AdapterSource) -> Source:
    recorded = [(adapter.recorded_base, "its config"), (adapter.card.text("base_model"), "its model card")]
    for name, where in recorded:
        if name and (location := _locate(name, adapter)):
            log.info("Base: %s, which %s names in %s.", location, adapter.source.label, where)
            return open_source(location)
    if size := _klein_size(adapter.shapes):
        log.info("Base: %s, by the adapter's shapes. klein's undistilled base has the same ones.", _KLEIN.format(size))
        return open_source(_KLEIN.format(size))
    named = next((f"names its base as {name}, which is not on this machine" for name, _ in recorded if name), None)
    raise InputError(
        f"{adapter.label} {named or 'does not say which model it was trained on'}.\n"
        "Name the model with --base: a folder, or owner/repo on Hugging Face."
    )


def _locate(name: str, adapter: AdapterSource) -> str | None:
    if match := re.fullmatch(_KLEIN.format("base-([49]B)"), name, re.IGNORECASE):
        log.info("%s has the shapes of distilled klein, which paints in four steps, so that is used.", name)
        return _KLEIN.format(match[1].upper())
    places = [Path(name)]
    if adapter.source.repo is None:
        folder = adapter.source.files.path("")
        places += [folder / name, folder.absolute().parent / name]
    return next((str(place) for place in places if place.is_dir()), name if is_hub_name(name) else None)


def _klein_size(shapes: dict[str, tuple[int, int]]) -> str | None:
    blocks = [re.match(r"(single_)?transformer_blocks\.(\d+)\.", name) for name in shapes]
    for width, (size, double, single) in _KLEIN_SIZES.items():
        inside = [(match, shapes[match.string]) for match in blocks if match]
        if inside and all(int(m[2]) < (single if m[1] else double) and min(shape) == width for m, shape in inside):
            return size
    return None
