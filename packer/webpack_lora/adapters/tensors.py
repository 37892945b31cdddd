"""Sorts a file's tensors into modules. `--skip` is advised only where what it leaves is still the whole update."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from ..formats.tensor import Tensor
from ..support.errors import InputError, a_few
from ..support.progress import log
from .containers.dtypes import require_float
from .modules import Naming
from .names import COPIES, TINKER_HEAD, Key, parse_key

Modules = dict[tuple[str, str], dict[str, Tensor]]
"""The tensors under each prefix and module name, by role."""

# These follow from the base's config, or serve only VeLoRA's backward pass.
_CONSTANT = re.compile(
    r"(^|\.)(rope_freqs\.weight|rope_factors_(long|short)\.weight|inv_freq|position_ids|lora_velora_embed)$"
)
_TORCHTUNE = re.compile(r"\.lora_[ab]\.weight$")
# Tinker's converter names a tied head after the embedding. PEFT's own factors for an embedding have other names.
_EXPORTED_TINKER_HEAD = re.compile(r"base_model\.model\.model\.(language_model\.)?embed_tokens\.lora_[AB]\.weight")
_ADAPTER_WORDS = re.compile(r"lora|lycoris|lokr|hada|oft|ia3|adapter|prompt", re.IGNORECASE)


def wanted_tensors(tensors: dict[str, Tensor], skip: Sequence[str], label: str) -> dict[str, Tensor]:
    if constants := sorted(filter(_CONSTANT.search, tensors)):
        log.info("Leaving out %s of %s, which is no part of its update.", a_few(constants, 1), label)
    kept = tensors.keys() - set(constants)
    for pattern in skip:
        if dropped := _matching(pattern, list(tensors)):
            log.info("Skipping %d tensors of %s: %s.", len(dropped), label, a_few(sorted(dropped), 1))
        else:
            log.warning("--skip %r matches no tensor of %s.", pattern, label)
        kept -= dropped
    if not kept:
        raise InputError(f"--skip leaves nothing of {label}." if skip else f"{label} holds no trained tensors.")
    return {name: tensor for name, tensor in tensors.items() if name in kept}


def _matching(pattern: str, names: Sequence[str]) -> set[str]:
    return {name for name in names if pattern in name or fnmatchcase(name, f"*{pattern}*")}


def parse_keys(names: list[str], naming: Naming, label: str) -> dict[str, Key]:
    if torchtune := next(filter(_TORCHTUNE.search, names), None):
        raise InputError(
            f"{label} is a LoRA under torchtune's own names, such as {torchtune[:100]!r}, which are not implemented.\n"
            "Give the adapter_model file that torchtune writes for PEFT, with its adapter_config.json."
        )
    keys = {name: key for name in sorted(names) if (key := parse_key(name, naming))}
    unknown = [name[:200] for name in names if name not in keys]
    if all(key.role in (*COPIES, "alpha") for key in keys.values()) and not any(map(_ADAPTER_WORDS.search, unknown)):
        raise InputError(
            f"{label} is not LoRA: it has no factors, only tensors such as {min(names)[:100]!r}.\n"
            "If it is a whole model, give `build --base` or `extract` its folder, as save_pretrained writes it."
        )
    if unknown:
        raise InputError(f"{label} holds tensors that cannot be represented: {a_few(map(repr, unknown))}.")
    if len(adapters := sorted({key.adapter for key in keys.values() if key.adapter})) > 1:
        raise InputError(f"{label} holds several adapters: {a_few(adapters)}.\n{_keeping(adapters, keys)}")
    exported = list(filter(_EXPORTED_TINKER_HEAD.fullmatch, names))
    if exported and all(key.module != "lm_head" for key in keys.values()):
        keys |= {name: replace(keys[name], module=TINKER_HEAD) for name in exported}
        log.warning(
            "%s has a linear layer's factors on embed_tokens, which is how Tinker exports a tied head. "
            "They are applied to the head, as in training.",
            label,
        )
    return keys


def _keeping(adapters: Sequence[str], keys: Mapping[str, Key]) -> str:
    """Advice on keeping the first. An adapter's name may also be a part of another's, or of a module's."""
    flags = []
    for other in adapters[1:]:
        own = {name for name, key in keys.items() if key.adapter == other}
        exact = [each for each in (f".{other}.", f".{other}") if _matching(each, list(keys)) == own]
        if not exact:
            return "Save each by itself, with PEFT's save_pretrained."
        flags.append(f"--skip {exact[0]}")
    return f"Keep one. For {adapters[0]}, add {' '.join(flags)}"


def group(tensors: Mapping[str, Tensor], keys: Mapping[str, Key], label: str) -> Modules:
    modules: Modules = {}
    for name, key in keys.items():
        parts = modules.setdefault((key.prefix, key.module), {})
        if (twin := parts.get(key.role)) and not twin.equals(tensors[name]):
            raise InputError(f"{label} has two different tensors in one role, {twin.name} and {name}.")
        parts[key.role] = tensors[name] if key.role == "alpha" else require_float(tensors[name])
    return modules
