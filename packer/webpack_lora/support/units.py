"""Sizes and times as people write them."""

import re

from .errors import InputError

_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def parse_bytes(size: int | str) -> int:
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *((?:[kmg]i?)?)b?", str(size).strip().lower())
    if not match:
        raise InputError(f"{size!r} is not a size. Write one such as 96MiB or 25MB.")
    return int(float(match[1]) * _BYTES[match[2]])


def show_bytes(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} bytes"


def show_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


def parse_picture_size(size: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})(?: *[x\u00d7] *(\d{1,9}))?", size.strip().lower())
    if not match:
        raise InputError(f"{size!r} is not a picture size. Write one such as 512x512.")
    return int(match[1]), int(match[2] or match[1])
