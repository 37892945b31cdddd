"""Splits a tensor's name into a wrapper prefix, a module and the part that it plays. Each varies by itself."""

import re
from dataclasses import dataclass, replace

from .modules import Naming

# PEFT's name for an adapter, which a raw state dict keeps.
_NAMED = r"(?:\.(?P<adapter>(?!weight$|bias$)[\w-]+))?"
_OLD_DIFFUSERS = r"(?:_lora|\.lora|\.lora_linear_layer)"
# In order: the first that fits wins.
_ROLES = {
    "down": rf"\.lora_A{_NAMED}\.weight|\.lora_A|\.lora_down\.weight|{_OLD_DIFFUSERS}\.down\.weight|\.weight\.lora_a",
    "up": rf"\.lora_B{_NAMED}\.weight|\.lora_B|\.lora_up\.weight|{_OLD_DIFFUSERS}\.up\.weight|\.weight\.lora_b",
    "down.T": r"\.lora_a",
    "up.T": r"\.lora_b",
    # An embedding's update is transposed, so its A has a column for each row of the table.
    "table_up.T": rf"\.lora_embedding_A{_NAMED}",
    "table_down.T": rf"\.lora_embedding_B{_NAMED}",
    "singular_values": r"\.lora_E",
    "up_bias": rf"\.lora_B{_NAMED}\.bias",
    "alpha": r"\.alpha",
    "magnitude": rf"\.lora_magnitude_vector{_NAMED}(?:\.weight)?|\.dora_scale|\.magnitude|\.m",
    **{f"lokr_w{part}": rf"\.lokr_w{part}{_NAMED}" for part in ("1", "1_a", "1_b", "2", "2_a", "2_b")},
    **{f"hada_w{part}": rf"\.hada_w{part}{_NAMED}" for part in ("1_a", "1_b", "2_a", "2_b")},
    "diff": r"\.diff|\.w_norm",
    "diff_bias": r"\.diff_b|\.b_norm",
    "tokens": rf"(?:\.token_adapter)?\.trainable_tokens_delta{_NAMED}",
    "original_weight": r"\.original_module\.weight",
    "original_bias": r"\.original_module\.bias",
    "weight": rf"(?:(?:\.token_adapter)?\.base_layer|\.modules_to_save{_NAMED})?\.weight",
    "bias": rf"(?:\.base_layer|\.modules_to_save{_NAMED})?\.bias",
    # A tensor with a name of its own, which then stands for its module. PEFT's bias="all" saves any with "bias" in it.
    "parameter": r"(?<=_bias)|(?<=\.A_log)|(?<=_projection_weight)",
}
_PATTERNS = {role: re.compile(rf"(?P<module>[\w./-]+?)(?:{suffix})") for role, suffix in _ROLES.items()}
COPIES = ("weight", "bias", "original_weight", "original_bias", "parameter")
"""The roles of tensors that stand in place of the base's."""

# Left anywhere in a name by torch.compile, FSDP and activation checkpointing.
_WRAPPER = re.compile(r"\b(?:_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
# GPT-2, BLOOM and their kin have a module of their own named "transformer", which is not diffusers' prefix.
_OWN_TRANSFORMER = r"(?!<diffusion>)(?:h|wte|wpe|word_embeddings|ln_f|encoder|blocks|layers)\b"
_PREFIX = (
    r"(?:backbone\.)?(?:module\.|base_model\.model\.|(?:model\.)?diffusion_model\.|unet\.|pipe\.(?:dit\.)?"
    rf"|transformer\.(?!{_OWN_TRANSFORMER})|lora_unet_|lora_transformer_|lycoris_"
    r"|lora_te1?_(?=model_(?:layers|norm|embed_tokens)|layers)"
    r"|(?:text_encoder|te|lora_te|text_encoders\.\w+\.transformer)\.(?=base_model\.|model\.|layers\.))*"
)
_MAX_CHARACTERS = 500
TINKER_HEAD = "model.unembed_tokens"


@dataclass(frozen=True)
class Key:
    prefix: str
    module: str
    """As the trainer names it."""
    role: str
    adapter: str | None


def role_of(name: str) -> str | None:
    return key.role if (key := _split_role(name)) else None


def parse_key(name: str, naming: Naming) -> Key | None:
    if not (key := _split_role(name)):
        return None
    found = re.match(_PREFIX.replace("<diffusion>", naming.diffusion_layers), key.module)
    prefix = found[0] if found else ""
    return replace(key, prefix=prefix, module=key.module.removeprefix(prefix))


def _split_role(name: str) -> Key | None:
    """The module still has its prefix."""
    bare = _WRAPPER.sub("", name)
    for role, pattern in _PATTERNS.items():
        if len(bare) <= _MAX_CHARACTERS and (found := pattern.fullmatch(bare)):
            module = found["module"]
            # Such as a LoCon's middle factor, which must not pass for a copy of the base's weight.
            if role in COPIES and re.search(r"\.(lora|lokr|hada|oft|boft|ia3)_", module):
                return None
            return Key("", module, role, found.groupdict().get("adapter"))
    return None
