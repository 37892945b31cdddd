"""Goes through a tuned model a tensor at a time, and writes what sets it apart from its base."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..adapters.assemble import LARGEST_RANK
from ..adapters.locate import PEFT_CONFIG
from ..bases.generation import GENERATION_CONFIG
from ..bases.tokenizer import TOKENIZER_FILES
from ..families.registry import family_of
from ..formats.output import staged_output
from ..sources.source import Location, open_source
from ..support.errors import InputError, a_few, explained_os_errors
from ..support.files import folder_bytes
from ..support.progress import Progress, ignore_progress, log
from .decompose import decompose
from .difference import Difference
from .models import Pair, changed_settings, is_one_network, open_models, paired_tensors
from .other_files import card_and_licences, changed_files
from .tensor_file import TensorFile
from .writers import WRITERS, Writer

# Anything else of these names in the folder would be read as a part of the adapter.
_RESERVED = (*(each.weights_file for each in WRITERS.values()), PEFT_CONFIG, GENERATION_CONFIG, *TOKENIZER_FILES)
# An embedding in which no more than this share of the rows changed has had some tokens trained, and the rest frozen.
_FEW_ROWS = 0.25
# Two unrelated matrices differ by 1.4 times the size of either. Tuning moves a matrix by a few hundredths.
_UNRELATED = 0.8


@dataclass(frozen=True)
class Layer:
    name: str
    rank: int
    error: float
    error_beyond_rounding: float


@dataclass(frozen=True)
class Extraction:
    """What `extract` did, which is also its JSON. Errors are Frobenius norms, relative to tuned minus base."""

    out: str
    library: str
    bytes: int
    rank: int
    """The largest of any layer."""
    error: float
    error_beyond_rounding: float
    layers: list[Layer]
    unchanged: int
    """How many tensors are the base's."""
    copied: list[str]
    """The tensors and files that the adapter holds as the tuned model has them."""
    left_out: list[str]
    """The tensors that differ, and that the adapter cannot hold."""
    settings_left_out: list[str]
    vocabulary: int | None
    """The tuned model's, where it is not the base's size."""


@dataclass
class _Findings:
    layers: list[Layer] = field(default_factory=list)
    copies: list[Pair] = field(default_factory=list)
    left_out: list[Pair] = field(default_factory=list)
    unchanged: int = 0
    # Squared norms, over all the layers.
    base: float = 0
    change: float = 0
    missed: float = 0
    missed_beyond_rounding: float = 0


def extract(
    tuned: Location, *, base: Location, rank: int, out: Location, progress: Progress = ignore_progress
) -> Extraction:
    """`rank` is a ceiling: a layer whose update has a lower one gets that."""
    if not 1 <= rank <= LARGEST_RANK:
        raise InputError(f"--rank must be from 1 to {LARGEST_RANK}, not {rank}.")
    with explained_os_errors():
        sources = open_source(tuned), open_source(base)
        models = open_models(*sources)
        architecture, settings = models[1].architecture, changed_settings(*models)
        own_files = changed_files(*models)
        files = own_files | card_and_licences(*sources)
        # The factors are written twice: to a scratch file, and then behind their header.
        needed = 2 * 4 * sum(min(rank, *shape) * sum(shape) for shape in models[0].matrices().values())
        read = [path for source in sources for path in source.local_paths]
        with (
            staged_output(Path(out), expected=list({*files, *_RESERVED}), needs_bytes=needed, sources=read) as staging,
            tempfile.TemporaryFile(dir=staging) as scratch,
        ):
            pairs = paired_tensors(*models)
            writer = WRITERS[family_of(architecture).library](TensorFile(scratch), pairs)
            found = _compare(pairs, architecture.adapted_prefixes, rank, writer, progress)
            _check(found, settings, *(source.label for source in sources), alone=is_one_network(*models))
            writer.finish(staging, found.copies, sources[1])
            scratch.close()
            for name, data in files.items():
                (staging / name).write_bytes(data)
            size = folder_bytes(staging)
    vocabulary = next((pair.tuned.shape[0] for pair in found.copies if pair.resized), None)
    if vocabulary and not architecture.takes_added_tokens:
        log.warning("A site for this model takes no adapter that adds tokens. Give `build` the tuned model as --base.")
    return Extraction(
        str(out),
        writer.library,
        size,
        max((layer.rank for layer in found.layers), default=0),
        _share(found.missed, found.change),
        _share(found.missed_beyond_rounding, found.change),
        found.layers,
        found.unchanged,
        _names(found.copies) + list(own_files),
        _names(found.left_out),
        settings,
        vocabulary,
    )


def _compare(pairs: list[Pair], adapted: Sequence[str], rank: int, writer: Writer, progress: Progress) -> _Findings:
    found, done, total = _Findings(), 0, sum(pair.tuned.size for pair in pairs)
    for pair in pairs:
        _take(pair, pair.prefix in adapted, rank, writer, found)
        done += pair.tuned.size
        progress("Extracting", done, total)
    return found


def _take(pair: Pair, takes_adapters: bool, rank: int, writer: Writer, found: _Findings) -> None:
    """Only here is a tensor in memory."""
    difference = Difference(pair.tuned, pair.base) if pair.base and not pair.resized else None
    if difference and not difference.changed_rows:
        found.unchanged += len(pair.names)
    elif not (pair.planned and takes_adapters):
        found.left_out.append(pair)
    elif not (difference and pair.planned.quantised):
        (found.copies if writer.can_copy(pair) else found.left_out).append(pair)
    elif (
        pair.has_token_rows
        and rank < difference.changed_rows <= _FEW_ROWS * difference.shape[0]
        and writer.can_copy(pair)
    ):
        found.copies.append(pair)
    else:
        parts = decompose(difference, rank)
        writer.add_factors(pair, parts.up, parts.down)
        errors = _share(parts.missed, parts.change), _share(parts.missed_beyond_rounding, parts.change)
        found.layers += [Layer(name.removesuffix(".weight"), len(parts.down), *errors) for name in _names([pair])]
        found.base += difference.base_squared_norm()
        found.change += parts.change
        found.missed += parts.missed
        found.missed_beyond_rounding += parts.missed_beyond_rounding


def _check(found: _Findings, settings: list[str], tuned: str, base: str, *, alone: bool) -> None:
    if not found.layers and not found.copies:
        if lost := _names(found.left_out) + settings:
            whole = "Put it in place of its own in a copy of the pipeline, and give that" if alone else "Give it"
            raise InputError(
                f"{tuned} differs from {base} only in what a LoRA cannot hold: {a_few(lost)}.\n"
                f"{whole} to `webpack-lora build` after --base, to ship it as it is."
            )
        raise InputError(
            f"{tuned} has the weights of {base}, so there is nothing to extract.\n"
            "Check that its adapter was merged before it was saved, and that --base names the model before tuning."
        )
    if (moved := _share(found.change, found.base)) > _UNRELATED:
        log.warning(
            "The layers of %s differ from those of %s by %.0f%% of their size, so that may not be its base.",
            *(tuned, base, 100 * moved),
        )


def _names(pairs: list[Pair]) -> list[str]:
    return [pair.prefix + name for pair in pairs for name in pair.names]


def _share(part: float, whole: float) -> float:
    """From squared norms."""
    return math.sqrt(part / whole) if whole else 0.0
