"""A site for each way of rounding a base."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from webpack_lora import build
from webpack_lora.formats.site import Site

ROUNDINGS = (("int8", False), ("int6", False), ("int6", True), ("int4", False), ("int4", True))


def sites(*others: str, **options: Any) -> Iterator[tuple[str, Path]]:
    """Each with the first cells of its row: its flags, and the size of its base with the tokenizer."""
    for quant, calibrate in (*ROUNDINGS, *((each, False) for each in others)):
        with tempfile.TemporaryDirectory() as scratch:
            site = build(quant=quant, calibrate=calibrate, measure=False, out=Path(scratch, "site"), **options).out
            size = sum(path.stat().st_size for path in (site / Site(site).base.folder).rglob("*") if path.is_file())
            yield f"| {quant}{' --calibrate' * calibrate} | {size / 1e6:.1f}", site


def divergence_cells(expected: torch.Tensor, found: torch.Tensor) -> str:
    """Both are log-probabilities."""
    divergence = (expected.exp() * (expected - found)).sum(-1).mean()
    return f"{divergence:.4f} | {(expected.argmax(-1) == found.argmax(-1)).float().mean():.1%}"
