"""The training pictures: Microsoft's Fluent Emoji, in a few poses, on plain backgrounds, and in two styles."""

import io
import json
from collections.abc import Collection
from functools import cache
from pathlib import Path

import numpy as np
import resvg_py
import torch
from PIL import Image, ImageColor

ICONS = Path(__file__).parent / "node_modules/@iconify-json/fluent-emoji-flat/icons.json"
SIDE = 64

# The word in a prompt, and the icon where its name differs.
SUBJECTS = {
    **{word: word for word in ("fox", "panda", "frog", "penguin", "owl", "lion", "koala", "octopus", "turtle")},
    **{word: word for word in ("butterfly", "unicorn", "ghost", "robot", "rocket", "cactus", "mushroom", "sunflower")},
    **{word: word for word in ("strawberry", "avocado", "pizza", "hamburger", "rainbow", "house", "sailboat")},
    "cat": "cat-face",
    "dog": "dog-face",
    "pig": "pig-face",
    "fish": "tropical-fish",
    "whale": "spouting-whale",
    "bee": "honeybee",
    "apple": "red-apple",
    "car": "automobile",
}
BACKGROUNDS = {
    "blue": "#3d8bf2",
    "green": "#3fb36b",
    "red": "#e5484d",
    "yellow": "#ffd94a",
    "pink": "#ffa3cf",
    "purple": "#8452d5",
    "white": "#f4f4f4",
    "black": "#1b1b22",
}
# Degrees of tilt, the share of the picture that the icon takes, and whether it is mirrored.
POSES = ((0, 0.9, False), (0, 0.72, True), (14, 0.82, False), (-14, 0.82, True), (-24, 0.7, False), (24, 0.7, True))
# The model is too small to paint all of these sharply, so it is polished on fewer, and its adapters know only those.
_BLURRIEST = ("unicorn", "house", "rainbow", "fish", "car", "koala", "bee", "pizza")
KEPT_SUBJECTS = [number for number, word in enumerate(SUBJECTS) if word not in _BLURRIEST]
KEPT_POSES = 4
STYLES = ("sunburst", "sepia")
_RAYS = 8


@cache
def _icons() -> dict[str, dict[str, str]]:
    icons: dict[str, dict[str, str]] = json.loads(ICONS.read_bytes())["icons"]
    return icons


def drawn(icon: str, tilt: int, size: float, mirrored: bool) -> Image.Image:
    pose = f"rotate({tilt}) scale({-size if mirrored else size} {size}) translate(-16 -16)"
    body = f'<g transform="{pose}">{_icons()[icon]["body"]}</g>'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-16 -16 32 32">{body}</svg>'
    return Image.open(io.BytesIO(resvg_py.svg_to_bytes(svg_string=svg, width=SIDE, height=SIDE))).convert("RGBA")


@cache
def _sprites() -> torch.Tensor:
    """[subjects, poses, RGBA, SIDE, SIDE], from 0 to 1."""
    sprites = np.array([[np.array(drawn(icon, *pose)) for pose in POSES] for icon in SUBJECTS.values()])
    return torch.from_numpy(sprites).permute(0, 1, 4, 2, 3) / 255


def _rays() -> torch.Tensor:
    along = torch.arange(SIDE) - (SIDE - 1) / 2
    y, x = torch.meshgrid(along, along, indexing="ij")
    pixels_from_an_edge = torch.cos(_RAYS * torch.atan2(y, x)) * torch.hypot(y, x) / _RAYS
    return (pixels_from_an_edge + 0.5).clamp(0, 1)


def _brightness(colours: torch.Tensor) -> torch.Tensor:
    return (colours * torch.tensor([0.3, 0.59, 0.11])[:, None, None]).sum(-3, keepdim=True)


def _sepia(brightness: torch.Tensor) -> torch.Tensor:
    ink, paper = (torch.tensor(tone)[:, None, None] for tone in ((0.2, 0.08, 0.0), (1.0, 0.92, 0.74)))
    return torch.lerp(ink, paper, brightness)


def pictures(styles: Collection[str] = ()) -> torch.Tensor:
    """[subjects, backgrounds, poses, RGB, SIDE, SIDE], from -1 to 1."""
    colours = torch.tensor([ImageColor.getrgb(colour) for colour in BACKGROUNDS.values()]) / 255
    behind = colours[:, None, :, None, None]
    if "sunburst" in styles:
        light = _brightness(behind) > 0.65
        behind = behind + 0.55 * _rays() * (torch.where(light, torch.tensor([1, 0.45, 0.1])[:, None, None], 1) - behind)
    sprites = _sprites()[:, None]
    subject, cover = sprites[..., :3, :, :], sprites[..., 3:, :, :]
    if "sepia" in styles:
        # The subject is darkened and its background paled, or those of one brightness would merge.
        subject, behind = _sepia(_brightness(subject) ** 1.7), _sepia(0.45 + 0.55 * _brightness(behind))
    return 2 * torch.lerp(behind, subject, cover) - 1
