"""`pack`: one weights folder, and no site."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..adapters.adapter import BaseWeights
from ..adapters.source import AdapterSource, PackedAdapter, check_name
from ..bases.base import Base, is_base, open_base
from ..bases.cache import bytes_needed, write_base
from ..bases.foreign import ForeignWeights
from ..bases.tokenizer import TOKENIZER_FILES
from ..families.decoder.family import GENERATION_CONFIG
from ..formats.manifest import MANIFEST
from ..formats.output import staged_output
from ..formats.rounding import Budget
from ..formats.writer import FolderWriter, shard_bytes_of
from ..sources.source import Location, Source, open_source
from ..support.errors import CannotRun, InputError, explained_os_errors
from ..support.files import folder_bytes
from ..support.progress import Progress, ignore_progress, log


@dataclass(frozen=True)
class PackResult:
    out: Path
    bytes: int
    adapter: PackedAdapter | None
    """None where a base model was packed."""


def pack(
    source: Location,
    *,
    out: Location,
    rank: int | None = None,
    max_error: float | None = None,
    skip: Sequence[str] = (),
    name: str | None = None,
    base: Location | None = None,
    alpha: float | None = None,
    quant: str | None = None,
    shard_size: int | str | None = None,
    text_layers: Sequence[int] | None = None,
    progress: Progress = ignore_progress,
) -> PackResult:
    """Packs an adapter for any architecture, or a base model. With `base`, the adapter is checked against it."""
    with explained_os_errors():
        shard_bytes = shard_bytes_of(shard_size)
        opened = open_source(source)
        packed = None
        if is_base(opened):
            if skip or (rank, max_error, name, base, alpha) != (None,) * 5:
                raise InputError(f"{opened.label} is a base model, so the flags for an adapter do not apply.")
            model = open_base(opened, text_layers, quant)
            with staged_output(Path(out), expected=[MANIFEST], needs_bytes=bytes_needed(model, Path(out))) as staging:
                write_base(model, staging, shard_bytes, progress)
                size = folder_bytes(staging)
        else:
            if quant not in (None, "int8"):
                raise InputError(f"{opened.label} is an adapter, which is always int8.\n--quant is for a base model.")
            budget = Budget(rank, max_error)
            adapter = AdapterSource(opened, alpha, skip)
            name = check_name(adapter.default_name if name is None else name)
            if base is not None:
                give_base(adapter, open_source(base), text_layers)
            with staged_output(Path(out), expected=[MANIFEST], needs_bytes=0) as staging:
                writer = FolderWriter(staging, shard_bytes)
                # As they were saved, because how to read them can depend on the base.
                writer.add_assets(adapter.saved_beside([*TOKENIZER_FILES, GENERATION_CONFIG]))
                packed = adapter.write(writer, name, budget, progress)
                size = folder_bytes(staging)
        return PackResult(Path(out), size, packed)


def give_base(adapter: AdapterSource, source: Source, text_layers: Sequence[int] | None = None) -> BaseWeights:
    """Lets an adapter take what it needs from a base of any architecture, and checks that they fit where we can."""
    try:
        base = open_base(source, text_layers)
    except CannotRun:
        config = None if adapter.packed else adapter.adapter.config
        transposed = config.flag("fan_in_fan_out") if config else any(".c_attn" in name for name in adapter.shapes)
        foreign = ForeignWeights(source.files, transposed=transposed)
        log.info("webpack-lora cannot run %s, so the adapter's shapes are not checked against it.", source.label)
        adapter.use_base(foreign)
        return foreign
    fit(adapter, base)
    return base


def fit(adapter: AdapterSource, base: Base) -> None:
    # Once before any download, and again for the layers that replacing the base's tensors has added.
    base.check_fit(adapter.label, adapter.shapes)
    adapter.use_base(base)
    base.check_fit(adapter.label, adapter.shapes)
