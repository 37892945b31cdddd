"""The pictures that show what an adapter does, before a visitor downloads anything."""

import hashlib
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from urllib.parse import unquote

from markdown_it import MarkdownIt

from ...adapters.source import AdapterSource
from ...support.errors import InputError
from ...support.progress import log
from ..card_files import card_file, widgets_of
from ..task import ExampleFile, SiteParts
from .references import read_picture

MAX_SAMPLES = 8
_LONGEST_SIDE = 768
# A card often gives one of its own files by its address on the Hub.
_ON_THE_HUB = re.compile(r"https://huggingface\.co/[^/]+/[^/]+/(resolve|blob)/[^/]+/([^?#]+).*")


def sample_files(parts: SiteParts) -> list[ExampleFile]:
    """The user's, or else those of the adapters' model cards. A sample's title is its prompt, if that is known."""
    if "samples" not in parts.options:
        return list(islice(chain.from_iterable(map(_samples_of_card, parts.adapters)), MAX_SAMPLES))
    if len(paths := [Path(each) for each in parts.options["samples"]]) > MAX_SAMPLES:
        raise InputError(f"A page shows at most {MAX_SAMPLES} samples, and {len(paths)} were given.")
    return [_sample(path, _caption_beside(path)) for path in paths]


def _caption_beside(path: Path) -> str:
    try:
        return caption.read_text("utf-8-sig").strip() if (caption := path.with_suffix(".txt")).is_file() else ""
    except UnicodeError as error:
        raise InputError(f"{caption}, the prompt of {path.name}, is not UTF-8.\nSave it as UTF-8.") from error


def _sample(path: Path, prompt: str) -> ExampleFile:
    """As a JPEG, which every service that previews a link takes. None of the file's metadata is published."""
    picture, file = read_picture(path), io.BytesIO()
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    picture.save(file, "JPEG", quality=88, comment=b"")
    name = hashlib.sha256(file.getvalue()).hexdigest()[:12]
    return ExampleFile(prompt, f"assets/examples/{name}.jpg", file.getvalue(), path)


def _named_in_card(adapter: AdapterSource) -> dict[str, str]:
    """Each picture's prompt, by its address: those of the widget, or else the text's own pictures."""
    found = {}
    for widget in widgets_of(adapter):
        output, prompt = widget.get("output"), widget.get("text")
        if isinstance(output, dict) and isinstance(output.get("url"), str):
            # The Hub's LoRA template writes "-" for a picture with no prompt.
            found[output["url"]] = prompt.strip() if isinstance(prompt, str) and prompt != "-" else ""
    inline = (child for token in MarkdownIt().parse(adapter.card.body) for child in token.children or ())
    addresses = (str(child.attrs["src"]) for child in inline if child.type == "image")
    # Any other address is most likely a badge's.
    return found or {each: "" for each in addresses if "//" not in each or _ON_THE_HUB.fullmatch(each)}


def _samples_of_card(adapter: AdapterSource) -> Iterator[ExampleFile]:
    for address, prompt in _named_in_card(adapter).items():
        try:
            yield _sample(card_file(adapter, unquote(_ON_THE_HUB.sub(r"\2", address))), prompt)
        except InputError as error:
            log.warning("A sample of the model card is left out: %s", str(error).splitlines()[0])
