"""Every variant of the matmul."""

import numpy as np
import pytest
import torch
from support.kernels import TOLERANCE, Kernels, adapter, int8_matrix, randn
from torch.nn import functional
from webpack_lora.formats.schemes import int4

# One or two rows take the matrix-vector kernel, whose variant is the reduction.
VARIANTS = {
    "registers": "single-thread",
    "subgroup-shuffle": "single-thread",
    "tiles-32": "workgroup",
    "tiles-64": "subgroup",
    "tiles-128": "workgroup",
    "tiles-64-float16": "subgroup",
    "tiles-128-float16": "workgroup",
}


def variants(names):
    """Each compiles its own kernels, so each can go to another worker. Those in float16 share a driver."""
    return [
        pytest.param(name, marks=pytest.mark.xdist_group("float16" if "float16" in name else name)) for name in names
    ]


@pytest.fixture(params=variants(VARIANTS))
def check(request, driver, units_on):
    # Chromium's software GPU has no float16.
    if "float16" in request.param and driver == "chromium":
        request.getfixturevalue("lavapipe")
        driver = "lavapipe"
    return Kernels(units_on(driver), matmul=request.param, reduction=VARIANTS[request.param])


# Weights that are not quantised take a float16 variant's float32 twin, as the tests of whole models show.
unquantised = pytest.mark.parametrize(
    "check", variants(name for name in VARIANTS if "float16" not in name), indirect=True
)

# One row, a few, sizes around each tile's edge, and many tiles.
SHAPES = [(1, 40, 64), (2, 7, 3), (3, 17, 45), (33, 129, 68), (130, 65, 19), (64, 128, 256), (300, 270, 36)]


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


@pytest.mark.parametrize("size", [1e-12, 3e4, 3e5, 1e15])
@pytest.mark.parametrize("rows", [1, 9])
def test_activations_near_and_beyond_the_ends_of_float16(check, rows, size):
    # Of one sign and at the weights' limit, so that a sum in float16 would overflow even where no term does.
    x, (w, scales, dense) = (randn(rows, 512) / 20 + 1) * size, int8_matrix(24, 512)
    w[0], dense[0] = 127, 127 * scales[0]
    factors, update = adapter(5, 24, 512)
    check("linear", x @ (dense + update).T, x=x, w=w, scales=scales, adapters=[factors], strengths=[1])
    check("linear", functional.silu(x @ dense.T), x=x, w=w, scales=scales, silu=True)


def test_an_outlier_that_the_weights_ignore_does_not_drown_the_rest(check):
    x, (w, scales, dense) = randn(9, 256), int8_matrix(24, 256)
    x[:, 77], x[:, 200:208], w[:, 77], dense[:, 77] = 3e4, 0, 0, 0
    check("linear", x @ dense.T, x=x, w=w, scales=scales)


def test_float16_is_used_only_where_it_is_chosen(check):
    x, (w, scales, dense) = randn(9, 64), int8_matrix(24, 64)
    assert (check("linear", x @ dense.T, x=x, w=w, scales=scales) > TOLERANCE) == check.float16


@unquantised
def test_float_weights(check):
    x, w, bias = randn(19, 27), randn(10, 27), randn(10)
    check("linear", x @ w.T + bias, x=x, w=w, bias=bias)


@pytest.mark.parametrize(("rows", "outputs", "inputs"), [(1, 40, 64), (2, 7, 3), (33, 129, 77), (70, 65, 160)])
def test_int4_with_an_adapter(check, rows, outputs, inputs):
    packed = int4.quantise((randn(outputs, inputs) + randn(outputs, 1)).float().numpy())
    dense, x = torch.tensor(packed.values(inputs)).double(), randn(rows, inputs)
    factors, update = adapter(5, outputs, inputs)
    levels, groups, scales = map(torch.tensor, (packed.levels.view(np.int8), packed.groups, packed.scales))
    args = {"w": levels, "scheme": "int4", "planes": [levels, groups], "scales": scales}
    args |= {"cols": inputs, "part_bytes": 2000}
    check("linear", x @ (dense + update).T, x=x, adapters=[factors], strengths=[1], **args)
    check("embed", dense[[outputs - 1, 0, 3]], tokens=[outputs - 1, 0, 3], **args)


@unquantised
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
