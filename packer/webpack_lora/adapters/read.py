"""Reads an adapter. Every tensor is used, or refused by name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from ..formats.tensor import Tensor
from ..support.errors import InputError, a_few
from ..support.files import Files
from ..support.progress import log
from .adapter import Adapter
from .assemble import Module
from .containers.detect import read_container
from .containers.dtypes import require_float
from .dialects import DIFFUSERS, GGUF, MLX, PEFT, Dialect, recognise
from .locate import PEFT_CONFIG
from .modules import Naming, is_embedding
from .names import COPIES, Key, parse_key
from .placement import TrainedModule, place
from .scales import UNSTATED, Scales
from .settings import Settings, read_settings

Modules = dict[tuple[str, str], dict[str, Tensor]]
"""The tensors under each prefix and module name, by role."""


def read_adapter(
    files: Files, file: str, naming: Naming, *, alpha: float | None = None, skip: Sequence[str] = ()
) -> Adapter:
    label = files.label(file)
    container = read_container(files.path(file), label)
    if not container.tensors:
        raise InputError(f"{label} holds no tensors: an empty state dict was saved.\nSave the adapter again.")
    tensors = _without(container.tensors, skip, label)
    keys = parse_keys(list(tensors), label)
    dialect = recognise([name for name, key in keys.items() if key.role not in (*COPIES, "alpha")], naming)
    settings = read_settings(files, file, container, dialect, naming)
    modules = group(tensors, keys, label)
    adapter = assemble_adapter(label, modules, dialect, settings, naming, alpha)

    if UNSTATED in adapter.scale_origins and dialect is MLX:
        raise InputError(
            f"{label} has no {PEFT_CONFIG} beside it, and MLX keeps the scale there.\nRestore it, or give --alpha."
        )
    if UNSTATED in adapter.scale_origins and dialect.scale != "in the file":
        where = "records no alpha" if dialect.scale == "lost" else "has no settings beside it"
        log.warning("%s %s, so its scale is taken as 1. If alpha was not the rank, give --alpha.", label, where)
    if (
        adapter.config
        and adapter.config.flag("use_dora")
        and not skip
        and not any(layer.magnitude for layer in adapter.layers.values())
    ):
        raise InputError(
            f"{adapter.config.label} sets use_dora, but {label} has no magnitudes.\nSave the adapter again."
        )
    native = alpha is None and not skip and _is_native(adapter, dialect, settings, file, keys)
    return replace(
        adapter, container=container.format, metadata=container.metadata, native_to=dialect.name if native else None
    )


def _without(tensors: dict[str, Tensor], patterns: Sequence[str], label: str) -> dict[str, Tensor]:
    for pattern in patterns:
        dropped = {name for name in tensors if pattern in name or fnmatchcase(name, f"*{pattern}*")}
        if dropped:
            log.info("Skipping %d tensors of %s: %s.", len(dropped), label, a_few(sorted(dropped), 1))
        else:
            log.warning("--skip %r matches no tensor of %s.", pattern, label)
        tensors = {name: tensor for name, tensor in tensors.items() if name not in dropped}
    if not tensors:
        raise InputError(f"--skip leaves nothing of {label}.")
    return tensors


def parse_keys(names: list[str], label: str) -> dict[str, Key]:
    keys = {name: key for name in sorted(names) if (key := parse_key(name))}
    if all(key.role in (*COPIES, "alpha") for key in keys.values()):
        raise InputError(
            f"{label} is not LoRA: it has no factors, only tensors such as {min(names)[:100]!r}.\n"
            "If it is a whole model, it goes after --base."
        )
    if unknown := [name[:200] for name in names if name not in keys]:
        raise InputError(
            f"{label} holds tensors that cannot be represented: {a_few(map(repr, unknown))}.\n"
            "To do without them, use --skip PATTERN."
        )
    if len(adapters := {key.adapter for key in keys.values()} - {None}) > 1:
        raise InputError(
            f"{label} holds several adapters: {a_few(sorted(map(str, adapters)))}.\n"
            "Drop all but one, with --skip .NAME."
        )
    return keys


def group(tensors: Mapping[str, Tensor], keys: Mapping[str, Key], label: str) -> Modules:
    modules: Modules = {}
    for name, key in keys.items():
        parts = modules.setdefault((key.prefix, key.module), {})
        if key.role in parts:
            raise InputError(f"{label} has one tensor under two names, {parts[key.role].name} and {name}.\nUse --skip.")
        parts[key.role] = tensors[name] if key.role == "alpha" else require_float(tensors[name])
    return modules


def assemble_adapter(
    label: str, modules: Modules, dialect: Dialect, settings: Settings, naming: Naming, alpha: float | None
) -> Adapter:
    origins: dict[str, set[float]] = {}
    trained: list[TrainedModule] = []
    for (prefix, module), parts in modules.items():
        unused = dict(parts)
        scales = Scales(settings.config_for(prefix), settings.block_file, alpha, origins)
        if dialect is GGUF and is_embedding(module):
            raise InputError(f"{label} adapts {module}, which is not implemented for GGUF.\nUse --skip {module}.")
        trained.append(TrainedModule(module, prefix.endswith("_"), Module(module, unused, scales).layer(), unused))
    if settings.block_file and (absent := settings.block_file.data.keys() - {module for _, module in modules}):
        log.warning("%s lists modules that %s lacks: %s.", settings.block_file.label, label, a_few(sorted(absent)))

    layers, base_changes = place(trained, naming, label)
    config = next(iter(settings.configs.values()), None)
    return Adapter(
        label,
        "",
        dialect.name,
        layers,
        list(origins),
        sorted(set().union(*origins.values())),
        settings.base,
        config,
        None,
        base_changes,
        settings.interleaved,
        modules=trained,
    )


def _is_native(adapter: Adapter, dialect: Dialect, settings: Settings, file: str, keys: Mapping[str, Key]) -> bool:
    """Whether the library whose dialect it is would read all of it, and read it right."""
    plain = (
        not adapter.base_changes
        and not settings.block_file
        and all(layer.low_rank for layer in adapter.layers.values())
    )
    if not plain or {key.module for key in keys.values()} != adapter.layers.keys():
        return False
    if any(
        key.adapter or key.role == "alpha" or re.search(r"lora_(down|up|[AB]$)|dora_scale", name)
        for name, key in keys.items()
    ):
        return False
    prefixes = {key.prefix for key in keys.values()}
    if dialect is PEFT:
        current = adapter.config is not None and adapter.config.has("r") and "enable_lora" not in adapter.config.data
        return current and prefixes == {"base_model.model."} and file == "adapter_model.safetensors"
    return (
        dialect is DIFFUSERS
        and prefixes == {"transformer."}
        and "" not in settings.configs
        and file.endswith(".safetensors")
    )
