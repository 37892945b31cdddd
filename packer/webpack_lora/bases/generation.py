"""What a generation_config.json asks for."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..support.config import Config
from ..support.errors import InputError
from ..support.files import Files
from ..support.progress import log

GENERATION_CONFIG = "generation_config.json"
_SUPPRESSING = ("suppress_tokens", "begin_suppress_tokens")
# Each changes which token is chosen unless it has this value.
_NOT_IMPLEMENTED = {
    **dict.fromkeys(("min_p", "top_h", "epsilon_cutoff", "eta_cutoff", "penalty_alpha", "no_repeat_ngram_size"), 0),
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "min_length", "min_new_tokens"), 0),
    **dict.fromkeys(("typical_p", "num_beams", "guidance_scale", "encoder_repetition_penalty"), 1),
    **dict.fromkeys(("bad_words_ids", *_SUPPRESSING, "sequence_bias", "stop_strings"), 0),
    **dict.fromkeys(("exponential_decay_length_penalty", "encoder_no_repeat_ngram_size", "watermarking_config"), 0),
    **dict.fromkeys(("max_time", "token_healing", "dola_layers", "force_words_ids"), 0),
}
_TRANSFORMERS_TOP_K = 50
DEFAULT_REPLY_LIMIT = 256


def generation_config(files: Files) -> Config:
    return Config.read_if_there(files, GENERATION_CONFIG)


def generation_in_model_config(config: Config) -> Config:
    """transformers takes these where there is no generation_config.json. The whole model's outrank its text model's."""
    stated = {key: value for key, value in config.data.items() if value is not None}
    return Config(config.section("text_config").data | stated, config.label)


def saved_stop_tokens(config: Config) -> list[int]:
    return config.integers("eos_token_id", [], least=0)


def saved_reply_limit(config: Config) -> int | None:
    """`max_length` is left out, since it counts the prompt too."""
    try:
        return config.integer("max_new_tokens") if config.has("max_new_tokens") else None
    except InputError:
        log.warning("%s sets a max_new_tokens that is out of range, and it is not used.", config.label)
        return None


def saved_sampling(config: Config) -> dict[str, float] | None:
    """What differs from taking the likeliest token, as transformers applies it. None if nothing is said."""
    sampling = {}
    if config.flag("do_sample"):
        sampling["temperature"] = config.number("temperature", 1)
        sampling["top_k"] = max(0, config.integer("top_k", _TRANSFORMERS_TOP_K, least=-1))
        sampling["top_p"] = config.number("top_p", 1)
        if sampling["temperature"] < 0:
            config.wrong("temperature", "at least 0")
        if not 0 <= sampling["top_p"] <= 1:
            config.wrong("top_p", "from 0 to 1")
    if (penalty := config.positive("repetition_penalty", 1)) != 1:
        sampling["repetition_penalty"] = penalty
    _warn_of(config, _NOT_IMPLEMENTED, ("forced_bos_token_id", "forced_eos_token_id"))
    return sampling if sampling or config.has("do_sample") else None


def saved_greedy_settings(config: Config) -> dict[str, Any]:
    """For a task that always takes the likeliest token that is not suppressed. What is not stated is left out."""
    lists = {"stop_tokens": "eos_token_id", **{key: key for key in _SUPPRESSING}}
    settings: dict[str, Any] = {ours: config.integers(key, least=0) for ours, key in lists.items() if config.has(key)}
    # `max_length` is left out. Trainers save the one that they scored short clips with, and it would cut windows short.
    if config.has("max_new_tokens"):
        settings["max_new_tokens"] = config.integer("max_new_tokens")
    unused = {key: usual for key, usual in _NOT_IMPLEMENTED.items() if key not in _SUPPRESSING}
    unused |= dict.fromkeys(("no_speech_threshold", "logprob_threshold", "compression_ratio_threshold"), 0)
    unused |= {key: 0 for key in ("do_sample", "condition_on_prev_tokens") if config.flag(key)}
    _warn_of(config, unused | {"repetition_penalty": 1})
    return settings


def _warn_of(config: Config, unused: Mapping[str, int], unused_tokens: Sequence[str] = ()) -> None:
    changed = [key for key, usual in unused.items() if (config.data.get(key) or usual) != usual]
    if ignored := changed + list(filter(config.has, unused_tokens)):
        log.warning("%s sets %s, which the page does not apply.", config.label, ", ".join(ignored))
