"""Reference images, as the harness and the oracle take them."""

import math
from pathlib import Path

from PIL import Image, ImageOps

from ...support.errors import InputError
from ...support.pictures import EncodedPicture, encode_picture
from .limits import REFERENCE_LARGEST_AREA, REFERENCE_MAX_ELONGATION, REFERENCE_SHORTEST_SIDE


def read_picture(path: Path) -> Image.Image:
    """On white, and upright."""
    try:
        with Image.open(path) as opened:
            upright = ImageOps.exif_transpose(opened).convert("RGBA")
        return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture: {error}\nSave it as PNG or JPEG.") from error


def read_reference(path: Path) -> EncodedPicture:
    """Shrunk as diffusers does it. The runtime crops it."""
    picture = read_picture(path)
    width, height = picture.size
    if min(width, height) < max(REFERENCE_SHORTEST_SIDE, max(width, height) / REFERENCE_MAX_ELONGATION):
        raise InputError(
            f"{path} is {width} x {height}.\n"
            f"Each side must be at least {REFERENCE_SHORTEST_SIDE}, "
            f"and at most {REFERENCE_MAX_ELONGATION} times the other."
        )
    if (scale := math.sqrt(REFERENCE_LARGEST_AREA / (width * height))) < 1:
        picture = picture.resize((int(width * scale), int(height * scale)), Image.Resampling.LANCZOS)
    return encode_picture(picture)


def gradients() -> EncodedPicture:
    """The smallest picture that diffusers takes."""
    down, around = Image.linear_gradient("L"), Image.radial_gradient("L")
    return encode_picture(
        Image.merge("RGB", [down, around, down.rotate(90)]).resize((REFERENCE_SHORTEST_SIDE, REFERENCE_SHORTEST_SIDE))
    )
