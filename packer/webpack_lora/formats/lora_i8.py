"""The lora-i8 format: an adapter's layers as int8 factors."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from ..support.config import Config
from ..support.errors import InputError
from . import delta_entries
from .folder import PackedFolder
from .manifest import ALIGNMENT, Entry
from .rounding import PackedLayer
from .weight_deltas import WeightDeltas
from .writer import FolderWriter

FORMAT = "lora-i8"
BASE_FOLDER = "web_weights"
_FACTORS = ("lora_A.q", "lora_A.s", "lora_B.q", "lora_B.s")
_EXTRAS = ("gain", "bias")
_ENTRY = re.compile(r"(.+)\.(?:lora_[AB]\.[qs]|gain|bias)")


def adapter_folder(name: str) -> str:
    return f"{BASE_FOLDER}_{name}"


def layer_bytes(shape: tuple[int, int], rank: int) -> int:
    """What a layer's factors take in a shard."""
    outputs, inputs = shape
    return sum(size + -size % ALIGNMENT for size in (rank * inputs, 4 * rank, outputs * rank, 4 * outputs))


def write_adapter(
    writer: FolderWriter,
    name: str,
    layers: Iterable[tuple[str, PackedLayer]],
    deltas: WeightDeltas,
    about: Mapping[str, object],
) -> tuple[int, int]:
    """Writes the layers in the order given. Returns the largest rank, and the number of rank blocks."""
    rank, cut_errors, blocks = 0, {}, {}
    for layer_name, layer in layers:
        arrays = (layer.down, layer.down_scales, layer.up, layer.up_scales, layer.gain, layer.bias)
        for part, values in zip(_FACTORS + _EXTRAS, arrays, strict=True):
            if values is not None:
                writer.add_array(f"{layer_name}.{part}", "i8" if part.endswith(".q") else "f32", values)
        rank = max(rank, len(layer.down))
        if layer.cut_error is not None:
            cut_errors[layer_name] = float(f"{layer.cut_error:.6g}")
        slices = layer.update.block_slices() if layer.blocks else [slice(0, len(layer.down))]
        blocks[layer_name] = [{"start": each.start, "end": each.stop} for each in slices]
    # A cut mixes a layer's blocks, and weighting those of the other layers alone would mislead.
    count = 1 if cut_errors else max(map(len, blocks.values()), default=1)
    head = {"format": FORMAT, "rank": rank, "base": BASE_FOLDER, "merged": adapter_folder(name)}
    tail = {"cut_errors": cut_errors or None, "blocks": blocks if count > 1 else None, **about}
    tail[delta_entries.ROWS_KEY] = delta_entries.write_deltas(writer, deltas) or None
    writer.finish(head, tail, delta_entries.VERSION if deltas else 1)
    return rank, count


def layer_shapes(folder: PackedFolder) -> dict[str, tuple[int, int]]:
    """Each layer's [out, in], once its entries are known to be whole and to agree."""
    shapes, deltas = {}, delta_entries.delta_entries(folder)
    for name in (name for name in folder.entries if name not in deltas):
        if not (found := _ENTRY.fullmatch(name)):
            raise InputError(f"{folder.manifest.label} has an entry that is not part of a layer: {name}.")
        layer = found[1]
        entries: list[Entry] = [folder.entry(f"{layer}.{part}") for part in _FACTORS]
        entries += [folder.entries[key] for part in _EXTRAS if (key := f"{layer}.{part}") in folder.entries]
        match [entry.shape for entry in entries]:
            case [(rank, inputs), (scaled_rank,), (outputs, up_rank), *vectors] if (
                rank == scaled_rank == up_rank
                and set(vectors) == {(outputs,)}
                and all(entry.kind == ("i8" if entry.name.endswith(".q") else "f32") for entry in entries)
            ):
                shapes[layer] = (outputs, inputs)
            case _:
                raise InputError(f"{folder.manifest.label} is damaged: the entries of {layer} do not fit together.")
    return shapes


def layer_rank(folder: PackedFolder, layer: str) -> int:
    return folder.entry(f"{layer}.lora_A.q").shape[0]


def layer_blocks(folder: PackedFolder, layer: str) -> tuple[int, ...]:
    recorded = folder.manifest.section("blocks")
    return block_ranks(recorded, layer, layer_rank(folder, layer)) if recorded.has(layer) else ()


def block_ranks(blocks: Config, layer: str, rank: int | None) -> tuple[int, ...]:
    """Reads a list of {start, end}, which must run from 0 to the rank with no gap."""
    spans = [(block.integer("start", least=0), block.integer("end")) for block in blocks.sections(layer)]
    ends = [end for _, end in spans]
    if not spans or [start for start, _ in spans] != [0, *ends[:-1]] or any(start >= end for start, end in spans):
        raise InputError(f"{blocks.label}: the blocks of {layer} must follow one another from 0, with no gap.")
    if rank not in (None, ends[-1]):
        raise InputError(f"{blocks.label}: the blocks of {layer} end at {ends[-1]}, but its rank is {rank}.")
    return tuple(end - start for start, end in spans)


def read_layer(folder: PackedFolder, layer: str) -> PackedLayer:
    down, down_scales, up, up_scales = (folder.array(f"{layer}.{part}") for part in _FACTORS)
    gain, bias = (folder.array(key) if (key := f"{layer}.{part}") in folder.entries else None for part in _EXTRAS)
    if not all(values is None or np.isfinite(values).all() for values in (down_scales, up_scales, gain, bias)):
        raise InputError(f"{folder.files.label()} is damaged: the scales of {layer} hold NaN or infinity.")
    cuts = folder.manifest.section("cut_errors")
    cut_error = cuts.number(layer) if cuts.has(layer) else None
    return PackedLayer(down, down_scales, up, up_scales, gain, bias, layer_blocks(folder, layer), cut_error)
