"""Splits a tensor's name into the layer that it adapts and the part that it plays."""

import re
from dataclasses import dataclass

_KEY = re.compile(
    r"(?P<prefix>(?:base_model\.model\.|transformer\.(?=.*))*)(?P<layer>.+)\.lora_(?P<role>[AB])(?:\.[^.]+)?\.weight"
)


@dataclass(frozen=True)
class Key:
    dialect: str
    layer: str
    role: str


def parse_key(name: str) -> Key | None:
    match = _KEY.fullmatch(name)
    if not match:
        return None
    dialect = "PEFT" if match["prefix"].startswith("base_model") else "diffusers"
    return Key(dialect, match["layer"], {"A": "down", "B": "up"}[match["role"]])
