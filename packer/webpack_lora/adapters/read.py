"""Reads an adapter. Every tensor is used, or refused by name."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ..support.config import Config
from ..support.errors import InputError, a_few
from ..support.files import Files
from ..support.progress import log
from .adapter import Adapter
from .assemble import Module
from .containers.detect import read_container
from .dialects import DIFFUSERS, GGUF, MLX, PEFT, Dialect, recognise
from .locate import PEFT_CONFIG, PEFT_WEIGHTS, STANDARD_NAMES
from .modules import Naming, is_embedding
from .names import COPIES, Key
from .peft_options import check_method
from .placement import TrainedModule, place, redundant_modules
from .scales import FULL_FACTORS, UNSTATED, Scales
from .settings import HEADER_KEY, Settings, checkpoint_settings, read_settings
from .tensors import Modules, group, parse_keys, wanted_tensors
from .torchtune import corrected_tensors
from .unused_scales import warn_of_full_factors, warn_of_unmatched_patterns, warn_of_unused_scales


def read_adapter(
    files: Files, file: str, naming: Naming, *, alpha: float | None = None, skip: Sequence[str] = ()
) -> Adapter:
    label = files.label(file)
    container = read_container(files.path(file), label)
    if not container.tensors:
        raise InputError(f"{label} holds no tensors: an empty state dict was saved.\nSave the adapter again.")
    if file in STANDARD_NAMES:
        # Another method's tensors would be refused too, but its name says more.
        check_method(Config.read_if_there(files, PEFT_CONFIG))
    tensors = wanted_tensors(container.tensors, skip, label)
    keys = parse_keys(list(tensors), naming, label)
    dialect = recognise([name for name, key in keys.items() if key.role not in (*COPIES, "alpha")], naming)
    settings = read_settings(files, file, container, dialect, naming)
    corrected = corrected_tensors(files, tensors, settings.configs.get(""))
    modules = group(tensors | corrected, keys, label)
    adapter = assemble_adapter(label, modules, dialect, settings, naming, alpha)

    if settings.block_file:
        _warn_of_absent_modules(settings.block_file, modules, container.tensors.keys() - tensors.keys(), label)
    if UNSTATED in adapter.scale_origins and dialect is MLX:
        raise InputError(
            f"{label} has no {PEFT_CONFIG} beside it, and MLX keeps the scale there.\n"
            "Restore it, or give the scale times the rank as --alpha."
        )
    if UNSTATED in adapter.scale_origins and dialect.scale != "in the file":
        where = "records no alpha" if dialect.scale == "lost" else "has no settings beside it"
        log.warning("%s %s, so its scale is taken as 1. If alpha was not the rank, give --alpha.", label, where)
    if FULL_FACTORS in adapter.scale_origins:
        # PEFT writes no alpha tensors.
        is_pefts = dialect.scale == "beside the file" and all(key.role != "alpha" for key in keys.values())
        warn_of_full_factors(label, container.metadata, alpha, lacks_config=is_pefts)
    if adapter.scales == [0]:
        raise InputError(
            f"{label} would change nothing: its alpha is 0, by {adapter.scale_origins[0]}.\n"
            "Give the one that it was trained with as --alpha."
        )
    related = [] if settings.configs else checkpoint_settings(files, file)
    if alpha is None and not settings.block_file:
        _warn_of_scales(files, file, container.metadata, adapter, settings, related)
    if (
        adapter.config
        and adapter.config.flag("use_dora")
        and not skip
        and not any(layer.magnitude for layer in adapter.layers.values())
    ):
        raise InputError(
            f"{adapter.config.label} sets use_dora, but {label} has no magnitudes.\nSave the adapter again."
        )
    # PEFT saves a resized module under two names.
    factors = [key for key in keys.values() if key.role not in COPIES]
    whole = len(keys) == len(container.tensors) and len(set(factors)) == len(factors)
    native = alpha is None and whole and not corrected and _is_native(adapter, dialect, settings, file, keys)
    return replace(
        adapter, container=container.format, metadata=container.metadata, native_to=dialect.name if native else None
    )


def _warn_of_absent_modules(listed: Config, modules: Modules, skipped_tensors: Collection[str], label: str) -> None:
    unread = listed.data.keys() - {module for _, module in modules}
    if absent := [module for module in unread if not any(f".{module}." in f".{name}" for name in skipped_tensors)]:
        log.warning("%s lists modules that %s lacks: %s.", listed.label, label, a_few(sorted(absent)))


def _warn_of_scales(
    files: Files, file: str, metadata: dict[str, str], adapter: Adapter, settings: Settings, related: Sequence[Config]
) -> None:
    applied = [config for config in settings.configs.values() if config.label in adapter.scale_origins]
    pairs = [pair for layer in adapter.layers.values() for pair in layer.pairs]
    others = {key: value for key, value in metadata.items() if not (applied and key == HEADER_KEY)}
    warn_of_unused_scales(files, file, others, applied, related, pairs)
    for config in applied:
        warn_of_unmatched_patterns(config, [module.name for module in adapter.modules])


def assemble_adapter(
    label: str, modules: Modules, dialect: Dialect, settings: Settings, naming: Naming, alpha: float | None
) -> Adapter:
    origins: dict[str, set[float]] = {}
    trained: list[TrainedModule] = []
    config = next(iter(settings.configs.values()), None)
    wrapped_class = config.section("auto_mapping").text("base_model_class", "") if config else ""
    for (prefix, module), parts in modules.items():
        unused = dict(parts)
        scales = Scales(settings.config_for(prefix + module), settings.block_file, alpha, origins)
        if dialect is GGUF and is_embedding(module):
            raise InputError(f"{label} adapts {module}, which is not implemented for GGUF.")
        layer = Module(module, unused, scales).layer()
        trained.append(TrainedModule(settings.gguf.renamed(module), prefix.endswith("_"), layer, unused, wrapped_class))

    if repeats := redundant_modules(trained, naming):
        why = "which it also has under diffusers' names. As in diffusers, only those are used"
        log.warning("%s has %s, %s.", label, a_few(repeats, 2), why)
        trained = [module for module in trained if module.name not in repeats]
    layers, base_changes = place(trained, naming, label)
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
        settings.gguf.interleaved,
        modules=trained,
    )


def _is_native(adapter: Adapter, dialect: Dialect, settings: Settings, file: str, keys: Mapping[str, Key]) -> bool:
    """Whether the library whose dialect it is would read all of it, and read it right."""
    plain = not settings.block_file and all(layer.low_rank for layer in adapter.layers.values())
    placed = adapter.layers.keys() | {each.layer for each in adapter.base_changes}
    if not plain or {key.module for key in keys.values()} != placed:
        return False
    if any(
        key.adapter or key.role in ("alpha", "diff", "diff_bias") or re.search(r"lora_(down|up|[AB]$)|dora_scale", name)
        for name, key in keys.items()
    ):
        return False
    prefixes = {key.prefix for key in keys.values()}
    if dialect is PEFT:
        current = adapter.config is not None and adapter.config.has("r") and "enable_lora" not in adapter.config.data
        return current and prefixes == {"base_model.model."} and file == PEFT_WEIGHTS
    return (
        dialect is DIFFUSERS
        and not adapter.base_changes
        and prefixes == {"transformer."}
        and "" not in settings.configs
        and file.endswith(".safetensors")
    )
