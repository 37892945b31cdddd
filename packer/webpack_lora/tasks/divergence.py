"""The packing loss of a model that predicts tokens."""

import numpy as np

from ..formats.tensor import Floats


def divergence(actual: Floats, expected: Floats) -> tuple[float, float]:
    """KL(expected, actual) in nats, and top-1 agreement, each a mean over positions."""

    def log_softmax(logits: Floats) -> Floats:
        shifted = logits - logits.max(axis=1, keepdims=True)
        result: Floats = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
        return result

    p, q = log_softmax(expected), log_softmax(actual)
    kl = float((np.exp(p) * (p - q)).sum(axis=1, dtype=np.float64).mean())
    return kl, float((actual.argmax(axis=1) == expected.argmax(axis=1)).mean())
