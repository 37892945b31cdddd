"""An adapter from any source, ready to be checked against a base and packed."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from .adapters.locate import STANDARD_NAMES, locate_weights
from .adapters.read import read_adapter
from .card import Card, read_card
from .errors import InputError
from .progress import Progress
from .sources import Source, is_hub_name
from .weights import lora_i8
from .weights.folder import PackedFolder, packed_format
from .weights.lora_i8 import Loss, PackedLayer, pack_layer
from .weights.lowrank import Factors
from .weights.manifest import MANIFEST
from .weights.writer import FolderWriter

_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9])?")


@dataclass(frozen=True)
class PackedAdapter:
    """What packing an adapter gave. Errors are Frobenius norms over all layers, relative to the source's update."""

    name: str
    layers: int
    rank: int
    cut_error: float
    """From the rank cut alone."""
    error: float
    """From the cut and rounding together."""
    worst_layer: str
    worst_error: float


class AdapterSource:
    def __init__(self, source: Source, alpha: float | None = None) -> None:
        self.source, self.alpha = source, alpha
        if alpha is not None and not (math.isfinite(alpha) and alpha > 0):
            raise InputError(f"--alpha must be above zero, not {alpha:g}.")
        files = source.files
        self.packed = PackedFolder(files, lora_i8.FORMAT) if _is_packed(source) else None
        if self.packed:
            if alpha is not None:
                raise InputError(
                    f"{source.label} is already packed, so --alpha does not apply.\nSet its strength instead."
                )
            self.packed.require_intact()
            self.file, self.label = None, source.label
            self.shapes = lora_i8.layer_shapes(self.packed)
            manifest = self.packed.manifest
            header = {key: manifest.data.get(key) for key in ("base_model", "license")}
            self.card = Card(header, self.packed.read_assets())
            self.recorded_base = None
        else:
            self.file = locate_weights(files, source.file)
            self.adapter = read_adapter(files, self.file, alpha=alpha)
            self.label, self.recorded_base = self.adapter.label, self.adapter.recorded_base
            self.shapes = {name: layer.shape for name, layer in self.adapter.layers.items()}
            self.card = read_card(files) if self.owns_folder else Card()

    @property
    def owns_folder(self) -> bool:
        """Whether the files around it are about it, unlike those beside a download."""
        return self.source.file is None or self.source.repo is not None or self.file in STANDARD_NAMES

    @property
    def default_name(self) -> str:
        if self.packed:
            wanted = self.packed.manifest.text("merged").removeprefix(lora_i8.adapter_folder(""))
        elif self.source.file and self.file and self.file not in STANDARD_NAMES:
            wanted = PurePosixPath(self.file).stem
        else:
            wanted = self.source.name
        plain = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
        return re.sub(r"[^A-Za-z0-9._-]+", "-", plain)[:64].strip("._-") or "adapter"

    def factors(self, layer: str) -> Factors:
        return lora_i8.read_layer(self.packed, layer).factors if self.packed else self.adapter.layers[layer].factors()

    def all_factors(self) -> dict[str, Factors]:
        return {layer: self.factors(layer) for layer in self.shapes}

    def write(self, writer: FolderWriter, name: str, rank: int | None, progress: Progress) -> PackedAdapter:
        losses: dict[str, Loss] = {}

        def layers() -> Iterator[tuple[str, PackedLayer]]:
            for done, layer in enumerate(sorted(self.shapes, key=lambda layer: f"{layer}."), 1):
                packed, losses[layer] = self._pack_layer(layer, rank)
                progress(f"Packing {name}", done, len(self.shapes))
                yield layer, packed

        writer.add_assets({key: value for key, value in self.card.licence_files.items() if "/" not in key})
        # A path is of no use elsewhere, and is nobody else's business.
        hub_bases = [base for base in (self.recorded_base, self.card.text("base_model")) if base and self._on_hub(base)]
        about = {"base_model": next(iter(hub_bases), None), "license": self.card.text("license"), "alpha": self.alpha}
        largest = lora_i8.write_adapter(writer, name, layers(), about)
        return _summary(self.label, name, largest, losses)

    def _on_hub(self, base: str) -> bool:
        return is_hub_name(base) and not Path(base).exists()

    def _pack_layer(self, layer: str, rank: int | None) -> tuple[PackedLayer, Loss]:
        if not self.packed:
            return pack_layer(self.factors(layer), rank)
        packed = lora_i8.read_layer(self.packed, layer)
        if rank is not None and packed.factors.rank > rank:
            return pack_layer(packed.factors, rank)
        return replace(packed, cut_error=0.0), Loss(packed.factors.norm, 0.0, 0.0)


def _is_packed(source: Source) -> bool:
    return source.file in (None, MANIFEST) and packed_format(source.files) is not None


def _summary(label: str, name: str, rank: int, losses: dict[str, Loss]) -> PackedAdapter:
    update = math.hypot(*(loss.update for loss in losses.values()))
    if update == 0:
        raise InputError(
            f"{label} would change nothing: every layer's update is zero, as it is before training.\n"
            "Use a checkpoint saved after training."
        )
    errors = {layer: loss.total / loss.update for layer, loss in losses.items() if loss.update}
    worst = max(errors, key=errors.__getitem__)
    cut = math.hypot(*(loss.cut for loss in losses.values()))
    total = math.hypot(*(loss.total for loss in losses.values()))
    return PackedAdapter(name, len(losses), rank, cut / update, total / update, worst, errors[worst])


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name an adapter, because the name becomes part of a folder's and a URL's.\n"
            "Use up to 64 ASCII letters and digits, with '.', '_' or '-' between them."
        )
    return name


def check_rank(rank: int | None) -> int | None:
    if rank is not None and rank < 1:
        raise InputError(f"--rank must be at least 1, not {rank}.")
    return rank
