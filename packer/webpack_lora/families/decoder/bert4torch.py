"""A language model that bert4torch_config.json describes."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from ...bases.checkpoint import CONFIG
from ...bases.component import MAX_LAYERS, Component
from ...sources.source import Source
from ...support.config import Config
from ...support.files import Files, LocalFiles
from ..family import DescribedBase
from .names import bert4torch_modules

CONFIG_FILE = "bert4torch_config.json"
_SAME_KEYS = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
    "hidden_act",
    "max_position_embeddings",
    "rope_theta",
    "rope_scaling",
    "rope_parameters",
    "tie_word_embeddings",
    "attention_bias",
    "mlp_bias",
    "bos_token_id",
    "eos_token_id",
)
_OTHER_KEYS = {
    "multi_query_group_num": "num_key_value_heads",
    "attention_head_size": "head_dim",
    "tie_emb_prj_weight": "tie_word_embeddings",
    "layer_norm_eps": "rms_norm_eps",
}


Planner = Callable[[Component], dict[str, Any]]


def describes(source: Source, known_types: Collection[str]) -> bool:
    """A folder often has both configs. Only bert4torch's can say that the tensors have other names."""
    files, chosen = source.files, source.file
    if chosen in (CONFIG, CONFIG_FILE) or CONFIG_FILE not in files.names():
        return chosen == CONFIG_FILE
    model_type = Config.read_if_there(files, CONFIG).text("model_type", "")
    return model_type not in known_types or Config.read(files, CONFIG_FILE).has("mapping")


def plan(files: Files, plan_network: Planner) -> tuple[Component, dict[str, Any]]:
    theirs = Config.read(files, CONFIG_FILE)
    part = Component("", files, as_transformers(theirs), stored_names=stored_names(theirs))
    model = plan_network(part)
    if pairs_are_adjacent(theirs):
        # It goes into the shipped config too, from which the oracle learns it.
        model["rope_pairs"], part.config.data["rope_rank"] = "adjacent", "adjacent"
    return part, model


def describe(config: Config, plan_network: Planner) -> DescribedBase | None:
    if not {"model", "hidden_size"} <= config.data.keys() or "model_type" in config.data:
        return None
    part = Component("", LocalFiles(Path()), as_transformers(config))
    plan_network(part)
    renamed = sum(ours != theirs for ours, theirs in stored_names(config).items())
    notes = [
        f"{renamed} tensors have other names than in transformers.",
        f"RoPE turns {'neighbours' if pairs_are_adjacent(config) else 'the halves of a head'}.",
    ]
    return DescribedBase("bert4torch", part, notes)


def as_transformers(config: Config) -> Config:
    """The same model's config.json."""
    config.require_one_of("model", "llama", "qwen2")
    config.require_one_of("norm_head", False)
    config.require_one_of("use_logn_attn", False)
    config.require_one_of("sliding_window", False)
    config.require_one_of("attention_key_size", config.data.get("attention_head_size"))
    config.require_one_of("pos_emb_type", "rotary")
    config.require_one_of("p_bias", "rotary")
    if config.integer("segment_vocab_size", 0, least=0):
        config.unsupported("segment_vocab_size")
    # Its default has changed between releases.
    config.positive("layer_norm_eps")
    data = {"model_type": config.text("model")}
    if config.text("model") == "llama" and config.flag("use_bias"):
        config.unsupported("use_bias")
    data |= {ours: config.data[theirs] for theirs, ours in _OTHER_KEYS.items() if config.has(theirs)}
    data |= {key: config.data[key] for key in _SAME_KEYS if config.has(key)}
    data.setdefault("num_key_value_heads", config.data.get("num_attention_heads", ""))
    if (generation := config.section("generation_config")).has("end_id"):
        data["eos_token_id"] = generation.data["end_id"]
    return Config(data, config.label)


def pairs_are_adjacent(config: Config) -> bool:
    """Whether RoPE turns neighbours, where transformers turns the two halves of a head."""
    rope = config.section("rope_parameters") if config.section("rope_parameters").has("rope_rank") else config
    rope.require_one_of("rope_rank", "adjacent", "updown", "rotate_half")
    return rope.text("rope_rank", "adjacent") == "adjacent"


def stored_names(config: Config) -> dict[str, str]:
    """The checkpoint's name for each of transformers' that the config maps."""
    # It may map more layers than the model has, which does no harm.
    mapping, modules = config.section("mapping"), bert4torch_modules(MAX_LAYERS)
    names = {}
    for key in mapping.data:
        module, _, kind = key.rpartition(".")
        if module not in modules:
            mapping.unsupported(key)
        names[f"{modules[module]}.{kind}"] = mapping.text(key)
    return names
