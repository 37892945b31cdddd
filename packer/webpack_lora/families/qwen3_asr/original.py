"""The original checkpoint's config and names, which transformers has changed."""

from typing import Any

from ...adapters.modules import ModuleNames
from ...support.config import Config

TOWER, PROJECTOR, BODY, HEAD = "model.audio_tower", "model.multi_modal_projector", "model.language_model", "lm_head"
# The first that matches counts.
_PREFIXES = {
    "thinker.audio_tower.proj1": f"{PROJECTOR}.linear_1",
    "thinker.audio_tower.proj2": f"{PROJECTOR}.linear_2",
    "thinker.audio_tower.": f"{TOWER}.",
    "thinker.model.": f"{BODY}.",
    "thinker.lm_head": HEAD,
}
# Mega-ASR has pairs under both of these names, and adds both to the one module.
MEGA_ASR_NAMES = ModuleNames(renamed_prefixes={"thinker.layers.": "thinker.model.layers."})
TOWER_CLASSES = ModuleNames(submodules={"Qwen3ASREncoder": TOWER, "Qwen3ASRAudioEncoder": "thinker.audio_tower"})
ORIGINAL_NAMES = ModuleNames(
    renamed_prefixes={
        **_PREFIXES,
        "thinker.layers.": f"{BODY}.layers.",
        # Trained on the thinker alone.
        **{theirs.removeprefix("thinker."): ours for theirs, ours in _PREFIXES.items() if "audio_tower" in theirs},
        **{f"model.{module}": f"{BODY}.{module}" for module in ("layers.", "embed_tokens", "norm")},
        # Trained on transformers' model with no head, or on its decoder alone.
        **{f"{path.removeprefix('model.')}.": f"{path}." for path in (BODY, PROJECTOR)},
        **{module: f"{BODY}.{module}" for module in ("layers.", "embed_tokens", "norm")},
    }
)


def is_original(config: Config) -> bool:
    return config.has("thinker_config") and not config.has("text_config")


def original_name(name: str) -> str:
    return next(theirs + name.removeprefix(ours) for theirs, ours in _PREFIXES.items() if name.startswith(ours))


def translated_config(config: Config) -> Config:
    """transformers would load the original without complaint, and use its own defaults for nearly everything."""
    thinker = config.section("thinker_config")
    text, audio = thinker.section("text_config"), thinker.section("audio_config")
    thinker.require_unset("classify_num")
    # Its rotation has three axes, for pictures. Audio and text have one place on all three, so it is the plain one.
    rope = text.section("rope_scaling")
    for key in ("rope_type", "type"):
        rope.require_one_of(key, "default")
    theta = rope.positive("rope_theta", text.positive("rope_theta"))
    tied = text.flag("tie_word_embeddings")
    translated = {
        "architectures": config.data.get("architectures"),
        "quantization_config": config.data.get("quantization_config"),
        "model_type": "qwen3_asr",
        "audio_config": _without(audio, "num_hidden_layers") | {"model_type": "qwen3_asr_encoder"},
        "text_config": _without(text, "rope_scaling", "rope_theta")
        | {"model_type": "qwen3", "rope_parameters": {"rope_type": "default", "rope_theta": theta}},
        "audio_token_id": thinker.integer("audio_token_id", least=0),
        "tie_word_embeddings": tied,
    }
    return Config({key: value for key, value in translated.items() if value is not None}, config.label)


def _without(config: Config, *keys: str) -> dict[str, Any]:
    """The original lists every setting that transformers 4 had, most of them as null."""
    dropped = (*keys, "_name_or_path", "id2label", "label2id")
    return {key: value for key, value in config.data.items() if key not in dropped and value is not None}
