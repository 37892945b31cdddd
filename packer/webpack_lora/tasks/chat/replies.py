"""Asks the harness for a reply."""

from collections.abc import Callable, Mapping
from typing import Any

from ...formats.site import Site
from ...support.config import Config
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


def template_of(site: Site) -> str:
    """Empty where the model has no chat template."""
    return Config.read(LocalFiles(site.tokenizer), "tokenizer_config.json").text("chat_template", "")
