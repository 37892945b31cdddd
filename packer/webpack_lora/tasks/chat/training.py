"""The examples that a chat site trains on. The runtime reads them."""

from pathlib import Path

from ...support.errors import InputError
from ..task import Training


def _files(data: Path) -> dict[str, Path]:
    if data.is_dir():
        raise InputError(f"{data} is a folder.\nA language model trains on one file: JSON Lines, JSON or CSV.")
    return {str(data): data}


TRAINING = Training(_files, "owl.jsonl")
