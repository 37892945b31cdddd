"""The ops that carry a state from one piece of a text to the next."""

import pytest
import torch
from support.kernels import Kernels, randn
from torch.nn import functional
from transformers.models.qwen3_5.modeling_qwen3_5 import torch_recurrent_gated_delta_rule

PIECES = [1, 1, 37, 1, 2]


@pytest.fixture
def check(units):
    return Kernels(units)


@pytest.mark.parametrize(("gated", "taps"), [(False, 4), (True, 3)])
def test_causal_convolution(check, gated, taps):
    b, c, u, weight, bias = (
        *(randn(sum(PIECES), 70) for _ in range(3)),
        randn(70, 1, taps),
        randn(70) if gated else None,
    )

    def convolved(x):
        return functional.conv1d(functional.pad(x.T, (taps - 1, 0)), weight, bias, groups=70).T

    x, expected = (torch.cat([b, c, u], 1), c * convolved(b * u)) if gated else (u, functional.silu(convolved(u)))
    check("causalConv", expected, x=x, weight=weight.flatten(), bias=bias, gated=gated, pieces=PIECES)


@pytest.mark.parametrize(("key_heads", "heads", "key_dim", "value_dim"), [(2, 6, 12, 7), (1, 2, 128, 128)])
def test_the_delta_rule(check, key_heads, heads, key_dim, value_dim):
    pieces = [*PIECES, 256]
    tokens = sum(pieces)
    q, k, v = randn(tokens, key_heads, key_dim), randn(tokens, key_heads, key_dim), randn(tokens, heads, value_dim)
    # From heads that forget at once to heads that hardly do, on both sides of softplus's series.
    b, a, log_rate, bias = (
        randn(tokens, heads) * 3,
        randn(tokens, heads) * 2,
        randn(heads) + 1,
        torch.linspace(-9, 2, heads),
    )
    decay = -log_rate.exp() * functional.softplus(a + bias)
    operands = (each[None] for each in (q, k, v, decay, b.sigmoid()))
    expected = torch_recurrent_gated_delta_rule(*operands, use_qk_l2norm_in_kernel=True)[0][0].flatten(1)
    x = torch.cat([each.flatten(1) for each in (q, k, v)], 1)
    gating = {"gates": torch.cat([b, a], 1), "logRate": log_rate, "stepBias": bias}
    check("deltaRule", expected, x=x, **gating, keyDim=key_dim, keyHeads=key_heads, pieces=pieces)
