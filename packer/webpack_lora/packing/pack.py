"""`pack`: one weights folder, and no site."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from ..adapters.source import PackedAdapter
from ..bases.cache import bytes_needed, write_base
from ..bases.generation import GENERATION_CONFIG
from ..bases.options import BaseOptions
from ..bases.tokenizer import TOKENIZER_FILES
from ..calibration.base import as_calibrated
from ..families.opening import is_base, open_adapter, open_base
from ..formats.ledger import TRAINED_LEDGER, read_ledger
from ..formats.manifest import MANIFEST
from ..formats.output import staged_output
from ..formats.rounding import RankLimit
from ..formats.writer import FolderWriter, shard_bytes_of
from ..sources.source import Location, open_source
from ..support.errors import InputError, explained_os_errors
from ..support.files import folder_bytes
from ..support.options import declared, takes_options
from ..support.progress import Progress, ignore_progress
from .fit import fit_to_any_base
from .options import PackOptions


@dataclass(frozen=True)
class PackResult:
    out: Path
    bytes: int
    adapter: PackedAdapter | None
    """None where a base model was packed."""


@takes_options(PackOptions)
def pack(
    source: Location, *, out: Location, progress: Progress = ignore_progress, **options: Unpack[PackOptions]
) -> PackResult:
    """Packs an adapter for any architecture, or a base model. With `base`, the adapter is checked against it."""
    with explained_os_errors():
        shard_bytes = shard_bytes_of(options.get("shard_size"))
        if Path(out).is_dir() and any(Path(out, name).exists() for name in read_ledger(Path(out), TRAINED_LEDGER)):
            raise InputError(f"{out} holds a trained adapter, which this would hide.\nChoose another --out.")
        opened = open_source(source)
        packed = None
        if is_base(opened):
            if options.get("skip") or options.keys() - {"skip", "shard_size", *declared(BaseOptions)}:
                raise InputError(f"{opened.label} is a base model, so the flags for an adapter do not apply.")
            model = open_base(opened, options)
            model = as_calibrated(model, options, model.defaults, progress)
            if model.left_out:
                raise InputError(
                    f"{opened.label} was written without its {model.left_out[0]}, so not every site could share it.\n"
                    "Pack the original model."
                )
            needed = bytes_needed(model, Path(out))
            with staged_output(
                Path(out), expected=[MANIFEST], needs_bytes=needed, sources=opened.local_paths
            ) as staging:
                write_base(model, staging, shard_bytes, progress)
                size = folder_bytes(staging)
        else:
            if options.get("quant") not in (None, "int8") or options.get("calibrate"):
                raise InputError(
                    f"{opened.label} is an adapter, which is always int8.\n"
                    "--quant and --calibrate are for a base model."
                )
            limit = RankLimit(options.get("rank"), options.get("max_error"))
            adapter = open_adapter(opened, options.get("alpha"), options.get("skip", ()))
            name = adapter.name(options.get("name"))
            sources = adapter.local_paths
            if (location := options.get("base")) is not None:
                fit_to_any_base(adapter, base := open_source(location), options)
                sources += base.local_paths
            with staged_output(Path(out), expected=[MANIFEST], needs_bytes=0, sources=sources) as staging:
                writer = FolderWriter(staging, shard_bytes)
                # As they were saved, because how to read them can depend on the base.
                writer.add_assets(adapter.saved_beside(TOKENIZER_FILES) | adapter.saved_beside([GENERATION_CONFIG]))
                packed = adapter.write(writer, name, limit, progress)
                size = folder_bytes(staging)
        return PackResult(Path(out), size, packed)
