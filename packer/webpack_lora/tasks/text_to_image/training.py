"""The examples that a picture site trains on. The runtime pairs the pictures with their captions."""

import re
from itertools import islice
from pathlib import Path

from ...support.errors import InputError
from ..task import Training

_MAX_FILES = 1000
# A site's sample is published, so nothing else in its folder may go along.
_USED = re.compile(
    r"\.(png|jpe?g|jpe|jfif|webp|avif|gif|bmp|hei[cf]|jxl|tiff?|txt|caption)$|^metadata\.(jsonl|csv)$", re.IGNORECASE
)


def _files(data: Path) -> dict[str, Path]:
    remedy = "Give a folder of pictures, with .txt captions or a metadata.jsonl."
    if not data.is_dir():
        raise InputError(f"{data} is a file.\n{remedy}")
    shown = (path for path in data.rglob("*") if not any(part.startswith(".") for part in path.relative_to(data).parts))
    paths = sorted(islice((path for path in shown if _USED.search(path.name) and path.is_file()), _MAX_FILES + 1))
    if not paths or len(paths) > _MAX_FILES:
        raise InputError(f"{data} has {f'over {_MAX_FILES}' if paths else 'no'} pictures and captions.\n{remedy}")
    return {path.relative_to(data).as_posix(): path for path in paths}


TRAINING = Training(_files)
