"""Each op's gradient, against PyTorch's autograd in float64."""

from functools import partial

import pytest
import torch
from support.kernels import REDUCTIONS, Kernels, adapter, grouped_matrix, int8_matrix, randn
from torch.nn import functional
from webpack_lora.tasks.harness import PageError

EPS = 1e-5


@pytest.fixture
def kernels(units):
    return Kernels(units)


@pytest.fixture(params=["registers", "subgroup-shuffle", "tiles-32"])
def each_product(request, units):
    """The backward pass has a product for each way in which the matmul works."""
    return Kernels(units, matmul=request.param)


@pytest.fixture(params=REDUCTIONS)
def each_reduction(request, units):
    return Kernels(units, reduction=request.param)


def check(kernels, op, forward, inputs, factors=None, **args):
    """`forward` takes the inputs by name. `factors` are any others that have gradients."""
    leaves = {name: values.requires_grad_() for name, values in (inputs | (factors or {})).items()}
    out = forward(**inputs)
    dy = torch.randn_like(out)
    gradients = dict(zip(leaves, torch.autograd.grad(out, list(leaves.values()), dy), strict=True))
    expected = {"out": out} | gradients | {name: gradients[name] + values for name, values in inputs.items()}
    kernels.backward("differentiate", expected, op=op, inputs=inputs, dy=dy, eps=EPS, **args)


class Stack:
    """Layers that are multiplied as one, each with a frozen adapter, or trained factors, or both."""

    def __init__(self, inputs, outputs, frozen=(), trained=(), dora=False):
        self.layers, self.weights, self.trained, self.factors = [], [], {}, {}
        for i, rows in enumerate(outputs):
            w, scales, dense = int8_matrix(rows, inputs)
            self.layers.append({"w": w, "scales": scales})
            if i in frozen:
                (first, one), (second, other) = adapter(3, rows, inputs), adapter(18, rows, inputs)
                gain = randn(rows) * 0.3 * dora
                first |= {"gain": gain} if dora else {}
                self.layers[i] |= {"adapters": [first, second], "strengths": [1, -0.5]}
                dense = dense * (1 + gain[:, None]) + one - 0.5 * other
            self.weights.append(dense)
            if i in trained:
                down, up = randn(5 + i, inputs) * 0.1, randn(rows, 5 + i) * 0.1
                self.trained[str(i)] = {"rank": 5 + i, "alpha": 1.5 * (5 + i), "down": down, "up": up}
                self.factors |= {f"down{i}": down, f"up{i}": up}

    def __call__(self, x):
        changes = {int(i): 1.5 * each["up"] @ each["down"] for i, each in self.trained.items()}
        return x @ torch.cat([dense + changes.get(i, 0) for i, dense in enumerate(self.weights)]).T

    def check(self, kernels, op, forward, inputs, **args):
        check(kernels, op, forward, inputs, self.factors, layers=self.layers, trained=self.trained, **args)


def rms_norm(x, weight):
    return functional.rms_norm(x, x.shape[-1:], weight, EPS)


def rotated(x, angles, pairs, norm):
    heads = x.unflatten(1, (-1, 2 * angles.shape[1]))
    heads = heads if norm is None else rms_norm(heads, norm)
    first, second = (heads[..., ::2], heads[..., 1::2]) if pairs == "adjacent" else heads.chunk(2, -1)
    turned = torch.view_as_real(torch.complex(first, second) * torch.polar(torch.ones_like(angles), angles)[:, None])
    return (turned if pairs == "adjacent" else turned.transpose(-1, -2)).flatten(1)


def attended(q, k, v, head_dim, position=None, window=None, scale=None):
    mask = None if position is None else torch.ones(len(q), len(k), dtype=torch.bool).tril(position)
    mask = mask.triu(position - window + 1) if window else mask
    heads = (each.unflatten(1, (-1, head_dim)).transpose(0, 1) for each in (q, k, v))
    return (
        functional.scaled_dot_product_attention(*heads, mask, scale=scale, enable_gqa=True).transpose(0, 1).flatten(1)
    )


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(37, 45, (70, 9, 13)), (68, 72, (40, 24, 72))])
def test_a_stack_with_frozen_adapters_and_trained_factors(each_product, rows, inputs, outputs):
    stack = Stack(inputs, outputs, frozen=(0, 1), trained=(0, 2), dora=True)
    given = {"x": randn(rows, inputs), "residual": randn(rows, sum(outputs))}
    stack.check(each_product, "linear", lambda x, residual: stack(x) + residual, given, part_bytes=4000)


@pytest.mark.parametrize("scheme", ["int6", "int4"])
def test_linear_in_groups(each_product, scheme):
    layer, dense = grouped_matrix(scheme, 50, 101)
    check(each_product, "linear", lambda x: x @ dense.T, {"x": randn(37, 101)}, **layer)


@pytest.mark.parametrize("silu", [False, True])
@pytest.mark.parametrize(("rows", "factor_rows", "outputs"), [(1, 1, 22), (9, 1, 24), (9, 9, 22)])
def test_the_norm_before_a_linear_layer_and_all_that_follows_it(kernels, rows, factor_rows, outputs, silu):
    stack, weight = Stack(45, [outputs], trained=[0]), randn(45)

    def forward(x, factor, residual):
        product = stack(rms_norm(x, weight))
        return (functional.silu(product) if silu else product) * factor + residual

    given = {"x": randn(rows, 45), "factor": randn(factor_rows, outputs), "residual": randn(rows, outputs)}
    stack.check(kernels, "linear", forward, given, silu=silu, normWeight=weight)


def gated(values):
    gate, up = values.chunk(2, 1)
    return functional.silu(gate) * up


def test_swiglu(kernels):
    stack = Stack(45, (19, 19), frozen=[0], trained=[1])
    stack.check(kernels, "swiglu", lambda x: gated(stack(x)), {"x": randn(9, 45) * 3})


def test_the_tanh_form_of_gelu_and_a_scale(kernels):
    stack, gelu = Stack(45, (19, 19), frozen=[0], trained=[1]), partial(functional.gelu, approximate="tanh")
    stack.check(
        kernels, "swiglu", lambda x: gelu(stack(x)[:, :19]) * stack(x)[:, 19:], {"x": randn(9, 45) * 3}, gelu="tanh"
    )
    given = {"x": randn(9, 45) * 3, "residual": randn(9, 38)}
    stack.check(kernels, "linear", lambda x, residual: gelu(stack(x)) * 0.3 + residual, given, gelu="tanh", scale=0.3)
    stack.check(kernels, "linear", lambda x, residual: stack(x) * 0.3 + residual, given, scale=0.3)


def test_a_fused_layer_in_pieces(kernels):
    stack = Stack(45, [14 + 2 * 19], frozen=[0], trained=[0])

    def forward(x):
        return torch.cat([stack(x)[:, :14], gated(stack(x)[:, 14:])], 1)

    stack.check(kernels, "project", forward, {"x": randn(9, 45)}, first=14, swiglu=19)


@pytest.mark.parametrize("plus_one", [False, True])
def test_rms_norm(each_reduction, plus_one):
    def forward(x, weight, residual):
        return rms_norm(x, weight[0] + plus_one) + residual

    given = {"x": randn(11, 150) + 1, "weight": randn(1, 150), "residual": randn(11, 150)}
    check(each_reduction, "rmsNorm", forward, given, plusOne=plus_one)


@pytest.mark.parametrize(("op", "scale_base"), [("modulatedNorm", 1), ("layerNorm", 0)])
def test_layer_norms(each_reduction, op, scale_base):
    def forward(x, scale, shift):
        return functional.layer_norm(x, [150], eps=EPS) * (scale_base + scale) + shift

    given = {"x": randn(11, 150) + 3, "scale": randn(1, 150), "shift": randn(1, 150)}
    check(each_reduction, op, forward, given)


@pytest.mark.parametrize(("pairs", "normed"), [("adjacent", True), ("halves", False)])
def test_rope(each_reduction, pairs, normed):
    angles, norm = randn(7, 19), randn(38) if normed else None
    rotation = {"angles": angles, "pairs": pairs, "norm": norm}
    check(each_reduction, "rope", lambda x: rotated(x, **rotation), {"x": randn(7, 3 * 38)}, **rotation)


def test_rope_into_a_cache(kernels):
    angles, norm, key_norm = randn(7, 7), randn(14), randn(14)

    def forward(x):
        q, k, v = x.split([56, 28, 28], 1)
        return torch.cat([rotated(q, angles, "halves", norm), rotated(k, angles, "halves", key_norm), v], 1)

    rotation = {"angles": angles, "pairs": "halves", "norm": norm, "keyNorm": key_norm}
    windows = [[0, 56], [56, 28], [84, 28]]
    check(kernels, "ropeIntoCache", forward, {"x": randn(7, 112)}, keyWidth=28, windows=windows, **rotation)


def test_rope_on_part_of_a_head_after_a_norm_that_adds_one(kernels):
    angles, norm = randn(7, 3), randn(14)

    def forward(x):
        first, rest = rms_norm(x.unflatten(1, (3, 14)), 1 + norm).split([6, 8], -1)
        return torch.cat([rotated(first.flatten(1), angles, "halves", None).view_as(first), rest], -1).flatten(1)

    check(
        kernels,
        "rope",
        forward,
        {"x": randn(7, 42)},
        angles=angles,
        pairs="halves",
        norm=norm,
        plusOne=True,
        headDim=14,
    )


def test_a_gated_convolution(kernels):
    weight, bias = randn(22, 1, 3), randn(22)

    def forward(x):
        b, c, u = x.chunk(3, 1)
        return c * functional.conv1d(functional.pad((b * u).T, (2, 0)), weight, bias, groups=22).T

    check(kernels, "gatedConv", forward, {"x": randn(9, 66)}, weight=weight.flatten(), bias=bias)


def check_attention(kernels, head_dim, queries, keys, position, part_bytes=None, **more):
    given = {"q": randn(queries, 6 * head_dim), "k": randn(keys, 2 * head_dim), "v": randn(keys, 2 * head_dim)}
    options = {"headDim": head_dim, "position": position, "part_bytes": part_bytes}
    check(kernels, "attention", lambda q, k, v: attended(q, k, v, head_dim, position, **more), given, **options, **more)


def test_causal_attention_in_runs_of_queries(each_product):
    check_attention(each_product, 14, 37, 45, position=8, part_bytes=24000)
    check_attention(each_product, 40, 136, 136, position=0)


def test_attention_in_a_sliding_window(each_reduction):
    check_attention(each_reduction, 14, 45, 45, position=0, part_bytes=24000, window=9, scale=0.6)


def test_attention_with_no_mask(each_reduction):
    check_attention(each_reduction, 14, 5, 70, position=None)


def test_joint_attention_split_by_heads(kernels):
    rotation = {"angles": randn(9, 7), "pairs": "adjacent", "norm": randn(14)}

    def forward(q, k, v):
        return attended(rotated(q, **rotation), rotated(k, **rotation), v, 14)

    given = {name: randn(9, 42) for name in "qkv"}
    check(kernels, "jointAttention", forward, given, headDim=14, part_bytes=1200, **rotation)


def test_an_op_without_a_gradient_is_refused_by_name(kernels):
    with pytest.raises(PageError, match="the op weightedSum has no gradient"):
        check(kernels, "weightedSum", lambda x: 2 * x, {"x": randn(3, 8)})
    stack = Stack(8, [8], trained=[0])
    with pytest.raises(PageError, match="GELU has no gradient"):
        stack.check(kernels, "linear", stack, {"x": randn(3, 8)}, gelu=True)


def test_cross_entropy_counts_a_large_vocabularys_tiny_shares(each_reduction):
    logits, labels = randn(3, 50_001) * 4, [0, 50_000, 7]
    # Each other token's share is too small to change a float32 sum that holds this one's.
    logits[0], logits[0, 0] = 0, 17
    losses = functional.cross_entropy(logits.requires_grad_(), torch.tensor(labels), reduction="none")
    [gradient] = torch.autograd.grad(losses.sum() * 0.3, logits)
    each_reduction.backward("entropy", {"losses": losses, "logits": gradient}, logits=logits, labels=labels, weight=0.3)


def test_adamw_with_clipping_over_several_slabs(kernels):
    stack, steps = Stack(45, (7, 9), trained=(0, 1)), []
    moved = {name: values.clone().requires_grad_() for name, values in stack.factors.items()}
    optimiser = torch.optim.AdamW(moved.values(), 0.05, weight_decay=0)
    for size in (1, 0.001, 0, 0.3):
        for values in moved.values():
            values.grad = torch.randn_like(values) * size
        steps.append([{"down": moved[f"down{i}"].grad + 0, "upTransposed": moved[f"up{i}"].grad.T + 0} for i in (0, 1)])
        torch.nn.utils.clip_grad_norm_(moved.values(), 1)
        optimiser.step()
    args = {"layers": stack.layers, "trained": stack.trained, "steps": steps, "learningRate": 0.05}
    kernels.backward("optimise", moved, part_bytes=1500, **args)
