"""An adapter from any source, ready to be checked against a base and packed."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ..formats import lora_i8
from ..formats.delta_entries import read_deltas
from ..formats.folder import PackedFolder, packed_format
from ..formats.lowrank import Factors
from ..formats.manifest import MANIFEST
from ..formats.rounding import (
    DEFAULT_CEILING,
    LARGEST_UNASKED_ERROR,
    Loss,
    PackedLayer,
    RankLimit,
    pack_layer,
    round_layer,
)
from ..formats.update import Update
from ..formats.weight_deltas import Adaptation, WeightDeltas
from ..formats.writer import FolderWriter
from ..sources.model_card import Card, read_card
from ..sources.source import Source, is_hub_name
from ..support.config import Config
from ..support.errors import InputError, a_few
from ..support.files import Files, LocalFiles
from ..support.parallel import map_in_threads
from ..support.progress import Progress, log
from .base_weights import BaseWeights
from .locate import (
    BLOCK_FILE,
    PEFT_CONFIG,
    STANDARD_NAMES,
    TRAINING_CONFIG,
    locate_weights,
    training_folders_above,
    warn_of_incomplete_folder,
)
from .modules import ModuleNames, Naming
from .page_text import PageText, text_from_card, text_from_metadata
from .read import read_adapter

SETTINGS_KEY = "webpack_lora_settings"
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
    blocks: int
    """How many rank blocks can be weighted apart."""
    also: str = ""
    """What it holds beside its layers' factors, such as "2 added tokens"."""


class AdapterSource:
    def __init__(self, source: Source, naming: Naming, alpha: float | None = None, skip: Sequence[str] = ()) -> None:
        self.source, self.naming, self.alpha, self.skip = source, naming, alpha, list(skip)
        if alpha is not None and not (math.isfinite(alpha) and alpha > 0):
            raise InputError(f"--alpha must be above zero, not {alpha:g}.")
        self.files = source.files
        """The folder that holds it, which may be inside the source's."""
        self.used_base: BaseWeights | None = None
        """The base whose weights it was read with, if it needed any."""
        self.holds_rounding = False
        """Whether it has differences from a packed base's matrices, which also undo their rounding."""
        self._announced: set[str] = set()
        self.packed = PackedFolder(self.files, lora_i8.FORMAT) if _is_packed(source) else None
        if self.packed:
            if alpha is not None or skip:
                raise InputError(f"{source.label} is already packed, so --alpha and --skip do not apply.")
            self.packed.require_intact()
            self.file, self.label, self.recorded_base = None, source.label, None
            self._packed_shapes = lora_i8.layer_shapes(self.packed)
            self._packed_deltas = read_deltas(self.packed)
            self._packed_names = {name: name for name in self._packed_shapes}
            """What the folder calls each layer. One that was packed with no base may have the trainer's names."""
            self._own_folders = [self.files.sub("tokenizer")]
            header = {key: self.packed.manifest.data.get(key) for key in ("base_model", "language")}
            self.card = Card(header, self.packed.read_assets())
            self.page_text = PageText.parse(self.packed.manifest)
        else:
            folders, self.file = locate_weights(source.files, source.file)
            self.files = folders[0]
            warn_of_incomplete_folder(self.files, self.file)
            self._own_folders = [*folders, *training_folders_above(source.files)] if self.owns_folder else []
            self.adapter = read_adapter(self.files, self.file, naming, alpha=alpha, skip=self.skip)
            self.label, self.recorded_base = self.adapter.label, self.adapter.recorded_base
            self.card = read_card(source.files) if self.owns_folder else Card()
            self.page_text = text_from_card(self.card) | text_from_metadata(self.adapter.metadata)

    @property
    def shapes(self) -> dict[str, tuple[int, int]]:
        if self.packed:
            return {name: self._packed_shapes[stored] for name, stored in self._packed_names.items()}
        return {name: layer.shape for name, layer in self.adapter.layers.items()}

    @property
    def modules(self) -> list[str]:
        """Its layers, and any other modules that it has tensors of."""
        others = () if self.packed else (each.name.rpartition(".")[0] for each in self.adapter.base_changes)
        return list(dict.fromkeys([*self.shapes, *others]))

    @property
    def deltas(self) -> WeightDeltas:
        """A trainer's files have these only after `use_base`."""
        return self._packed_deltas if self.packed else self.adapter.deltas

    @property
    def needs_base(self) -> str | None:
        return None if self.packed else self.adapter.needs_base

    @property
    def named_bases(self) -> list[tuple[str, str]]:
        """Each name that it records for its base, with where it stands. The config's comes first."""
        named = [(self.recorded_base, "its config"), (self.card.text("base_model"), "its model card")]
        return [(name, where) for name, where in named if name]

    @property
    def trained_settings(self) -> Config:
        """The settings of the site that it was trained on, if webpack-lora trained it."""
        if self.packed:
            return self.packed.manifest.section("trained_settings")
        return Config.parse(self.adapter.metadata.get(SETTINGS_KEY, "{}"), f"the header of {self.label}")

    @property
    def needs_cut(self) -> str | None:
        full = [] if self.packed else [name for name, layer in self.adapter.layers.items() if not layer.low_rank]
        return f"the update of {a_few(full, 1)} is not low-rank, and has to be cut to a rank" if full else None

    @property
    def owns_folder(self) -> bool:
        """Whether the files around it are about it, unlike those beside a download."""
        return self.source.file is None or self.source.repo is not None or self.file in STANDARD_NAMES

    @property
    def local_paths(self) -> list[Path]:
        """The folders and files on this machine that it is read from."""
        if not isinstance(self.files, LocalFiles):
            return self.source.local_paths
        if self.owns_folder:
            return [*self.source.local_paths, self.files.root]
        read = (self.file, PEFT_CONFIG, TRAINING_CONFIG, BLOCK_FILE)
        return [self.files.path(name) for name in self.files.names() if name in read]

    def folder_with(self, *names: str) -> Files | None:
        """The nearest that has any of these. PEFT saves a named adapter one folder below its tokenizer."""
        found = next((each for each in self._own_folders if set(names) & set(each.names())), None)
        if found and found is not self._own_folders[0] and found.label() not in self._announced:
            self._announced.add(found.label())
            log.info("Using the tokenizer or settings in %s, above the adapter.", found.label())
        return found

    def saved_beside(self, names: Sequence[str]) -> dict[str, bytes]:
        """Those of the named files that it has, as a packed folder keeps them."""
        files = self.folder_with(*names)
        return {f"tokenizer/{name}": files.path(name).read_bytes() for name in names if files and name in files.names()}

    def name(self, chosen: str | None = None) -> str:
        """The user's choice, or else a name made from its folder's or file's."""
        if chosen is not None and not _NAME.fullmatch(chosen):
            raise InputError(
                f"{chosen!r} cannot name an adapter, because the name becomes part of a folder's and a URL's.\n"
                "Use up to 64 ASCII letters and digits, with '.', '_' or '-' between them."
            )
        return chosen or self._default_name()

    def _default_name(self) -> str:
        if self.packed:
            wanted = self.packed.manifest.text("merged").removeprefix(lora_i8.adapter_folder(""))
        elif self.source.file and self.file and self.file not in STANDARD_NAMES:
            wanted = PurePosixPath(self.file).stem
        else:
            wanted = self.source.name
        plain = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
        return re.sub(r"[^A-Za-z0-9._-]+", "-", plain)[:64].strip("._-") or "adapter"

    def use_names(self, tables: Sequence[ModuleNames], layers: Collection[str]) -> None:
        """Resolves the trainer's names again, now that the base's own layers are known. It comes before `use_base`."""
        if not self.packed:
            self.adapter = self.adapter.renamed(self.naming.for_base(tables, layers))
            return
        prefixes = Naming([ModuleNames(renamed_prefixes=table.renamed_prefixes) for table in tables], layers, True)
        renamed = {prefixes.targets(stored)[0].layer: stored for stored in self._packed_shapes}
        if len(renamed) == len(self._packed_shapes):
            self._packed_names = renamed
        deltas = self._packed_deltas
        rows = {prefixes.targets(name)[0].layer: each for name, each in deltas.rows.items()}
        floats = {prefixes.targets(name)[0].layer: each for name, each in deltas.floats.items()}
        self._packed_deltas = replace(deltas, rows=rows, floats=floats)

    def leave_out(self, modules: Mapping[str, str]) -> None:
        """As if --skip had been given the pattern of each. It comes before `use_names`."""
        if self.packed:
            for name in modules:
                del self._packed_shapes[self._packed_names.pop(name)]
            return
        assert self.file is not None
        self.skip += dict.fromkeys(modules.values())
        self.adapter = read_adapter(self.files, self.file, self.naming, alpha=self.alpha, skip=self.skip)

    def use_base(self, base: BaseWeights) -> None:
        if not self.needs_base:
            return
        before = self.adapter
        self.adapter, self.used_base = before.on(base), base
        # A saved copy of a whole layer becomes one more product.
        products = [sum(len(layer.products) for layer in each.layers.values()) for each in (before, self.adapter)]
        changes_rows = any(len(rows.ids) for rows in self.deltas.rows.values())
        self.holds_rounding = base.rounded and (changes_rows or products[1] > products[0])

    def update(self, layer: str) -> Update:
        packed = self._as_packed(layer)
        return packed.update if packed else self.adapter.layers[layer].update()

    def updates(self) -> dict[str, Update]:
        return {layer: self.update(layer) for layer in self.shapes}

    def adaptation(self) -> Adaptation:
        return Adaptation(self.updates(), self.deltas)

    def write(self, writer: FolderWriter, name: str, limit: RankLimit, progress: Progress) -> PackedAdapter:
        losses = dict.fromkeys(sorted(self.shapes), Loss(0.0, 0.0, 0.0))

        def pack(layer: str) -> PackedLayer:
            packed, losses[layer] = self._pack_layer(layer, limit)
            return packed

        deltas = self.deltas.within(limit.max_error)
        # An update that is not low-rank is as large as the base's matrix, and so is a weight that is decomposed.
        large = self.needs_cut or (not self.packed and any(layer.moved for layer in self.adapter.layers.values()))
        rank, blocks = self._write(writer, name, pack, deltas, progress, threaded=not large)
        if not losses:
            return PackedAdapter(name, 0, rank, 0.0, 0.0, "", 0.0, blocks, deltas.describe())
        worst = max(losses, key=lambda layer: losses[layer].error)
        if limit.max_error is not None and losses[worst].error > limit.max_error:
            why = "--rank stops it" if limit.rank and losses[worst].cut else "rounding to int8 alone costs more"
            log.warning("%s misses --max-error, at %.2f%%: %s.", worst, 100 * losses[worst].error, why)
        whole = Loss.sum(losses.values())
        cut_error = whole.cut / whole.update if whole.update else 0.0
        errors = (cut_error, whole.error, worst, losses[worst].error)
        return PackedAdapter(name, len(losses), rank, *errors, blocks, deltas.describe())

    def write_uncut(self, writer: FolderWriter, name: str, progress: Progress) -> None:
        """The same shards as `write` gives with no limit, without the cost of measuring their error."""

        def pack(layer: str) -> PackedLayer:
            return self._as_packed(layer) or round_layer(self.update(layer))

        self._write(writer, name, pack, self.deltas, progress, threaded=False)

    def _write(
        self,
        writer: FolderWriter,
        name: str,
        pack: Callable[[str], PackedLayer],
        deltas: WeightDeltas,
        progress: Progress,
        *,
        threaded: bool,
    ) -> tuple[int, int]:
        if why := self.needs_base:
            raise InputError(f"{self.label} cannot be packed without its base: {why}.\nName the base with --base.")

        def explained(layer: str) -> PackedLayer:
            try:
                return pack(layer)
            except OverflowError as error:
                raise InputError(
                    f"{self.label}: the update of {layer} is too large for float32.\nCheck its alpha."
                ) from error

        def layers() -> Iterator[tuple[str, PackedLayer]]:
            names, has_effect = sorted(self.shapes, key=lambda layer: f"{layer}."), bool(deltas)
            results = (map_in_threads if threaded else map)(explained, names)
            for done, (layer, packed) in enumerate(zip(names, results, strict=True), 1):
                has_effect = has_effect or packed.has_effect
                progress(f"Packing {name}", done, len(names))
                yield layer, packed
            if not has_effect:
                raise InputError(
                    f"{self.label} would change nothing: it is untrained, with every B or every scale zero.\n"
                    "Use a checkpoint saved after training."
                )

        writer.add_assets({key: value for key, value in self.card.licence_files.items() if "/" not in key})
        return lora_i8.write_adapter(writer, name, layers(), deltas, self._about())

    def _as_packed(self, layer: str) -> PackedLayer | None:
        return (
            replace(lora_i8.read_layer(self.packed, self._packed_names[layer]), cut_error=None) if self.packed else None
        )

    def _about(self) -> dict[str, object]:
        # A path is of no use elsewhere, and is nobody else's business.
        named = (base for base, _ in self.named_bases)
        if self.packed:
            saved = self.packed.manifest.section("kernels").data
            kernels = {name: saved[stored] for name, stored in self._packed_names.items() if stored in saved}
        else:
            kernels = {name: layer.kernel for name, layer in self.adapter.layers.items() if layer.kernel}
        return {
            "base_model": next((base for base in named if is_hub_name(base) and not Path(base).exists()), None),
            "language": self.card.texts("language") or None,
            **{key: value or None for key, value in vars(self.page_text).items()},
            "trained_settings": dict(self.trained_settings.data) or None,
            "alpha": self.alpha,
            "skip": self.skip or None,
            "kernels": kernels or None,
            **self._about_rounded_base(),
        }

    def _about_rounded_base(self) -> dict[str, object]:
        if self.packed:
            keys = ("against_packed_base", "base_quant", "base_calibration")
            return {key: self.packed.manifest.data.get(key) for key in keys}
        base, is_dora = self.used_base, any(each.weight for each in self.adapter.layers.values())
        if base and base.rounded and (self.holds_rounding or self.deltas.rows or is_dora):
            rounding = {"base_quant": base.quant, "base_calibration": base.calibration} if self.holds_rounding else {}
            return {"against_packed_base": True, **rounding}
        return {}

    def _pack_layer(self, layer: str, limit: RankLimit) -> tuple[PackedLayer, Loss]:
        ready = self._as_packed(layer) if limit.max_error is None else None
        if ready and (limit.rank is None or ready.factors.rank <= limit.rank):
            return ready, Loss(ready.factors.norm, 0.0, 0.0)
        update = self.update(layer)
        packed, loss = pack_layer(update, limit)
        if limit == RankLimit() and not isinstance(update.change, Factors) and loss.error > LARGEST_UNASKED_ERROR:
            raise InputError(
                f"{self.label}: the update of {layer} is not low-rank, "
                f"and rank {DEFAULT_CEILING} would lose {loss.error:.1%} of it.\n"
                "Choose what may be lost with --max-error, or the size with --rank. `webpack-lora inspect` shows both."
            )
        return packed, loss


def _is_packed(source: Source) -> bool:
    return source.file in (None, MANIFEST) and packed_format(source.files) is not None
