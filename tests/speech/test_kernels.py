"""The kernels that only speech models use."""

import numpy as np
import pytest
import torch
import transformers
from support.kernels import Kernels, int8_matrix, randn
from torch.nn import functional


@pytest.mark.parametrize(
    ("size", "kernel", "padding", "stride"),
    [
        ((1, 30), (1, 3), (0, 1), 1),
        ((1, 30), (1, 3), (0, 1), 2),
        ((5, 25), (3, 3), (1, 1), 2),
        ((3, 13), (3, 1), (0, 0), 1),
    ],
)
def test_unfold(units, size, kernel, padding, stride):
    check, x = Kernels(units), randn(7, *size)
    expected = functional.unfold(x, kernel, padding=padding, stride=stride).T
    check("unfold", expected, x=x.flatten(1).T, size=size, kernel=kernel, padding=padding, stride=stride)


@pytest.mark.parametrize("rows", [1, 9])
def test_gelu_is_the_exact_one(units, rows):
    check, (w, scales, dense) = Kernels(units, matmul="tiles-32"), int8_matrix(200, 16)
    x = randn(rows, 16) * torch.logspace(0.7, 4, rows)[:, None]
    # The tanh form is a hundred times as far off as this.
    assert check("linear", functional.gelu(x @ dense.T), x=x, w=w, scales=scales, gelu=True) < 1e-6


@pytest.mark.parametrize("reduction", ["single-thread", "workgroup"])
@pytest.mark.parametrize("unread", [0, 1, 3, 99])
def test_timestamps_follow_transformers_rules(units, reduction, unread):
    kernels, end, first, suppressed = Kernels(units, reduction=reduction), 300, 310, [5, 77, 305, 309]
    config = transformers.GenerationConfig(
        eos_token_id=end, no_timestamps_token_id=first - 1, max_initial_timestamp_index=9
    )
    rules = transformers.WhisperTimeStampLogitsProcessor(config, begin_index=0)
    tokens = [313, 8, 9, 340, 340, 7, 400, 420, 6, 6, 6, 500, 500, 1]
    logits = torch.randn(len(tokens), 700)
    # In some rows the timestamps together are likelier than any word, and in others they are not.
    logits[:, first:] -= torch.tensor([1, 5] * 7)[:, None]
    masked = logits.index_fill(1, torch.tensor(suppressed), -torch.inf)
    expected = torch.cat([rules(torch.tensor([tokens[:i]], dtype=int), masked[i : i + 1]) for i in range(len(tokens))])
    assert 0 < expected[[2, 6, 9, 10], 0].isinf().sum() < 4
    args = {"logits": logits, "tokens": tokens, "unread": unread, "suppressed": suppressed}
    timestamps = {"firstTimestamp": first, "latestOpening": first + 9, "endOfText": end}
    np.testing.assert_array_equal(kernels.run("suppress", timestamps=timestamps, **args), expected.clamp(-1e30))
    np.testing.assert_array_equal(kernels.run("suppress", **args), masked.clamp(-1e30))
