"""A picture as JSON, which is how it travels to the browser and into a record's fingerprint."""

import base64
from typing import Any

from PIL import Image

EncodedPicture = dict[str, Any]


def encode_picture(picture: Image.Image) -> EncodedPicture:
    return {"width": picture.width, "rgba": base64.b64encode(picture.convert("RGBA").tobytes()).decode()}


def decode_picture(encoded: EncodedPicture) -> Image.Image:
    pixels = base64.b64decode(encoded["rgba"])
    return Image.frombytes("RGBA", (encoded["width"], len(pixels) // 4 // encoded["width"]), pixels).convert("RGB")
