"""Every kernel variant against PyTorch in float64. Padding and unwritten outputs hold NaN."""

import base64

import numpy as np
import pytest
import torch
from torch.nn import functional
from webpack_lora.weights import int4

TOLERANCE = 2e-5


def encoded(value):
    if isinstance(value, torch.Tensor):
        int8 = value.dtype == torch.int8
        raw = (value if int8 else value.float()).contiguous().numpy().tobytes()
        return {"base64": base64.b64encode(raw).decode(), "shape": list(value.shape), "int8": int8}
    if isinstance(value, dict):
        return {key: encoded(item) for key, item in value.items()}
    return [encoded(item) for item in value] if isinstance(value, list) else value


@pytest.fixture(params=["software", "hardware"])
def check(request, units):
    torch.manual_seed(0)

    def run(name, expected, part_bytes=None, **args):
        result = units(
            "kernel", {"name": name, "kernels": request.param, "partBytes": part_bytes, "args": encoded(args)}
        )
        actual = np.frombuffer(base64.b64decode(result["base64"]), "<f4").reshape(result["rows"], -1)
        assert actual.shape == expected.shape
        errors = np.linalg.norm(actual - expected.numpy(), axis=1) / np.linalg.norm(expected.numpy(), axis=1)
        assert errors.max() < TOLERANCE

    return run


def randn(*shape):
    return torch.randn(*shape).double()


def int8_matrix(rows, cols):
    steps, scales = torch.randint(-127, 128, (rows, cols), dtype=torch.int8), (torch.rand(rows).double() + 0.5) / 2**10
    return steps, scales.float().double(), steps.double() * scales.float().double()[:, None]


def adapter(rank, rows, cols):
    (down, down_scales, a), (up, up_scales, b) = int8_matrix(rank, cols), int8_matrix(rows, rank)
    return {"rank": rank, "down": down, "downScales": down_scales, "up": up, "upScales": up_scales * 16}, 16 * b @ a


# One row, a few, sizes around each tile's edge, and enough to choose the largest tile.
SHAPES = [(1, 40, 64), (2, 7, 3), (3, 17, 45), (33, 129, 68), (130, 65, 19), (64, 128, 256), (1100, 1030, 36)]


@pytest.mark.parametrize(("rows", "outputs", "inputs"), SHAPES)
def test_linear(check, rows, outputs, inputs):
    x, bias, (w, scales, dense) = randn(rows, inputs), randn(outputs), int8_matrix(outputs, inputs)
    check("linear", x @ dense.T + bias, x=x, w=w, scales=scales, bias=bias)


@pytest.mark.parametrize(("rows", "outputs", "inputs"), SHAPES)
def test_stacked_adapters_and_the_whole_epilogue(check, rows, outputs, inputs):
    x, (w, scales, dense) = randn(rows, inputs), int8_matrix(outputs, inputs)
    gate, residual, strengths = randn(1, outputs), randn(rows, outputs), [1.0, -0.75, 0.5]
    adapters, updates = zip(*(adapter(rank, outputs, inputs) for rank in (3, 16, 37)), strict=True)
    merged = dense + sum(strength * update for strength, update in zip(strengths, updates, strict=True))
    extras = {"adapters": list(adapters), "strengths": strengths, "silu": True, "factor": gate, "residual": residual}
    check("linear", functional.silu(x @ merged.T) * gate + residual, x=x, w=w, scales=scales, **extras)


@pytest.mark.parametrize("rows", [1, 21])
def test_gains_biases_and_rank_blocks_on_a_split_matrix(check, rows):
    x, (w, scales, dense), own_bias = randn(rows, 45), int8_matrix(101, 45), randn(101)
    (dora, dora_update), (blocks, _) = adapter(5, 101, 45), adapter(20, 101, 45)
    dora["gain"], blocks["bias"], blocks["blockEnds"] = randn(101), randn(101), [3, 18, 20]
    weights = torch.tensor([0.5] * 3 + [-2] * 15 + [0] * 2) * blocks["downScales"]
    block_update = (blocks["up"] * blocks["upScales"][:, None] * weights) @ blocks["down"].double()
    merged = dense + 0.75 * (dora["gain"][:, None] * dense + dora_update) + block_update
    args = {"x": x, "w": w, "scales": scales, "adapters": [dora, blocks], "strengths": [0.75, [0.5, -2, 0]]}
    expected = x @ merged.T + own_bias + 0.5 * blocks["bias"]
    check("project", expected, part_bytes=1100, bias=own_bias, widths=[13, 50, 38], **args)


@pytest.mark.parametrize("rows", [1, 21])
def test_a_fused_layer_cut_across_the_parts_of_a_split_matrix(check, rows):
    x, (w, scales, dense), (factors, update) = randn(rows, 45), int8_matrix(101, 45), adapter(20, 101, 45)
    args = {"x": x, "w": w, "scales": scales, "adapters": [factors], "strengths": [1], "widths": [13, 50, 38]}
    check("project", x @ (dense + update).T, part_bytes=1100, **args)


def test_activations_far_beyond_half_precision(check):
    x, (w, scales, dense) = randn(9, 64) * 3e5, int8_matrix(24, 64)
    check("linear", functional.silu(x @ dense.T), x=x, w=w, scales=scales, silu=True)


def test_float_weights(check):
    x, w, bias = randn(19, 27), randn(10, 27), randn(10)
    check("linear", x @ w.T + bias, x=x, w=w, bias=bias)


def test_embedding_from_a_split_table(check):
    (w, scales, dense), tokens = int8_matrix(50, 45), [0, 49, 14, 15, 15, 16, 31]
    check("embed", dense[tokens], part_bytes=1000, w=w, scales=scales, tokens=tokens)
    adapters, updates = zip(adapter(3, 50, 45), adapter(21, 50, 45), strict=True)
    args = {"w": w, "scales": scales, "tokens": tokens, "adapters": list(adapters), "strengths": [1, -0.5]}
    check("embed", (dense + updates[0] - 0.5 * updates[1])[tokens], part_bytes=1000, **args)


@pytest.mark.parametrize(("rows", "outputs", "inputs"), [(1, 40, 64), (2, 7, 3), (33, 129, 77), (70, 65, 160)])
def test_int4_with_an_adapter(check, rows, outputs, inputs):
    packed = int4.quantise((randn(outputs, inputs) + randn(outputs, 1)).float().numpy())
    dense, x = torch.tensor(packed.values(inputs)).double(), randn(rows, inputs)
    factors, update = adapter(5, outputs, inputs)
    args = {"w": packed.levels.view(np.int8), "groups": packed.groups, "scales": packed.scales}
    args = {key: torch.tensor(value) for key, value in args.items()} | {"cols": inputs, "part_bytes": 2000}
    check("linear", x @ (dense + update).T, x=x, adapters=[factors], strengths=[1], **args)
    check("embed", dense[[outputs - 1, 0, 3]], tokens=[outputs - 1, 0, 3], **args)


@pytest.mark.parametrize("part_bytes", [None, 3000], ids=["whole", "strips"])
@pytest.mark.parametrize("resample", ["", "upsample", "downsample"])
@pytest.mark.parametrize(("height", "width", "inputs", "outputs"), [(2, 2, 8, 8), (15, 7, 5, 3), (12, 9, 16, 35)])
def test_convolution(check, height, width, inputs, outputs, resample, part_bytes):
    x, w, bias = randn(height, width, inputs), randn(outputs, inputs, 3, 3), randn(outputs)
    picture = functional.interpolate(x.permute(2, 0, 1)[None], scale_factor=2 if resample == "upsample" else 1)
    if resample == "downsample":
        expected = functional.conv2d(functional.pad(picture, (0, 1, 0, 1)), w, bias, stride=2)
    else:
        expected = functional.conv2d(picture, w, bias, padding=1)
    check("conv", expected[0].flatten(1).T, part_bytes, x=x, w=w, bias=bias, **{resample: True})


@pytest.mark.parametrize(
    ("queries", "keys", "heads", "key_heads", "head_dim", "position"),
    [
        (70, 70, 2, 2, 128, None),
        (37, 133, 3, 1, 18, None),
        (20, 20, 1, 1, 27, None),
        (19, 19, 1, 1, 512, None),
        (9, 9, 1, 1, 768, None),
        (3, 9, 1, 1, 772, None),
        (75, 75, 4, 2, 64, 0),
        (1, 131, 9, 3, 64, 130),
        (5, 70, 2, 1, 64, 65),
        pytest.param(40, 6, 2, 1, 64, 0, id="pads see only the real tokens"),
    ],
)
def test_attention(check, queries, keys, heads, key_heads, head_dim, position):
    q, k, v = randn(queries, heads * head_dim) * 3, randn(keys, key_heads * head_dim), randn(keys, key_heads * head_dim)
    mask = None if position is None else torch.ones(queries, keys, dtype=torch.bool).tril(position)
    split = [tensor.unflatten(1, (-1, head_dim)).transpose(0, 1) for tensor in (q, k, v)]
    expected = (
        functional.scaled_dot_product_attention(*split, attn_mask=mask, enable_gqa=True).transpose(0, 1).flatten(1)
    )
    check("attention", expected, q=q, k=k, v=v, headDim=head_dim, position=position)


def test_attention_with_scores_that_would_overflow_exp(check):
    q, k, v = randn(9, 64).round() * 64, randn(150, 64).round() * 64, randn(150, 64)
    check("attention", functional.scaled_dot_product_attention(q[None], k[None], v[None])[0], q=q, k=k, v=v, headDim=64)


@pytest.mark.parametrize(("rows", "width"), [(1, 3072), (67, 45)])
def test_norms(check, rows, width):
    x, scale, shift = (randn(rows, width) + 10) * 3000, randn(width), randn(width)
    check("rmsNorm", functional.rms_norm(x, [width], scale, 1e-6), x=x, weight=scale, eps=1e-6)
    expected = functional.layer_norm(x, [width], eps=1e-6) * (1 + scale) + shift
    check("modulatedNorm", expected, x=x, scale=scale, shift=shift, eps=1e-6)


@pytest.mark.parametrize("part_bytes", [None, 100_000], ids=["whole", "strips"])
@pytest.mark.parametrize(("height", "width", "channels", "groups"), [(2, 2, 8, 1), (71, 69, 15, 3), (16, 16, 128, 32)])
def test_group_norm_far_from_zero(check, height, width, channels, groups, part_bytes):
    x = randn(height, width, channels) + 20 + torch.linspace(0, 3, height)[:, None, None]
    norm = {"weight": randn(channels), "bias": randn(channels), "eps": 1e-6}
    expected = functional.group_norm(x.float().double().flatten(0, 1).T[None], groups, **norm)[0].T
    check("groupNorm", functional.silu(expected), part_bytes, x=x, groups=groups, silu=True, **norm)


@pytest.mark.parametrize("pairs", ["adjacent", "halves"])
@pytest.mark.parametrize(("head_dim", "normed"), [(14, True), (128, True), (64, False)])
def test_rope(check, pairs, head_dim, normed):
    x, angles, norm = randn(11, 3 * head_dim), (randn(11, head_dim // 2) * 500).float().double(), randn(head_dim)
    heads = x.unflatten(1, (3, head_dim))
    heads = functional.rms_norm(heads, [head_dim], norm, 1e-6) if normed else heads
    axis, shape = (-1, (-1, 2)) if pairs == "adjacent" else (-2, (2, -1))
    turned = torch.complex(*heads.unflatten(-1, shape).unbind(axis)) * torch.exp(1j * angles)[:, None]
    expected = torch.stack([turned.real, turned.imag], axis).flatten(1)
    check("rope", expected, x=x, angles=angles, pairs=pairs, norm=norm if normed else None, eps=1e-6)


def test_patches(check):
    x, mean, variance = randn(3, 5, 20), randn(20), randn(20).exp()
    expected = functional.pixel_shuffle((x * (variance + 1e-4).sqrt() + mean).permute(2, 0, 1), 2).flatten(1).T
    args = {"mean": mean, "variance": variance, "eps": 1e-4, "height": 6, "width": 10}
    check("unpatchify", expected, x=x, **args)
    check("patchify", x.flatten(0, 1), x=expected, **args)


def test_more_workgroups_than_one_axis_holds(check):
    a, b = randn(1, 2049), randn(2050, 1)
    check("outerSum", (a + b)[[0, 1024, 1025, 2049]], a=a, b=b, rows=[0, 1024, 1025, 2049])


def test_a_refused_command_is_an_error_and_the_next_one_works(check):
    with pytest.raises(Exception, match="The GPU refused a command"):
        check("invalidCommand", torch.ones(1, 4))
    check("blend", torch.ones(1, 4) * 3, a=torch.ones(1, 4), aWeight=1, b=torch.ones(1, 4), bWeight=2)
