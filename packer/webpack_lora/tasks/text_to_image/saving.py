"""Where `run` may save a picture, and the settings that it carries."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlencode

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ...formats.site import Site
from ...formats.update import Strength
from ...support.errors import InputError

_SIGNATURE = "webpack-lora"


def picture_path(wanted: Path | None, references: Sequence[Path]) -> Path:
    """Where the picture may go. Nothing is replaced but a picture that `run` wrote, and then only by name."""
    if wanted is None:
        numbered = (Path(f"picture-{number}.png") for number in itertools.count(2))
        return next(path for path in itertools.chain([Path("picture.png")], numbered) if not path.exists())
    if wanted.suffix.lower() != ".png":
        raise InputError(f"--out must name a .png file, not {wanted}.")
    if wanted.exists() and not _painted_here(wanted):
        raise InputError(f"{wanted} exists, and webpack-lora did not write it.\nMove it, or choose another --out.")
    if wanted.exists() and any(map(wanted.samefile, references)):
        raise InputError(f"{wanted} is being edited, and would be lost.\nChoose another --out.")
    return wanted


def link_of(site: Site, stack: Mapping[str, Strength], settings: Mapping[str, object]) -> str:
    """As the page's own links have them. A block's slider there is its share of the adapter's."""
    fields = dict(settings)
    for adapter in site.adapters:
        strength = stack.get(adapter.name, 0)
        blocks = strength if isinstance(strength, Sequence) else []
        fields[f"use.{adapter.name}"] = int(bool(strength))
        fields[f"strength.{adapter.name}"] = 1 if blocks else strength or adapter.strength
        fields |= {f"block{number}.{adapter.name}": share for number, share in enumerate(blocks, 1)}
    return urlencode(fields)


def save_picture(picture: Image.Image, path: Path, link: str) -> None:
    texts = PngInfo()
    texts.add_text("Software", _SIGNATURE)
    texts.add_text(_SIGNATURE, link)
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, "PNG", pnginfo=texts)


def _painted_here(path: Path) -> bool:
    try:
        with Image.open(path) as picture:
            return picture.info.get("Software") == _SIGNATURE
    except OSError:
        return False
