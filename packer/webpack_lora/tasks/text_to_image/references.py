"""Reference images, as the harness and the oracle take them."""

import io
import math
import struct
from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

from ...support.errors import InputError
from ...support.failed_downloads import refuse_failed_download
from ...support.pictures import EncodedPicture, encode_picture
from .limits import REFERENCE_LARGEST_AREA, REFERENCE_MAX_ELONGATION, REFERENCE_SHORTEST_SIDE

_ORIENTATION = ExifTags.Base.Orientation


def read_picture(path: Path) -> Image.Image:
    """As a browser shows it on white: upright, and in sRGB."""
    try:
        with Image.open(path) as opened:
            colours = _in_srgb(opened)
            shown = Image.alpha_composite(Image.new("RGBA", colours.size, "white"), colours).convert("RGB")
            # Only this tag is carried over, since Pillow fails on any other that a camera wrote wrongly.
            with suppress(SyntaxError, struct.error):
                shown.getexif()[_ORIENTATION] = opened.getexif().get(_ORIENTATION, 1)
        return ImageOps.exif_transpose(shown)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        if path.is_file():
            refuse_failed_download(path, str(path))
        raise InputError(f"{path} cannot be read as a picture: {error}\nSave it as PNG or JPEG.") from error


def _in_srgb(picture: Image.Image) -> Image.Image:
    """As RGBA."""
    profile = picture.info.get("icc_profile")
    if picture.mode.startswith("I;16"):
        # Pillow's own conversion clips these at 255.
        greys = np.asarray(picture)
        opacity = np.where(greys == picture.info.get("transparency"), 0, 255)
        picture = Image.fromarray(np.dstack([greys >> 8, opacity]).astype(np.uint8))
    converted = picture.convert("RGBA")
    if profile:
        colours = picture.convert({"CMYK": "CMYK", "L": "L", "LA": "L"}.get(picture.mode, "RGB"))
        # A browser, too, ignores a profile that is damaged or is for other channels.
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.profileToProfile(
                colours, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
            converted = Image.merge("RGBA", [*cast(Image.Image, srgb).split(), converted.getchannel("A")])
    return converted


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
