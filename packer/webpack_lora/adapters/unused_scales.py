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
# Other things have an alpha or a scale too. kohya's tables count the words in captions.
_NOT_THE_ADAPTERS = re.compile(r"scaler|optim|sched|loss|noise|\bema|^ss_(?!network_alpha)", re.IGNORECASE)
_DEEPEST_NESTING = 3


def warn_of_unused_scales(
    files: Files,
    file: str,
    metadata: Mapping[str, str],
    used: Sequence[Config],
    related: Sequence[Config],
    pairs: Sequence[Pair],
) -> None:
    """It is a warning, because a converter may have folded a scale into the factors and kept the record of it."""
    header = f"the header of {files.label(file)}"
    records: dict[str, Mapping[str, object]] = {header: metadata}
    for name in {PEFT_CONFIG, TRAINING_CONFIG} & set(files.names()):
        with suppress(InputError):
            records[files.label(name)] = Config.read(files, name).data
    records |= {each.label: each.data for each in related}
    applied = {config.label for config in used}
    stabilised = any(config.flag("use_rslora") for config in used)
    ranks_and_scales = {(math.sqrt(pair.rank) if stabilised else pair.rank, pair.scale) for pair in pairs}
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


def warn_of_full_factors(label: str, metadata: Mapping[str, str], alpha: float | None, *, lacks_config: bool) -> None:
    """Such a LoKr shows no rank to divide an alpha by, so its scale is 1 unless PEFT's config says otherwise."""
    if lacks_config:
        log.warning("%s has no settings beside it, so its scale is taken as 1. Restore its %s.", label, PEFT_CONFIG)
    elif re.search(r'"rs_lora": *"?true', metadata.get("ss_network_args", ""), re.IGNORECASE):
        log.warning(
            "%s is a LoKr with full factors, so its scale is taken as 1. With rs_lora, LyCORIS trained it at the "
            "square root of ss_network_dim: set its strength to that.",
            label,
        )
    if alpha is not None:
        log.warning("--alpha does not apply to the layers of %s whose LoKr has full factors, and so no rank.", label)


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
        if _NOT_THE_ADAPTERS.search(key):
            continue
        value = written
        with suppress(ValueError, RecursionError):
            value = json.loads(written) if isinstance(written, str) else written
        if type(value) in (int, float) and (_ALPHA.fullmatch(key) or _SCALE.fullmatch(key)):
            yield key, float(str(value))
        elif isinstance(value, dict) and depth < _DEEPEST_NESTING:
            yield from _scales(value, depth + 1)


def _agrees(key: str, value: float, ranks_and_scales: set[tuple[float, float]]) -> bool:
    """A record need only fit one layer, since others may have ranks and alphas of their own."""
    is_alpha = _ALPHA.fullmatch(key)
    return any(math.isclose(value / (rank if is_alpha else 1), scale, rel_tol=1e-2) for rank, scale in ranks_and_scales)
