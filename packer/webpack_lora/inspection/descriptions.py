"""Files that describe weights, with no weights beside them. Each is known by its contents, whatever its name."""

import math
from pathlib import Path

import numpy as np

from ..adapters.dialects import PEFT, recognise
from ..adapters.modules import targets
from ..adapters.read import assemble_adapter, group, parse_keys
from ..adapters.scales import Scales
from ..adapters.settings import Settings, declared_shapes, training_scales
from ..bases.base import layer_name
from ..bases.component import Component
from ..families.decoder.bert4torch import as_transformers, pairs_are_adjacent, stored_names
from ..families.llama import plan_decoder
from ..formats import lora_i8
from ..formats.folder import PackedFolder
from ..formats.tensor import Tensor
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
    return Summary(
        manifest.label,
        "packed adapter",
        f"{lora_i8.FORMAT} version {manifest.integer('version', 1)}",
        *likely_base([(manifest.text("base_model", ""), "its manifest")], shapes),
        layers=len(shapes),
        ranks=tally(ranks.values()),
        scales=[1.0],
        scale_origin="the manifest's .s entries, which it is folded into",
        blocks=max(1, *(len(lora_i8.layer_blocks(folder, name)) for name in shapes)),
        sizes=sizes(shapes, ranks, lambda rank: None),
        notes=notes,
    )


def describe(config: Config) -> Summary | None:
    data = config.data
    if data.get("format") == lora_i8.FORMAT:
        return describe_manifest(PackedFolder(LocalFiles(Path()), manifest=config), [_NO_WEIGHTS])
    if "trainable_tensor_specs" in data:
        return _training_config(config)
    if "model" in data and "hidden_size" in data and "model_type" not in data:
        return _bert4torch_config(config)
    if data and all(isinstance(blocks, list) and blocks and isinstance(blocks[0], dict) for blocks in data.values()):
        return _block_file(config)
    return None


def _training_config(config: Config) -> Summary:
    declared = declared_shapes(config)
    if not declared:
        config.wrong("trainable_tensor_specs", "the shapes of the trained tensors")
    tensors = {
        name: Tensor(name, config.label, shape, "F32", lambda *_: np.empty(0, np.float32))
        for name, shape in declared.items()
    }
    keys = parse_keys(list(tensors), config.label)
    settings = Settings({"": training_scales(config)})
    adapter = assemble_adapter(config.label, group(tensors, keys, config.label), recognise(list(keys)), settings, None)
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
        layers.setdefault(targets(module, flux2=False)[0].layer, []).extend(
            Scales(block_file=config).blocks(module, None, None)
        )
    audio = any(name.startswith("thinker.audio_tower.") for name in layers)
    return Summary(
        config.label,
        "description of an adapter",
        f"{PEFT.name}, with Mega-ASR's rank blocks",
        "Qwen3-ASR" if audio else None,
        "by its layers' names" if audio else None,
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


def _bert4torch_config(config: Config) -> Summary:
    part = Component("", LocalFiles(Path()), as_transformers(config))
    plan_decoder(part)
    shapes = {layer_name(each.name): (each.shape[0], each.shape[1]) for each in part.tensors if each.quantised}
    count = sum(math.prod(each.shape) for each in part.tensors)
    renamed = sum(ours != theirs for ours, theirs in stored_names(config).items())
    inner = {name: shape for name, shape in shapes.items() if name.startswith("model.layers.")}
    return Summary(
        config.label,
        "description of a base model",
        "bert4torch",
        *likely_base([], shapes),
        layers=len(inner),
        sizes=sizes(inner, dict.fromkeys(inner, 64), lambda rank: None),
        notes=[
            f"A {part.config.text('model_type')} model of {count:,} parameters, about {show_bytes(count)} when packed.",
            f"{renamed} tensors have other names than in transformers.",
            f"RoPE turns {'neighbours' if pairs_are_adjacent(config) else 'the halves of a head'}.",
            "The sizes are those of an adapter on every layer.",
        ],
    )
