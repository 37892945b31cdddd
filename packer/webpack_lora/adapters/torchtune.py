"""Corrects the file that torchtune exports for PEFT, which can have the rows of q and k out of order.

torchtune trains most models with the rows of each head interleaved, and its export puts B's back in order. It does
that to Qwen too, which it never interleaves, and it does not do it to a DoRA's magnitudes.
"""

import re
from collections.abc import Mapping
from contextlib import suppress

from ..formats.tensor import Tensor
from ..support.config import Config
from ..support.errors import InputError
from ..support.files import Files
from ..support.progress import log
from .containers.detect import read_container
from .layer import deinterleaved_rows

_OWN_FILE, _BASE_CONFIG = "adapter_model.pt", "config.json"
_BASE_KEY = "base_model_name_or_path"
_SETTINGS = {"r", "lora_alpha", "target_modules", "peft_type"}
_ROTATED_A = re.compile(r".*\.(?P<block>layers\.\d+)\.self_attn\.(?P<layer>[qk]_proj)\.lora_A\.weight")
_MAGNITUDE = "lora_magnitude_vector"


def corrected_tensors(files: Files, tensors: Mapping[str, Tensor], config: Config | None) -> dict[str, Tensor]:
    """Those to use in place of the file's."""
    trained = _trained_ups(files, tensors)
    if not trained or _BASE_CONFIG not in files.names():
        if config and (trained or config.data.keys() - {_BASE_KEY} == _SETTINGS):
            _warn_if_out_of_order(files, tensors, config)
        return {}

    base = Config.read(files, _BASE_CONFIG)
    if base.text("model_type", "").startswith("qwen"):
        corrected = {f"{module}.lora_B.weight": up for module, up in trained.items()}
    else:
        magnitudes = filter(None, (tensors.get(f"{module}.{_MAGNITUDE}") for module in trained))
        corrected = {each.name: _in_order(each, base) for each in magnitudes}
    if corrected:
        log.info("torchtune exported the rows of q_proj and k_proj out of order. They are packed as it trained them.")
    return corrected


def _trained_ups(files: Files, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The B of each q and k, from the copy that torchtune saves under its own names, if these were exported from it."""
    downs = {name: found for name in tensors if (found := _ROTATED_A.fullmatch(name))}
    own: Mapping[str, Tensor] = {}
    if downs and _OWN_FILE in files.names():
        # Another program may have saved anything under that name.
        with suppress(InputError):
            own = read_container(files.path(_OWN_FILE), files.label(_OWN_FILE)).tensors
    ups = {}
    for name, found in downs.items():
        module = name.removesuffix(".lora_A.weight")
        down, up = (own.get(f"{found['block']}.attn.{found['layer']}.lora_{letter}.weight") for letter in "ab")
        if down and up and f"{module}.lora_B.weight" in tensors and down.equals(tensors[name]):
            ups[module] = up
    return ups


def _warn_if_out_of_order(files: Files, tensors: Mapping[str, Tensor], config: Config) -> None:
    base = config.text(_BASE_KEY, "").lower()
    may_be_qwen = "qwen" in base if base else _OWN_FILE in files.names()
    downs = list(filter(_ROTATED_A.fullmatch, tensors))
    if downs and (may_be_qwen or downs[0].replace("lora_A.weight", _MAGNITUDE) in tensors):
        log.warning(
            "%s looks like torchtune's, whose export for Qwen or of a DoRA has rows of q_proj and k_proj out of order. "
            "To correct that, the %s and %s that torchtune saved with it must be beside it, and intact.",
            *(config.label, _OWN_FILE, _BASE_CONFIG),
        )


def _in_order(interleaved: Tensor, base: Config) -> Tensor:
    head = base.integer("head_dim", base.integer("hidden_size") // base.integer("num_attention_heads"))
    if head % 2 or len(interleaved.shape) != 1 or interleaved.size % head:
        raise InputError(
            f"{interleaved.file}: {interleaved.name} does not divide into the heads that {base.label} describes.\n"
            "Give the folder as torchtune wrote it."
        )
    return interleaved.picked(deinterleaved_rows(interleaved.size, head))
