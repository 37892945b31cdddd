"""The lora-i8 format: an adapter's layers as int8 factors."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import InputError
from .folder import PackedFolder
from .lowrank import Factors, Spectrum, distance
from .quantise import Int8s, dequantise_rows, quantise_rows
from .tensor import Floats
from .writer import FolderWriter

FORMAT = "lora-i8"
BASE_FOLDER = "web_weights"
_PARTS = {"lora_A.q": "i8", "lora_A.s": "f32", "lora_B.q": "i8", "lora_B.s": "f32"}


def adapter_folder(name: str) -> str:
    return f"{BASE_FOLDER}_{name}"


@dataclass(frozen=True)
class PackedLayer:
    down: Int8s
    down_scales: Floats
    up: Int8s
    up_scales: Floats
    cut_error: float
    """What a rank cut left out, relative to the source's update."""

    @cached_property
    def factors(self) -> Factors:
        up = dequantise_rows(self.up, self.up_scales)
        return Factors(up, self.down.astype(np.float32), self.down_scales.astype(np.float64))


@dataclass(frozen=True)
class Loss:
    """Frobenius norms for one layer."""

    update: float
    cut: float
    total: float


def pack_layer(source: Factors, rank: int | None) -> tuple[PackedLayer, Loss]:
    kept, lost = source, 0.0
    if rank is not None and source.rank > rank:
        spectrum = Spectrum(source)
        kept, lost = spectrum.cut(rank), spectrum.lost(rank)
    down, down_scales = quantise_rows(kept.down)
    up, up_scales = quantise_rows(kept.up)
    cut_error = lost / source.norm if source.norm else 0.0
    layer = PackedLayer(down, (down_scales * kept.weights).astype(np.float32), up, up_scales, cut_error)
    # What a cut leaves out is orthogonal to what it keeps, and so, to first order, to the rounding too.
    return layer, Loss(source.norm, lost, math.hypot(lost, distance(kept, layer.factors)))


def write_adapter(
    writer: FolderWriter, name: str, layers: Iterable[tuple[str, PackedLayer]], about: Mapping[str, object]
) -> int:
    """Writes the layers in the order given, and returns the largest rank."""
    rank, cut_errors = 0, {}
    for layer_name, layer in layers:
        arrays: tuple[Int8s | Floats, ...] = (layer.down, layer.down_scales, layer.up, layer.up_scales)
        for (part, kind), values in zip(_PARTS.items(), arrays, strict=True):
            writer.add_array(f"{layer_name}.{part}", kind, values)
        rank = max(rank, len(layer.down))
        if layer.cut_error:
            cut_errors[layer_name] = float(f"{layer.cut_error:.6g}")
    head = {"format": FORMAT, "rank": rank, "base": BASE_FOLDER, "merged": adapter_folder(name)}
    writer.finish(head, {"cut_errors": cut_errors or None, **about})
    return rank


def layer_shapes(folder: PackedFolder) -> dict[str, tuple[int, int]]:
    """Each layer's [out, in], once its entries are known to be whole and to agree."""
    shapes = {}
    for name in folder.entries:
        layer = next((name.removesuffix(f".{part}") for part in _PARTS if name.endswith(f".{part}")), None)
        if layer is None:
            raise InputError(f"{folder.manifest.label} has an entry that is not part of a layer: {name}.")
        entries = [folder.entry(f"{layer}.{part}") for part in _PARTS]
        match [entry.shape for entry in entries]:
            case [(rank, inputs), (scaled_rank,), (outputs, up_rank), (scaled_outputs,)] if (
                rank == scaled_rank == up_rank
                and outputs == scaled_outputs
                and [entry.kind for entry in entries] == list(_PARTS.values())
            ):
                shapes[layer] = (outputs, inputs)
            case _:
                raise InputError(f"{folder.manifest.label} is damaged: the entries of {layer} do not fit together.")
    return shapes


def read_layer(folder: PackedFolder, layer: str) -> PackedLayer:
    down, down_scales, up, up_scales = (folder.array(f"{layer}.{part}") for part in _PARTS)
    if not (np.isfinite(down_scales).all() and np.isfinite(up_scales).all()):
        raise InputError(f"{folder.files.label()} is damaged: the scales of {layer} hold NaN or infinity.")
    return PackedLayer(down, down_scales, up, up_scales, folder.manifest.section("cut_errors").number(layer, 0.0))
