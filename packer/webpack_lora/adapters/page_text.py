"""What a page can say about an adapter, from its model card and its file's metadata."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any

from ..sources.model_card import Card
from ..support.config import Config

_MAX_EXAMPLES = 8
# What PEFT, TRL and diffusers write into a card that nobody has filled in.
_BOILERPLATE = re.compile(
    r"Model Card for |Training procedure|Framework versions|This model is a fine-tuned version of|"
    r"This is the model card of|\[More Information Needed\]"
)
_INTRODUCTION = re.compile(r"(model )?(description|details|summary)|about|overview|introduction", re.IGNORECASE)


@dataclass(frozen=True)
class PageText:
    title: str | None = None
    description: str | None = None
    license: str | None = None
    system: str | None = None
    trigger_words: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()

    @classmethod
    def parse(cls, config: Config) -> "PageText":
        title, description, license, system = (config.text(field.name, "") or None for field in fields(cls)[:4])
        return cls(title, description, license, system, *(tuple(config.texts(f.name)) for f in fields(cls)[4:]))

    def __or__(self, other: "PageText") -> "PageText":
        """Fills this one's gaps from the other."""
        return PageText(**{key: value or getattr(other, key) for key, value in vars(self).items()})


def text_from_card(card: Card) -> PageText:
    title, description = _opening(card.body)
    widgets = _tables(card.header.get("widget"))
    messages = [message for widget in widgets for message in _tables(widget.get("messages"))]

    def said_by(role: str) -> list[Any]:
        return [message.get("content") for message in messages if message.get("role") == role]

    # The Hub's LoRA template writes "-" for a picture with no prompt.
    examples = [text for text in _texts([widget.get("text") for widget in widgets] + said_by("user")) if text != "-"]
    return PageText(
        card.text("title") or title,
        card.text("description") or description,
        card.license,
        card.text("system_prompt") or next(iter(_texts(said_by("system"))), None),
        _texts(card.header.get("instance_prompt")),
        tuple(examples[:_MAX_EXAMPLES]),
    )


def text_from_metadata(metadata: Mapping[str, str]) -> PageText:
    """Reads Stability AI's model spec, which kohya and OneTrainer write, and GGUF's general keys."""

    def first(*keys: str) -> str | None:
        return next(iter(_texts([metadata.get(key) for key in keys])), None)

    return PageText(
        title=first("modelspec.title", "general.name"),
        description=first("modelspec.description", "general.description"),
        license=first("modelspec.license", "general.license"),
        trigger_words=_texts(metadata.get("modelspec.trigger_phrase")) or _only_tag(metadata.get("ss_tag_frequency")),
    )


def _only_tag(frequencies: str | None) -> tuple[str, ...]:
    """ai-toolkit records its trigger word as the only caption. kohya's real counts name no trigger."""
    try:
        [tags] = json.loads(frequencies or "").values()
        [tag] = tags.keys()
    except (ValueError, AttributeError, RecursionError):
        return ()
    return _texts(tag)


def _texts(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    return tuple(dict.fromkeys(item.strip() for item in items if isinstance(item, str) and item.strip()))


def _tables(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _opening(markdown: str) -> tuple[str | None, str | None]:
    """A card's main heading, and the first paragraph of its introduction."""
    title = None
    for tag, text in _blocks(markdown) if markdown else ():
        if tag == "h1" and title is None:
            title = "" if _BOILERPLATE.search(text) else text
        elif tag != "p" and not _INTRODUCTION.fullmatch(text):
            break
        elif tag == "p" and text and not _BOILERPLATE.search(text):
            return title or None, text
    return title or None, None


def _blocks(markdown: str) -> Iterator[tuple[str, str]]:
    """The headings and paragraphs outside lists and quotes, as plain text."""
    # Imported here because Pyodide takes a while to compile it.
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    for opening, inline in pairwise(tokens):
        if opening.type in ("heading_open", "paragraph_open") and opening.level == 0:
            pieces = (
                " " if child.type.endswith("break") else child.content if child.type in ("text", "code_inline") else ""
                for child in inline.children or ()
            )
            yield opening.tag, "".join(pieces).strip()
