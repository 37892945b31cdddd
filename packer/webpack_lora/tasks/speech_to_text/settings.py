"""A speech site's settings, from its base, its adapters and the user's choices."""

from collections.abc import Mapping
from typing import Any

from ...families.family import SpeechFamily
from ...families.registry import family_of
from ...families.speech.languages import NAMES, language_code, language_of_cards
from ...support.errors import InputError
from ...support.progress import log
from ..task import SiteParts
from .options import Request

DETECT = "auto"
REQUEST_DEFAULTS = {"language": None, "translate": False, "timestamps": False}


def settings_from_files(parts: SiteParts) -> dict[str, Any]:
    """The first adapter that states a setting outranks the others, and the base."""
    family, model = family_of(parts.base.architecture), parts.base.architecture.model
    assert isinstance(family, SpeechFamily)
    settings = {**REQUEST_DEFAULTS, "suppress_tokens": [], "begin_suppress_tokens": [], **parts.base.defaults}
    for adapter in reversed(parts.adapters):
        settings |= family.adapter_settings(adapter, model)
    return settings


def speech_settings(parts: SiteParts) -> dict[str, Any]:
    if parts.options.get("examples"):
        raise InputError(f"{parts.base.source.label} takes recordings, not prompts.\nGive them with --example-audio.")
    settings, model = settings_from_files(parts), parts.base.architecture.model
    if settings["language"] is None and "language" not in parts.options:
        settings["language"] = _announced_language(parts)
    return with_request(settings, parts.options, model, parts.base.source.label)


def with_request(settings: Mapping[str, Any], asked: Request, model: Mapping[str, Any], label: str) -> dict[str, Any]:
    chosen = {**settings, **{key: value for key, value in asked.items() if key in REQUEST_DEFAULTS}}
    if (language := asked.get("language")) is not None:
        chosen["language"] = _checked_language(language, model["languages"], label)
    if chosen["translate"] and not model["translates"]:
        raise InputError(f"{label} cannot translate.\nLeave out --translate.")
    if chosen["timestamps"] and not model["has_timestamps"]:
        raise InputError(f"{label} writes no timestamps, so its segments are whole windows.\nLeave out --timestamps.")
    return chosen


def _checked_language(given: str, languages: Mapping[str, str], label: str) -> str | None:
    code = language_code(given, languages)
    if code or given.lower() == DETECT or (not languages and language_code(given, NAMES) == "en"):
        return code
    known = f"It has: {', '.join(sorted(languages))}." if languages else "It transcribes English only."
    raise InputError(f"{label} has no language {given!r}.\n{known}")


def _announced_language(parts: SiteParts) -> str | None:
    code = language_of_cards([each.card for each in parts.adapters], parts.base.architecture.model["languages"])
    if code:
        log.info("Language: %s, as the model card says. `--language auto` detects it instead.", NAMES.get(code, code))
    elif parts.adapters and parts.base.architecture.model["languages"]:
        log.info("Language: detected in each recording. If the adapter is for one language, give it with --language.")
    return code
