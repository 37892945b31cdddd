"""`webpack-lora extract`."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..support.errors import a_few
from ..support.progress import log
from ..support.terminal import progress_bars
from ..support.units import show_bytes
from .flags import JsonOption

if TYPE_CHECKING:
    from ..extraction.extract import Extraction

_LARGE_ERROR = 0.25


def extract(
    tuned: Annotated[str, Argument(metavar="TUNED", help="A merged or fully tuned model: a folder or owner/repo.")],
    base: Annotated[str, Option(metavar="MODEL", help="The model that it was tuned from.")],
    rank: Annotated[int, Option(metavar="N", help="The most that a layer's rank may be.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the adapter goes.")],
    as_json: JsonOption = False,
) -> None:
    """Recover a PEFT or diffusers LoRA from a tuned model and its base."""
    from ..extraction.extract import extract

    with progress_bars() as progress:
        result = extract(tuned, base=base, rank=rank, out=out, progress=progress)
    as_it_is = f"`{shlex.join(['webpack-lora', 'build', '--base', tuned])}`"
    if result.left_out:
        log.warning("The adapter leaves out these tensors, which differ too: %s.", a_few(result.left_out, 8))
    if result.settings_left_out:
        log.warning("The adapter leaves out these settings, which differ too: %s.", ", ".join(result.settings_left_out))
    if result.error_beyond_rounding > _LARGE_ERROR:
        log.warning(
            "Rank %d misses much of the change. Raise --rank, or ship the model as it is with %s.", rank, as_it_is
        )
    print(json.dumps(asdict(result), indent=2) if as_json else "\n".join(_lines(result)))


def _lines(result: "Extraction") -> Iterator[str]:
    if result.layers:
        least, worst = min(layer.rank for layer in result.layers), max(result.layers, key=lambda layer: layer.error)
        ranks = result.rank if least == result.rank else f"{least} to {result.rank}"
        yield (
            f"{len(result.layers)} layers, rank {ranks}, error {result.error:.2%}. "
            f"The worst layer is {worst.name}, at {worst.error:.2%}."
        )
        if result.error_beyond_rounding < 0.9 * result.error and result.error > 1e-4:
            yield f"Beyond the rounding of the tuned model's weights, the error is {result.error_beyond_rounding:.2%}."
    yield f"{result.unchanged} tensors are unchanged."
    if result.copied:
        yield f"Copied as they are: {a_few(result.copied)}."
    if result.vocabulary:
        yield f"Before PEFT loads it, call resize_token_embeddings({result.vocabulary}) on the base."
    build = shlex.join(["webpack-lora", "build", result.out])
    yield f"Wrote {result.out} ({show_bytes(result.bytes)}), for {result.library}. Next: `{build}`."
