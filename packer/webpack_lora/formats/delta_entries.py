"""An adapter's weight deltas in the lora-i8 format, whose version 2 added them."""

import numpy as np

from ..support.config import Config
from ..support.errors import InputError
from .folder import PackedFolder
from .schemes.registry import SCHEMES
from .tensor import Tensor
from .weight_deltas import TokenRows, WeightDeltas
from .writer import FolderWriter

VERSION = 2
ROWS_KEY = "token_rows"
FLOAT_DELTA_SUFFIX = ".diff"


def write_deltas(writer: FolderWriter, deltas: WeightDeltas) -> dict[str, object]:
    """Returns the manifest's record of each layer's rows."""
    records: dict[str, object] = {}
    stored: dict[TokenRows, str] = {}
    for layer, rows in sorted(deltas.rows.items()):
        if rows in stored:
            records[layer] = {"same_as": stored[rows]}
            continue
        stored[rows] = layer
        cut = {} if rows.cut_error is None else {"cut_error": float(f"{rows.cut_error:.6g}")}
        records[layer] = {"base_shape": rows.base_shape, "size": rows.size, **cut}
        if len(rows.ids):
            writer.add_array(f"{layer}.rows.ids", "u32", rows.ids)
        for part, tensor in (("rows", rows.changes), ("added", rows.added)):
            if tensor.size:
                SCHEMES["int8"].write(writer, f"{layer}.{part}", tensor)
    for name, delta in sorted(deltas.floats.items()):
        writer.add(name + FLOAT_DELTA_SUFFIX, "f32", delta.shape, delta.slabs())
    return records


def delta_entries(folder: PackedFolder) -> set[str]:
    """The names of the entries that hold weight deltas."""
    parts = ("rows.ids", "rows.q", "rows.s", "added.q", "added.s")
    rows = {f"{layer}.{part}" for layer in folder.manifest.section(ROWS_KEY).data for part in parts}
    return {name for name in folder.entries if name in rows or name.endswith(FLOAT_DELTA_SUFFIX)}


def delta_bytes(folder: PackedFolder) -> int:
    return sum(folder.entry(name).bytes for name in delta_entries(folder))


def read_deltas(folder: PackedFolder) -> WeightDeltas:
    if not (folder.manifest.has(ROWS_KEY) or delta_entries(folder)):
        return WeightDeltas()
    tensors, records = folder.tensors(), folder.manifest.section(ROWS_KEY)
    owners = {layer: records.section(layer).text("same_as", layer) for layer in records.data}
    stored = {owner: _read_rows(folder, tensors, owner, records.section(owner)) for owner in set(owners.values())}
    floats = {
        name.removesuffix(FLOAT_DELTA_SUFFIX): tensor
        for name, tensor in tensors.items()
        if name.endswith(FLOAT_DELTA_SUFFIX)
    }
    return WeightDeltas({layer: stored[owner] for layer, owner in owners.items()}, floats)


def _read_rows(folder: PackedFolder, tensors: dict[str, Tensor], layer: str, record: Config) -> TokenRows:
    if len(shape := record.integers("base_shape")) != 2:
        record.wrong("base_shape", "a matrix's")
    (count, width), size = shape, record.integer("size")
    name = f"{layer}.rows.ids"
    ids = folder.array(name).astype(np.intp) if name in folder.entries else np.zeros(0, np.intp)
    none = Tensor.of(np.zeros((0, width), np.float32), layer, folder.files.label())
    changes, added = (tensors.get(f"{layer}.{part}", none) for part in ("rows", "added"))
    ordered = ids.ndim == 1 and (np.diff(ids, prepend=-1, append=count) > 0).all()
    if not ordered or (changes.shape, added.shape) != ((len(ids), width), (max(0, size - count), width)):
        raise InputError(f"{folder.manifest.label} is damaged: the rows of {layer} do not fit together.")
    return TokenRows((count, width), size, ids, changes, added, record.number("cut_error", 0) or None)
