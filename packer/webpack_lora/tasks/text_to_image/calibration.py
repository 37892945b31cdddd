"""The prompts that a picture model is calibrated on. The built-in ones are model-written."""

from pathlib import Path

from ...support.config import Config
from ...support.errors import InputError
from ..records import read_records

_BUILT_IN = Path(__file__).with_name("calibration-prompts.txt")
_KEYS = ("prompt", "text", "caption")


def read_prompts(path: Path | None) -> list[str]:
    return [_prompt(record) for record in read_records(path or _BUILT_IN)]


def _prompt(record: Config) -> str:
    if not (keys := list(filter(record.has, _KEYS))):
        raise InputError(f"{record.label} has none of {', '.join(_KEYS)}.")
    return next(filter(None, map(record.text, keys)), "")
