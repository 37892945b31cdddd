"""Asks the harness for a reply."""

from collections.abc import Callable, Mapping
from typing import Any

from ...formats.site import Site
from ...support.config import Config
from ...support.errors import InputError
from ...support.files import LocalFiles
from ..harness import Harness, without_none


def reply(
    harness: Harness, options: Mapping[str, object], on_text: Callable[[str], None] = lambda text: None
) -> dict[str, Any]:
    """Returns `text`, and `token_ids` with the token that stopped the reply."""
    result = harness.call("reply", {"options": without_none(options)}, lambda query, body: on_text(body.decode()))
    return {"text": result["text"], "token_ids": result["tokens"]}


def text_options(prompt: str, *, raw: bool) -> dict[str, Any]:
    return {"prompt": prompt} if raw else {"messages": [{"role": "user", "content": prompt}]}


def case_input(site: Site, case: Config) -> dict[str, Any]:
    if not case.has("messages"):
        return text_options(case.text("prompt"), raw=case.flag("raw") or not template_of(site))
    if case.has("prompt") or case.flag("raw"):
        raise InputError(f"{case.label} has messages, so it takes neither prompt nor raw.")
    if not template_of(site):
        raise InputError(f"{case.label} has messages, and this model has no chat template.\nGive it a prompt.")
    messages = case.sections("messages") or case.wrong("messages", "a list of at least one message")
    for message in messages:
        message.refuse_unknown_keys(("role", "content"))
    return {"messages": [{key: message.text(key) for key in ("role", "content")} for message in messages]}


def template_of(site: Site) -> str:
    """Empty where the model has no chat template."""
    return Config.read(LocalFiles(site.tokenizer), "tokenizer_config.json").text("chat_template", "")
