"""Where `run` may save a picture."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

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


def save_picture(picture: Image.Image, path: Path) -> None:
    signature = PngInfo()
    signature.add_text("Software", _SIGNATURE)
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, "PNG", pnginfo=signature)


def _painted_here(path: Path) -> bool:
    try:
        with Image.open(path) as picture:
            return picture.info.get("Software") == _SIGNATURE
    except OSError:
        return False
