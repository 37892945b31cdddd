"""Whether two tokenizers would act alike in a site."""

from typing import Any

from .tokenizer import Tokenizer

_PADDING = ("pad_token", "padding_side", "truncation_side")


def tokenizer_difference(a: Tokenizer, b: Tokenizer, *, pads_prompts: bool) -> str | None:
    """Names the first part in which they differ. Trainers often change the padding, which few models then use."""
    padded = pads_prompts or any("pad_token" in each.settings.get("chat_template", "") for each in (a, b))
    pads = set() if padded else {each.settings.get("pad_token") for each in (a, b)}
    ours, theirs = (_parts(each, pads, padded=padded) for each in (a, b))
    return next((name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)), None)


def _without(step: Any, *unused: str) -> Any:
    """A step, less those settings of a byte-level one that change no token and no text."""
    if isinstance(step, list):
        return [_without(each, *unused) for each in step]
    if not isinstance(step, dict):
        return step
    dropped = unused if step.get("type") == "ByteLevel" else ()
    return {key: _without(value, *unused) for key, value in step.items() if key not in dropped}


def _parts(tokenizer: Tokenizer, pads: set[str | None], *, padded: bool) -> dict[str, Any]:
    definition, settings = tokenizer.definition, dict(tokenizer.settings)
    model = dict(definition["model"])
    # Only the model's own unknown token stands in for text.
    if "unk_token" not in settings.get("chat_template", ""):
        settings.pop("unk_token", None)
    # A pad token that the model also meets elsewhere is no mere padding.
    others = [str(value) for key, value in settings.items() if key not in _PADDING]
    unused = {pad for pad in pads if pad and not any(pad in other for other in others)}
    # Where there was no post-processor, transformers 5 saves a template with no tokens of its own.
    # A byte-level one only moves offsets.
    after = definition.get("post_processor") or {}
    adds_nothing = after.get("special_tokens") == {} or after.get("type") == "ByteLevel"
    return {
        "vocabulary": model.pop("vocab"),
        "merges": [merge.split(" ") if isinstance(merge, str) else merge for merge in model.pop("merges", [])],
        "model": {key: value for key, value in model.items() if value},
        "added tokens": [token for token in definition["added_tokens"] if token["content"] not in unused],
        "normalizer": definition.get("normalizer"),
        "pre_tokenizer": _without(definition.get("pre_tokenizer"), "trim_offsets"),
        "decoder": _without(definition.get("decoder"), "trim_offsets", "add_prefix_space", "use_regex"),
        "post_processor": None if adds_nothing else after or None,
        **{key: value for key, value in settings.items() if padded or key not in _PADDING},
    }
