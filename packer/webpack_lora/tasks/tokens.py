"""What the tasks that write tokens share: their options, their measure of loss, and when two replies tie."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

import numpy as np

from ..formats.tensor import Floats
from ..oracle.trace import LOGITS, Trace
from ..support.options import INTEGER, LIMIT, Option
from .task import PackingLoss, RoundingCost

_MAX_ROUNDING_KL = 0.005
# Two tokens tie if their logits are within this many times the browser's own error.
_TIE_MARGIN = 4


class LengthInput(TypedDict, total=False):
    max_new_tokens: Annotated[int, Option(INTEGER, "The most tokens in a reply or a window of audio.", "N")]


class DivergenceLimit(TypedDict, total=False):
    max_kl: Annotated[
        float | None, Option(LIMIT, "Fail if the KL divergence from the original weights is higher.", "X")
    ]


def divergence(actual: Floats, expected: Floats) -> tuple[float, float]:
    """KL(expected, actual) in nats, and top-1 agreement, each a mean over positions."""

    def log_softmax(logits: Floats) -> Floats:
        shifted = logits - logits.max(axis=1, keepdims=True)
        result: Floats = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
        return result

    p, q = log_softmax(expected), log_softmax(actual)
    kl = float((np.exp(p) * (p - q)).sum(axis=1, dtype=np.float64).mean())
    return kl, float((actual.argmax(axis=1) == expected.argmax(axis=1)).mean())


def logits_loss(browser: Trace, original: Trace, limits: DivergenceLimit, first_row: int = 0) -> PackingLoss:
    kl, agreement = divergence(browser.outputs[LOGITS][0][first_row:], original.outputs[LOGITS][0][first_row:])
    most = limits.get("max_kl")
    return PackingLoss(
        f"KL {kl:.4f}, and the same likeliest token at {agreement:.0%} of positions.",
        {"kl": kl, "top1": agreement},
        None if most is None or kl <= most else f"--max-kl is {most:g}.",
        f"a KL of {kl:.2g}",
        kl,
    )


def added_divergence(narrow: PackingLoss, float32: PackingLoss) -> RoundingCost:
    kl, exact = narrow.figures["kl"], float32.figures["kl"]
    message = f"KL {kl:.4f}, and {exact:.4f} in float32. Rounding may add {_MAX_ROUNDING_KL}."
    return RoundingCost(message, {"kl": kl, "float32_kl": exact}, not kl - exact <= _MAX_ROUNDING_KL)


def parts_at_a_tie(tokens: Sequence[int], browser: Trace, oracle: Trace) -> bool:
    """Whether the first of these tokens that is not the oracle's was as likely, within the browser's error."""
    at = next((i for i, pair in enumerate(zip(tokens, oracle.reply, strict=False)) if pair[0] != pair[1]), None)
    if at is None:
        return False
    ours, theirs = (trace.outputs[LOGITS][0][at - len(oracle.reply)] for trace in (browser, oracle))
    return tokens[at] < len(theirs) and bool(
        abs(theirs[oracle.reply[at]] - theirs[tokens[at]]) <= _TIE_MARGIN * np.abs(ours - theirs).max()
    )
