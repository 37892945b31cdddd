"""The examples that a picture site trains on. The runtime pairs the pictures with their captions."""

from itertools import islice
from pathlib import Path

from ...support.errors import InputError
from ..task import Training

_MOST_FILES = 1000


def _files(data: Path) -> dict[str, Path]:
    remedy = "Give a folder of pictures, with .txt captions or a metadata.jsonl."
    if not data.is_dir():
        raise InputError(f"{data} is a file.\n{remedy}")
    shown = (path for path in data.rglob("*") if not any(part.startswith(".") for part in path.relative_to(data).parts))
    paths = sorted(islice(filter(Path.is_file, shown), _MOST_FILES + 1))
    if not paths or len(paths) > _MOST_FILES:
        raise InputError(f"{data} has {f'over {_MOST_FILES}' if paths else 'no'} files.\n{remedy}")
    return {path.relative_to(data).as_posix(): path for path in paths}


TRAINING = Training(_files)
