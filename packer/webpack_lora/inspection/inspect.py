"""Summarises whatever a path holds."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..adapters.locate import BLOCK_FILE, PEFT_CONFIG, TRAINING_CONFIG, has_weights
from ..adapters.source import AdapterSource
from ..families.opening import is_base, open_adapter, open_base, other_configs
from ..families.refusal import other_base
from ..families.registry import family_of
from ..formats import lora_i8
from ..formats.folder import PackedFolder, packed_format
from ..formats.lowrank import Doubles, Factors
from ..formats.manifest import MANIFEST
from ..formats.remote import is_url
from ..formats.rounding import Loss, RankLimit, pack_layer
from ..formats.site import SITE_FILE, Site
from ..sources.source import Location, Source, open_source
from ..support.config import Config
from ..support.errors import InputError, explained_os_errors
from ..support.files import Files
from ..support.progress import Progress, ignore_progress
from ..support.units import show_bytes
from .descriptions import describe, describe_manifest
from .summary import Summary, likely_base, sizes, tally


def inspect(
    path: Location, *, alpha: float | None = None, skip: Sequence[str] = (), progress: Progress = ignore_progress
) -> Summary:
    with explained_os_errors():
        source = open_source(path)
        files, file = source.files, source.file
        if file in (None, SITE_FILE) and SITE_FILE in files.names():
            if alpha is not None or skip:
                raise InputError(f"{source.label} is a site, so --alpha and --skip do not apply.")
            return _site(source, progress)
        if file in (None, MANIFEST) and packed_format(files) == lora_i8.FORMAT and not _lacks_shards(files):
            return _adapter(open_adapter(source, alpha, skip), progress)
        beside_weights = file in (PEFT_CONFIG, TRAINING_CONFIG, BLOCK_FILE) and has_weights(files)
        if file is None and not has_weights(files):
            file = next(
                (name for name in (MANIFEST, TRAINING_CONFIG, BLOCK_FILE, *other_configs()) if name in files.names()),
                None,
            )
        described = file is not None and file.lower().endswith(".json") and not beside_weights
        if described and (summary := describe(Config.read(files, file or ""))):
            return summary
        if is_base(source):
            return _base(source)
        if described:
            raise InputError(
                f"{source.label} describes no weights that webpack-lora knows, and has none beside it.\n"
                f"Alone, it reads a lora-i8 manifest, {TRAINING_CONFIG}, {BLOCK_FILE} "
                f"or {' or '.join(other_configs())}."
            )
        return _adapter(open_adapter(source, alpha, skip), progress)


def _lacks_shards(files: Files) -> bool:
    return not set(PackedFolder(files).shards) & set(files.names())


def _site(source: Source, progress: Progress) -> Summary:
    site = Site(source.files.path(SITE_FILE))
    own = [each for each in (site.base, *site.adapters) if not is_url(each.folder)]
    parts = [inspect(site.root / each.folder, progress=progress) for each in own]
    name = site.config.section("base").text("name")
    named = [replace(part, base=name, base_origin="the site's own") for part in parts]
    notes = [
        f"{each.name} starts {f'at strength {each.strength:g}' if each.enabled else 'off'}." for each in site.adapters
    ]
    notes += [f"The base is loaded from {site.base.folder}."] if is_url(site.base.folder) else []
    return Summary(
        source.label, f"{site.pipeline} site", "webpack-lora", name, "the site's own", notes=notes, parts=named
    )


def _base(source: Source) -> Summary:
    base, packed = open_base(source), packed_format(source.files)
    notes = [f"A {base.architecture.task} model, {show_bytes(base.packed_bytes)} when packed."]
    dialect = packed or family_of(base.architecture).library
    return Summary(source.label, "base model", dialect, layers=len(base.linear_layers()), notes=notes)


def _adapter(source: AdapterSource, progress: Progress) -> Summary:
    shapes = source.shapes
    spectra: dict[str, Doubles] = {}
    ranks: dict[str, int] = {}
    rounded: list[Loss] = []
    for done, name in enumerate(shapes, 1):
        update = source.update(name)
        spectra[name] = update.change.spectrum.values
        if isinstance(update.change, Factors):
            ranks[name] = update.change.rank
            rounded.append(pack_layer(update, RankLimit())[1])
        progress("Measuring", done, len(shapes))

    def lost(rank: int) -> float:
        return math.hypot(*(float(np.linalg.norm(values[rank:])) for values in spectra.values()))

    whole = lost(0)
    needed = {name: max(1, int(np.count_nonzero(values))) for name, values in spectra.items()} | ranks
    measured = sizes(shapes, needed, lambda rank: lost(rank) / whole if whole else 0.0) if shapes else []
    notes = [] if whole or not shapes else ["It is untrained: every update is zero."]
    if other := other_base(source):
        notes.append(other.sentence("It"))
    if source.packed:
        notes += [f"Beside its factors it has {source.deltas.describe()}."] if source.deltas else []
        return replace(describe_manifest(source.packed, notes), path=source.label, sizes=measured)

    adapter = source.adapter
    layers = adapter.layers.values()
    if full := sum(not layer.low_rank for layer in layers):
        notes.append(f"{full} layers are not low-rank, so factors can only come near them.")
    if why := adapter.needs_base:
        notes.append(f"Packing it needs the base, and these figures leave that part out: {why}.")
    recorded = source.named_bases
    recorded += [(other.model, "its header")] if other and other.recorded else []
    return Summary(
        source.label,
        "adapter",
        f"{adapter.dialect}{' DoRA' if any(layer.magnitude for layer in layers) else ''}, in {adapter.container}",
        *likely_base(recorded, shapes),
        layers=len(shapes),
        ranks=tally(ranks.values()),
        scales=adapter.scales,
        scale_origin=" and ".join(adapter.scale_origins) or "the update itself",
        blocks=max([1, *(len(layer.pairs) for layer in layers)]),
        sizes=measured,
        rounding_error=Loss.sum(rounded).error if rounded else None,
        notes=notes,
    )
