"""`unpack`: a packed adapter as a folder that PEFT or diffusers loads."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ..adapters.locate import PEFT_CONFIG, PEFT_WEIGHTS
from ..adapters.modules import is_embedding
from ..adapters.settings import HEADER_KEY
from ..adapters.source import SETTINGS_KEY, AdapterSource
from ..families.opening import open_adapter
from ..families.registry import NAMING
from ..formats import lora_i8
from ..formats.folder import packed_format
from ..formats.output import staged_output
from ..formats.rounding import PackedLayer
from ..formats.tensor import Floats, Tensor
from ..sources.source import Location, open_source
from ..support.config import json_bytes
from ..support.errors import InputError, explained_os_errors
from ..support.progress import log
from .choose_base import choose_base
from .fit import fit_to_any_base
from .saved_modules import SavedModules, idle_layer, saved_modules


@dataclass(frozen=True)
class UnpackResult:
    out: Path
    library: str
    """PEFT or diffusers."""


def unpack(source: Location, *, out: Location, base: Location | None = None) -> UnpackResult:
    """Writes float32 factors whose scale is 1. A DoRA needs its base, and so do token rows and trained norms."""
    with explained_os_errors():
        opened = open_source(source)
        if packed_format(opened.files) != lora_i8.FORMAT:
            inside = [name for name in opened.files.folders() if name.startswith(lora_i8.adapter_folder(""))]
            remedy = f"Name one of its adapters: {', '.join(inside)}." if inside else "Name a folder that `pack` wrote."
            raise InputError(f"{opened.label} is not a packed adapter.\n{remedy}")
        adapter = open_adapter(opened)
        assert adapter.packed
        layers = {name: lora_i8.read_layer(adapter.packed, name) for name in adapter.shapes}
        deltas, painting = adapter.deltas, any(map(NAMING.diffusers_component, [*layers, *adapter.deltas.floats]))
        if deltas and painting:
            raise InputError(
                f"{opened.label} has {deltas.describe()}, which diffusers' LoRA files cannot hold.\n"
                "Use the file that it was packed from."
            )
        sources, weights, saved = adapter.local_paths, None, SavedModules()
        if deltas or any(layer.gain is not None for layer in layers.values()):
            model = choose_base(adapter, must_run=False) if base is None else open_source(base)
            sources, weights = sources + model.local_paths, fit_to_any_base(adapter, model)
            if deltas.rows and weights.rounded and not adapter.packed.manifest.flag("against_packed_base"):
                log.warning("%s is rounded, so the token rows will be too. Give the original as --base.", model.label)
            saved = saved_modules(deltas, layers, weights)
            layers = {name: layer for name, layer in layers.items() if name not in saved.names} or idle_layer(weights)
        dora, biased = (any(getattr(layer, part) is not None for layer in layers.values()) for part in ("gain", "bias"))
        if biased and (dora or any(map(is_embedding, layers))):
            raise InputError(f"{opened.label} changes biases, which PEFT cannot combine with DoRA or an embedding.")
        if deltas.vocabulary:
            log.info("Call resize_token_embeddings(%d) on the base before PEFT loads this.", deltas.vocabulary)

        tensors = dict(saved.tensors)
        kernels = adapter.packed.manifest.section("kernels")
        for name, layer in layers.items():
            weight = weights.tensor(f"{name}.weight") if weights and dora else None
            if dora and (weight is None or is_embedding(name)):
                raise InputError(
                    f"{name} cannot be written as DoRA: it is an embedding, or the base has no such layer."
                )
            parts = _parts(name, layer, weight, kernels.integers(name, []), biased=biased)
            tensors |= {f"{name}.{part}": np.ascontiguousarray(values, np.float32) for part, values in parts.items()}

        ranks = {name: layer.factors.rank for name, layer in layers.items()}
        options: dict[str, object] = {"use_dora": dora, "lora_bias": biased}
        options |= {"modules_to_save": sorted(saved.names)} if saved.names else {}
        files = (_for_diffusers if painting else _for_peft)(adapter, tensors, ranks, options)
        files |= {name.removeprefix("tokenizer/"): data for name, data in adapter.packed.read_assets().items()}
        needed = sum(map(len, files.values()))
        with staged_output(Path(out), expected=list(files), needs_bytes=needed, sources=sources) as staging:
            for name, data in files.items():
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).write_bytes(data)
        return UnpackResult(Path(out), "diffusers" if painting else "PEFT")


def _parts(
    name: str, layer: PackedLayer, weight: Tensor | None, kernel: list[int], *, biased: bool
) -> dict[str, Floats]:
    up, down = layer.factors.up, layer.down * layer.down_scales[:, None]
    if is_embedding(name):
        return {"lora_embedding_A": up.T, "lora_embedding_B": down.T}
    parts = {"lora_B.bias": np.zeros(len(up), np.float32) if layer.bias is None else layer.bias} if biased else {}
    if weight:
        ratio = np.ones(len(up), np.float32) if layer.gain is None else 1 + layer.gain
        up = np.divide(up, ratio[:, None], out=np.zeros_like(up), where=ratio[:, None] != 0)
        magnitude = ratio * np.linalg.norm(weight.read().reshape(len(up), -1) + up @ down, axis=1)
        parts["lora_magnitude_vector"] = magnitude.reshape(1, -1, *[1] * len(kernel)) if kernel else magnitude
    if kernel:
        down, up = down.reshape(len(down), -1, *kernel), up.reshape(*up.shape, *[1] * len(kernel))
    return {"lora_A.weight": down, "lora_B.weight": up, **parts}


def lora_settings(ranks: Mapping[str, int], options: Mapping[str, object]) -> dict[str, Any]:
    """Each layer's alpha is its rank."""
    [(usual, _)] = Counter(ranks.values()).most_common(1)
    others = {f"^{re.escape(name)}": rank for name, rank in ranks.items() if rank != usual}
    patterns = {"rank_pattern": others, "alpha_pattern": others}
    return {
        "peft_type": "LORA",
        "r": usual,
        "lora_alpha": usual,
        "target_modules": sorted(ranks),
        **patterns,
        **options,
    }


def _for_peft(
    adapter: AdapterSource, tensors: dict[str, Floats], ranks: Mapping[str, int], options: Mapping[str, object]
) -> dict[str, bytes]:
    config = lora_settings(ranks, options) | {"base_model_name_or_path": adapter.card.text("base_model")}
    named = {f"base_model.model.{name}": values for name, values in tensors.items()}
    return {
        PEFT_CONFIG: json_bytes(config),
        PEFT_WEIGHTS: safetensors.numpy.save(named, {"format": "pt"}),
    }


def _for_diffusers(
    adapter: AdapterSource, tensors: dict[str, Floats], ranks: Mapping[str, int], options: Mapping[str, object]
) -> dict[str, bytes]:
    network = "unet" if "unet" in map(NAMING.diffusers_component, ranks) else "transformer"

    def place(name: str) -> tuple[str, str]:
        if name.startswith("text_encoder"):
            return name.partition(".")[::2]
        return "text_encoder" if name.startswith("model.") else network, name

    header: dict[str, Any] = {}
    for component in sorted({place(name)[0] for name in ranks}):
        own = {place(name)[1]: rank for name, rank in ranks.items() if place(name)[0] == component}
        header |= {f"{component}.{key}": value for key, value in lora_settings(own, options).items()}
    if any(name.startswith("model.") for name in ranks):
        log.warning("It adapts the text encoder too, and diffusers' pipeline loads only the transformer's layers.")
    named = {".".join(place(name)): values for name, values in tensors.items()}
    # No more entries than are needed, because the library writes several in no fixed order.
    recorded = {SETTINGS_KEY: json.dumps(trained)} if (trained := adapter.trained_settings.data) else {}
    metadata = {HEADER_KEY: json.dumps(header), **recorded}
    return {"pytorch_lora_weights.safetensors": safetensors.numpy.save(named, metadata)}
