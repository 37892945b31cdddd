"""The outputs of a run, block by block, from either side."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..formats.tensor import Floats

TOKENS = "tokens"
FEATURES = "features"
LOGITS = "lm_head"
DECODED = "vae.decoder"
PICTURE = "picture"
"""The final bytes, one row of the picture to a row."""


def token_difference(actual: ArrayLike, expected: ArrayLike) -> str:
    ours, theirs = ([int(token) for token in np.ravel(tokens)] for tokens in (actual, expected))
    at = next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), min(len(ours), len(theirs)))
    return f"from position {at} the site has {ours[at : at + 4]} and transformers {theirs[at : at + 4]}"


def worst_row(actual: Floats, expected: Floats) -> tuple[int, float]:
    """The row with the largest relative L2 error. One token can hold nearly all of a block's energy."""
    errors = np.linalg.norm(actual.astype(np.float64) - expected, axis=1)
    sizes = np.linalg.norm(expected.astype(np.float64), axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        relative = np.where(errors == 0, 0.0, np.nan_to_num(errors / sizes, nan=np.inf, posinf=np.inf))
    return int(relative.argmax()), float(relative.max())


@dataclass
class Trace:
    """Arrays of [tokens, width], in the order in which they were computed."""

    outputs: dict[str, list[Floats]] = field(default_factory=dict)
    order: list[tuple[str, int]] = field(default_factory=list)
    reply: list[int] = field(default_factory=list)
    """The tokens that a language model went on with."""
    text: str | None = None
    """The same, decoded."""
    rounding: dict[str, float] = field(default_factory=dict)
    """The oracle's own error at each block, for a model whose attention scores may be too large for float32."""

    def add(self, name: str, values: Floats) -> None:
        visits = self.outputs.setdefault(name, [])
        self.order.append((name, len(visits)))
        visits.append(values)

    def joined(self) -> "Trace":
        """One visit to each block, as if a language model had been given all of its text at once."""
        whole = Trace(reply=self.reply, text=self.text)
        for name, visits in self.outputs.items():
            whole.add(name, np.concatenate(visits))
        return whole

    def only(self, *names: str) -> "Trace":
        kept = Trace(reply=self.reply, text=self.text)
        for name, visit in self.order:
            if name in names:
                kept.add(name, self.outputs[name][visit])
        return kept


@dataclass(frozen=True)
class Expected:
    """The oracle's results for one case."""

    packed: Trace
    """With the site's own weights, dequantised."""
    original: Trace | None
    """With the sources' weights: tokens and the end result only."""


@dataclass(frozen=True)
class Expectations:
    """All that the oracle says of a site."""

    cases: list[Expected]
    text: Any
    """The task's own, about the tokenizer."""
