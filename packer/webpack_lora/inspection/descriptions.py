"""Files that describe weights, with no weights beside them. Each is known by its contents, whatever its name."""

import math
from pathlib import Path

from ..adapters.dialects import PEFT
from ..adapters.mobile_transformers import declared_adapter
from ..adapters.scales import Scales
from ..adapters.settings import declared_shapes
from ..families.family import DescribedBase
from ..families.pack_only import model_by_names
from ..families.registry import FAMILIES, NAMING
from ..formats import lora_i8
from ..formats.delta_entries import delta_bytes
from ..formats.folder import PackedFolder
from ..support.config import Config
from ..support.files import LocalFiles
from ..support.units import show_bytes
from .summary import Summary, likely_base, sizes, tally

_NO_WEIGHTS = "The weights are not here, so no error can be measured."


def describe_manifest(folder: PackedFolder, notes: list[str]) -> Summary:
    manifest, shapes = folder.manifest, lora_i8.layer_shapes(folder)
    ranks = {name: lora_i8.layer_rank(folder, name) for name in shapes}
    cuts = manifest.section("cut_errors")
    if cuts.data:
        notes = [
            *notes,
            f"{len(cuts.data)} layers were cut in packing, the worst by {max(map(cuts.number, cuts.data)):.2%}.",
        ]
    if size := delta_bytes(folder):
        notes = [*notes, f"Its token rows and float tensors take {show_bytes(size)} more, at any rank."]
    return Summary(
        manifest.label,
        "packed adapter",
        f"{lora_i8.FORMAT} version {manifest.integer('version', 1)}",
        *likely_base([(manifest.text("base_model", ""), "its manifest")], shapes),
        layers=len(shapes),
        ranks=tally(ranks.values()),
        scales=[1.0],
        scale_origin="the manifest's .s entries, which it is folded into",
        blocks=max([1, *(len(lora_i8.layer_blocks(folder, name)) for name in shapes)]),
        sizes=sizes(shapes, ranks, lambda rank: None) if shapes else [],
        notes=notes,
    )


def describe(config: Config) -> Summary | None:
    data = config.data
    if data.get("format") == lora_i8.FORMAT:
        return describe_manifest(PackedFolder(LocalFiles(Path()), manifest=config), [_NO_WEIGHTS])
    if "trainable_tensor_specs" in data:
        return _training_config(config)
    for family in FAMILIES:
        if described := family.describe(config):
            return _described_base(config.label, described)
    if data and all(isinstance(blocks, list) and blocks and isinstance(blocks[0], dict) for blocks in data.values()):
        return _block_file(config)
    return None


def _training_config(config: Config) -> Summary:
    adapter, declared = declared_adapter(config, NAMING), declared_shapes(config)
    shapes = {name: layer.shape for name, layer in adapter.layers.items()}
    ranks = {name: sum(pair.rank for pair in layer.pairs) for name, layer in adapter.layers.items()}
    return Summary(
        config.label,
        "description of an adapter",
        adapter.dialect,
        *likely_base([], shapes),
        layers=len(shapes),
        ranks=tally(ranks.values()),
        scales=sorted({pair.scale for layer in adapter.layers.values() for pair in layer.pairs}),
        scale_origin=config.label,
        sizes=sizes(shapes, ranks, lambda rank: None),
        notes=[f"It declares {sum(map(math.prod, declared.values())):,} trained parameters.", _NO_WEIGHTS],
    )


def _block_file(config: Config) -> Summary:
    layers: dict[str, list[tuple[slice, float]]] = {}
    for module in config.data:
        layers.setdefault(NAMING.targets(module)[0].layer, []).extend(
            Scales(block_file=config).blocks(module, None, None)
        )
    model = model_by_names(layers)
    return Summary(
        config.label,
        "description of an adapter",
        f"{PEFT.name}, with Mega-ASR's rank blocks",
        model,
        "by its layers' names" if model else None,
        layers=len(layers),
        ranks=tally(sum(ranks.stop - ranks.start for ranks, _ in blocks) for blocks in layers.values()),
        scales=sorted({scale for blocks in layers.values() for _, scale in blocks}),
        scale_origin=config.label,
        blocks=max(map(len, layers.values())),
        notes=[
            f"{len(config.data)} pairs land on {len(layers)} layers.",
            "It gives no shapes, so no size is known.",
            _NO_WEIGHTS,
        ],
    )


def _described_base(label: str, described: DescribedBase) -> Summary:
    network = described.network
    shapes = {
        each.name.removesuffix(".weight"): (each.shape[0], each.shape[1]) for each in network.tensors if each.quantised
    }
    count = sum(math.prod(each.shape) for each in network.tensors)
    model_type = network.config.text("model_type")
    in_blocks = {name: shape for name, shape in shapes.items() if any(map(str.isdigit, name.split(".")))}
    return Summary(
        label,
        "description of a base model",
        described.library,
        *likely_base([], shapes),
        layers=len(in_blocks),
        sizes=sizes(in_blocks, dict.fromkeys(in_blocks, 64), lambda rank: None),
        notes=[
            f"A {model_type} model of {count:,} parameters, about {show_bytes(count)} when packed.",
            *described.notes,
            "The sizes are those of an adapter on every layer.",
        ],
    )
