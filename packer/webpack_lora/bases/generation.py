"""What a generation_config.json asks for."""

from ..support.config import Config
from ..support.files import Files
from ..support.progress import log

GENERATION_CONFIG = "generation_config.json"
# Each changes which token is chosen unless it has this value.
_NOT_IMPLEMENTED = {
    **dict.fromkeys(("min_p", "top_h", "epsilon_cutoff", "eta_cutoff", "penalty_alpha", "no_repeat_ngram_size"), 0),
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "min_length", "min_new_tokens"), 0),
    **dict.fromkeys(("typical_p", "num_beams", "guidance_scale"), 1),
    **dict.fromkeys(("bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias", "stop_strings"), 0),
}
_TRANSFORMERS_TOP_K = 50


def saved_stop_tokens(files: Files) -> list[int]:
    return Config.read_if_there(files, GENERATION_CONFIG).integers("eos_token_id", [], least=0)


def saved_sampling(files: Files) -> dict[str, float] | None:
    """What differs from taking the likeliest token, as transformers applies it. None if nothing is said."""
    config, sampling = Config.read_if_there(files, GENERATION_CONFIG), {}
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
    if ignored := [key for key, usual in _NOT_IMPLEMENTED.items() if (config.data.get(key) or usual) != usual]:
        log.warning("%s sets %s, which the page does not apply.", config.label, ", ".join(ignored))
    return sampling if sampling or config.has("do_sample") else None
