"""A small random model of each family of language models, with every setting that changes its forward pass."""

import copy
import re

import torch
from support import models
from transformers import AutoConfig, AutoModelForImageTextToText
from transformers.pytorch_utils import Conv1D

WINDOW = 11
SLIDING, FULL = "sliding_attention", "full_attention"
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 6.0, "original_max_position_embeddings": 10}
LONG_ROPE = {
    "rope_type": "longrope",
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0, 1.2, 1.5],
    "long_factor": [2.0, 5.0, 9.0],
}
GRANITE = {"embedding_multiplier": 3, "attention_multiplier": 0.1, "residual_multiplier": 0.6, "logits_scaling": 0.7}
GEMMA3 = {
    "head_dim": 12,
    "query_pre_attn_scalar": 200,
    "sliding_window": WINDOW,
    "layer_types": [SLIDING, FULL, SLIDING],
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
GEMMA4 = {
    "head_dim": 12,
    "global_head_dim": 16,
    "sliding_window": WINDOW,
    "final_logit_softcapping": 3.0,
    "num_hidden_layers": 4,
    "layer_types": [SLIDING, FULL, SLIDING, FULL],
}
QWEN3_5 = {
    "head_dim": 16,
    "layer_types": ["linear_attention", FULL, "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 12,
    "linear_value_head_dim": 15,
}
_PIXTRAL = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 28,
}
_VISION = {
    "mistral3": _PIXTRAL | {"model_type": "pixtral", "head_dim": 8, "patch_size": 14},
    "gemma3": _PIXTRAL | {"patch_size": 7},
    "gemma4": None,
    "qwen3_5": {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "out_hidden_size": 48},
}

# The type of the text model, its settings, and the type of any whole model that it lies in.
CASES = {
    "Mistral": ("mistral", {"sliding_window": WINDOW}, None),
    "Ministral": (
        "ministral",
        {"sliding_window": WINDOW, "head_dim": 12, "layer_types": [FULL, SLIDING, SLIDING]},
        None,
    ),
    "Ministral 3": (
        "ministral3",
        {"head_dim": 12, "rope_parameters": YARN | {"llama_4_scaling_beta": 0.4}},
        "mistral3",
    ),
    "Qwen2 with YaRN and windows": (
        "qwen2",
        {"rope_parameters": YARN, "use_sliding_window": True, "sliding_window": WINDOW, "max_window_layers": 2},
        None,
    ),
    "Phi-4-mini": (
        "phi3",
        {"num_attention_heads": 6, "rope_parameters": LONG_ROPE, "original_max_position_embeddings": 6},
        None,
    ),
    "SmolLM3": ("smollm3", {"no_rope_layer_interval": 2}, None),
    "Granite 3": ("granite", GRANITE | {"attention_bias": True, "mlp_bias": True}, None),
    "Granite 4": (
        "granitemoehybrid",
        GRANITE
        | {"layer_types": ["attention"] * 3, "num_local_experts": 0, "shared_intermediate_size": 72}
        | {"position_embedding_type": "rope", "mamba_n_heads": 4, "tie_word_embeddings": True},
        None,
    ),
    "Gemma 3": ("gemma3_text", GEMMA3, "gemma3"),
    "Gemma 4 E": (
        "gemma4_text",
        GEMMA4 | {"num_kv_shared_layers": 2, "use_double_wide_mlp": True, "hidden_size_per_layer_input": 10},
        "gemma4",
    ),
    "Gemma 4": ("gemma4_unified_text", GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}, None),
    "LFM2": ("lfm2", {"full_attn_idxs": [1], "conv_bias": True, "block_multiple_of": 8}, None),
    "Qwen3.5": ("qwen3_5_text", QWEN3_5, "qwen3_5"),
    "GPT-2": ("gpt2", {"n_inner": 80}, None),
}


def network(name, whole=True):
    kind, settings, whole_kind = CASES[name]
    settings = {"pad_token_id": 0, "bos_token_id": 1} | settings
    if kind == "gemma4_text":
        settings["vocab_size_per_layer_input"] = len(models.tokenizer()) + 3
    model = models.language_model(kind, **copy.deepcopy(settings))
    if whole and whole_kind:
        tied = model.config.tie_word_embeddings
        parts = {"text_config": model.config, "vision_config": _VISION[whole_kind], "tie_word_embeddings": tied}
        text, model = model, AutoModelForImageTextToText.from_config(AutoConfig.for_model(whole_kind, **parts))
        model.model.language_model.load_state_dict(text.model.state_dict())
        model.lm_head.load_state_dict(text.lm_head.state_dict())
    return _conditioned(model.eval())


@torch.no_grad()
def _conditioned(model):
    """Moves weights that `randomise` leaves where a mistake would hide, or where rounding would swamp all else."""
    for name, tensor in model.state_dict().items():
        if name.endswith("A_log"):
            tensor.copy_(torch.linspace(-6, -1, len(tensor)))
        elif name.endswith("q_norm.weight") and "gemma4" in model.config.model_type:
            tensor.mul_(0.3)
    return model


def text_layers(model):
    """The linear layers that text goes through."""
    linear = (torch.nn.Linear, Conv1D)
    found = [name for name, module in model.named_modules() if isinstance(module, linear)]
    return [name for name in found if not re.search("vision|visual|multi_modal", name)]


def save(folder, name, whole=True, **saving):
    network(name, whole).save_pretrained(folder, **saving)
    models.tokenizer().save_pretrained(folder)
    return folder


def save_adapter(folder, name, base, whole=True, **settings):
    model = network(name, whole)
    return models.save_peft_adapter(folder, model, base, **{"target_modules": text_layers(model)} | settings)
