"""A site for each way of rounding a base."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from webpack_lora import build
from webpack_lora.calibration import matrices
from webpack_lora.formats.site import Site

ROUNDINGS = (("int8", False), ("int6", False), ("int6", True), ("int4", False), ("int4", True))


def sites(*others: str, **options: Any) -> Iterator[tuple[str, Path]]:
    """Each with the first cells of its row: its flags, and the size of its base with the tokenizer."""
    for quant, calibrate in (*ROUNDINGS, *((each, False) for each in others)):
        yield from _site(f"{quant}{' --calibrate' * calibrate}", quant=quant, calibrate=calibrate, **options)
    # These models are too small to choose bfloat16, and the usual cache holds their calibration in float32.
    with (
        tempfile.TemporaryDirectory() as cache,
        patch.dict(os.environ, WEBPACK_LORA_CACHE=cache),
        patch.object(matrices, "_LEAST_WEIGHTS_FOR_BFLOAT16", 0),
    ):
        if matrices.product_dtype(0, torch.device("cpu")) == torch.bfloat16:
            yield from _site("int4 --calibrate, in bfloat16", quant="int4", calibrate=True, **options)


def _site(label: str, **options: Any) -> Iterator[tuple[str, Path]]:
    with tempfile.TemporaryDirectory() as scratch:
        site = build(measure=False, out=Path(scratch, "site"), **options).out
        size = sum(path.stat().st_size for path in (site / Site(site).base.folder).rglob("*") if path.is_file())
        yield f"| {label} | {size / 1e6:.1f}", site


def divergence_cells(expected: torch.Tensor, found: torch.Tensor) -> str:
    """Both are log-probabilities."""
    divergence = (expected.exp() * (expected - found)).sum(-1).mean()
    return f"{divergence:.4f} | {(expected.argmax(-1) == found.argmax(-1)).float().mean():.1%}"
