"""Corrects the file that torchtune exports for PEFT, which has some rows of q and k out of order.

torchtune trains most models with the rows of each head interleaved, and its export puts B's back in order. It does
that to Qwen too, which it never interleaves, and it leaves out a DoRA's magnitudes.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from ..formats.tensor import Tensor
from ..support.config import Config
from ..support.errors import InputError
from ..support.files import Files
from ..support.progress import log
from .containers.detect import read_container
from .layer import deinterleaved_rows

_OWN_FILE, _BASE_CONFIG = "adapter_model.pt", "config.json"
_SETTINGS = {"r", "lora_alpha", "target_modules", "peft_type", "base_model_name_or_path"}
_ROTATED = re.compile(r"base_model\.model\.model\.(layers\.\d+)\.self_attn\.([qk]_proj)\.(.+)")
_OWN_ROLES = {"lora_B.weight": "lora_b.weight", "lora_magnitude_vector": "magnitude"}


def corrected_tensors(files: Files, tensors: Mapping[str, Tensor], config: Config | None) -> dict[str, Tensor]:
    """Those to use in place of the file's. They come from the copy that torchtune saves under its own names."""
    rotated = {name: found for name in tensors if (found := _ROTATED.fullmatch(name)) and found[3] in _OWN_ROLES}
    own = _own_tensors(files) if rotated else {}
    trained = {name: own.get(f"{at[1]}.attn.{at[2]}.{_OWN_ROLES[at[3]]}") for name, at in rotated.items()}
    if not any(trained.values()):
        if rotated and config:
            _warn_of_lone_export(config)
        return {}

    base = Config.read(files, _BASE_CONFIG)
    is_qwen = base.text("model_type", "").startswith("qwen")
    corrected = {
        name: replace(tensor if is_qwen else _in_order(tensor, base), name=name)
        for name, tensor in trained.items()
        if tensor and name.endswith("lora_B.weight" if is_qwen else "lora_magnitude_vector")
    }
    if corrected:
        log.info("torchtune's export has rows of q_proj and k_proj out of order, so those come from %s.", _OWN_FILE)
    return corrected


def _own_tensors(files: Files) -> dict[str, Tensor]:
    if {_OWN_FILE, _BASE_CONFIG} <= set(files.names()):
        # Another program may have saved anything under that name.
        with suppress(InputError):
            return read_container(files.path(_OWN_FILE), files.label(_OWN_FILE)).tensors
    return {}


def _warn_of_lone_export(config: Config) -> None:
    if config.data.keys() == _SETTINGS and "qwen" in config.text("base_model_name_or_path", "").lower():
        log.warning(
            "%s looks like torchtune's, which exports Qwen's q_proj and k_proj with their rows out of order. "
            "If it is, give the whole folder that torchtune wrote, with its %s and %s.",
            *(config.label, _OWN_FILE, _BASE_CONFIG),
        )


def _in_order(interleaved: Tensor, base: Config) -> Tensor:
    head = base.integer("head_dim", base.integer("hidden_size") // base.integer("num_attention_heads"))
    if head % 2 or interleaved.size % head:
        base.wrong("hidden_size", f"that of the model that {interleaved.file} was trained on")
    return interleaved.picked(deinterleaved_rows(interleaved.size, head))
