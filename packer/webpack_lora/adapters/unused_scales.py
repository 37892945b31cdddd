"""Warns of each scale that an adapter's files record, and that is not the one used."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from ..support.config import Config
from ..support.errors import InputError, a_few
from ..support.files import Files
from ..support.progress import log
from .layer import Pair
from .locate import PEFT_CONFIG, TRAINING_CONFIG
from .scales import matches

_ALPHA = re.compile(r"(.*\.)?(ss_)?(lora_|network_|linear_)?alpha")
_SCALE = re.compile(r"(.*\.)?(lora_)?scal(e|ing)")
_DEEPEST_NESTING = 3


def warn_of_unused_scales(
    files: Files, file: str, metadata: Mapping[str, str], used: Sequence[Config], pairs: Sequence[Pair]
) -> None:
    """It is a warning, because a converter may have folded a scale into the factors and kept the record of it."""
    header = f"the header of {files.label(file)}"
    records: dict[str, Mapping[str, object]] = {header: metadata}
    for name in {PEFT_CONFIG, TRAINING_CONFIG} & set(files.names()):
        with suppress(InputError):
            records[files.label(name)] = Config.read(files, name).data
    applied = {config.label for config in used}
    ranks_and_scales = {(pair.rank, pair.scale) for pair in pairs}
    for label, record in records.items():
        # A header holds more than the settings that were applied from it.
        if pairs and (label == header or label not in applied):
            unused = {key: value for key, value in _scales(record) if not _agrees(key, value, ranks_and_scales)}
            if unused:
                _warn(label, unused, pairs[0])


def warn_of_unmatched_patterns(config: Config, modules: Sequence[str]) -> None:
    patterns = config.section("alpha_pattern")
    if unmatched := [each for each in patterns.data if not any(matches(patterns, each, name) for name in modules)]:
        log.warning("%s has an alpha_pattern for %s, which matches no module.", config.label, a_few(unmatched))


def _warn(label: str, unused: Mapping[str, float], pair: Pair) -> None:
    key, value = next(iter(unused.items()))
    log.warning(
        "The scale used is %g, though %s records %s. Unless that is already in the factors, give --alpha %g.",
        pair.scale,
        label,
        a_few(f"{key} {value:g}" for key, value in unused.items()),
        value if _ALPHA.fullmatch(key) else value * pair.rank,
    )


def _scales(record: Mapping[str, object], depth: int = 0) -> Iterator[tuple[str, float]]:
    for key, written in record.items():
        value = written
        with suppress(ValueError, RecursionError):
            value = json.loads(written) if isinstance(written, str) else written
        if type(value) in (int, float) and (_ALPHA.fullmatch(key) or _SCALE.fullmatch(key)):
            yield key, float(str(value))
        # kohya's tables count the words in captions.
        elif isinstance(value, dict) and depth < _DEEPEST_NESTING and not key.startswith("ss_"):
            yield from _scales(value, depth + 1)


def _agrees(key: str, value: float, ranks_and_scales: set[tuple[int, float]]) -> bool:
    return any(
        math.isclose(value / divisor, scale, rel_tol=1e-2)
        for rank, scale in ranks_and_scales
        for divisor in ((rank, math.sqrt(rank)) if _ALPHA.fullmatch(key) else (1,))
    )
