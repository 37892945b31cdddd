"""A chat site's settings, from its base, its adapters and the user's choices."""

from typing import Any

from ...bases.generation import (
    GENERATION_CONFIG,
    generation_config,
    saved_reply_limit,
    saved_sampling,
    saved_stop_tokens,
)
from ...support.config import Config
from ...support.errors import InputError, a_few
from ...support.progress import log
from ..task import SiteParts
from .options import ChatOptions
from .template_checks import check_template


def chat_settings(parts: SiteParts) -> dict[str, Any]:
    system = _system_prompt(parts)
    check_template(parts, system)
    if words := [each["content"] for each in parts.tokenizer.definition["added_tokens"] if each.get("single_word")]:
        log.warning("The browser ignores single_word, and so also finds %s inside longer words.", a_few(words))
    chosen = {"system": system, "max_new_tokens": _reply_limit(parts)}
    settings = {**parts.base.defaults, **chosen, **generation_settings(parts)}
    return {key: value for key, value in settings.items() if value or key != "sampling"}


def generation_settings(parts: SiteParts) -> dict[str, Any]:
    configs = _adapters_configs(parts)
    return {"stop_tokens": _stop_tokens(parts, configs), "sampling": _sampling(parts, configs)}


def _adapters_configs(parts: SiteParts) -> list[Config]:
    return [generation_config(files) for each in parts.adapters if (files := each.folder_with(GENERATION_CONFIG))]


def _reply_limit(parts: SiteParts) -> int:
    options: ChatOptions = parts.options
    if (given := options.get("max_new_tokens")) is None:
        saved = filter(None, map(saved_reply_limit, _adapters_configs(parts)))
        return next(saved, parts.base.defaults["max_new_tokens"])
    if given < 1:
        raise InputError(f"--max-new-tokens must be at least 1, not {given}.")
    return given


def _system_prompt(parts: SiteParts) -> str | None:
    options: ChatOptions = parts.options
    system, templated = options.get("system"), "chat_template" in parts.tokenizer.settings
    if system is not None and not templated:
        raise InputError(f"{parts.base.source.label} has no chat template, so --system has nowhere to go.")
    if system is None and templated and len(parts.adapters) == 1 and (first := parts.adapters[0]).page_text.system:
        log.info("Using the system prompt in the model card of %s. --system overrides it.", first.source.label)
        return first.page_text.system
    return system or None


def _stop_tokens(parts: SiteParts, configs: list[Config]) -> list[int]:
    saved = [token for config in configs for token in saved_stop_tokens(config)]
    stop_tokens: list[int] = list(dict.fromkeys(saved)) or parts.base.defaults["stop_tokens"]
    # An adapter that teaches a model to chat often brings the token that ends a turn.
    end = parts.tokenizer.settings.get("eos_token")
    unlisted = not stop_tokens or parts.base.architecture.stops_at_eos_token
    if end and (unlisted or end != parts.base.tokenizer().settings.get("eos_token")):
        return sorted({*stop_tokens, parts.tokenizer.ids()[end]})
    return stop_tokens


def _sampling(parts: SiteParts, configs: list[Config]) -> dict[str, float] | None:
    """The first adapter that has any outranks the base."""
    saved = [(config, sampling) for config in configs if (sampling := saved_sampling(config)) is not None]
    for config, sampling in saved:
        if sampling != saved[0][1]:
            log.warning("%s has other sampling settings than the page starts with.", config.label)
    return (saved[0][1] or None) if saved else parts.base.defaults.get("sampling")
