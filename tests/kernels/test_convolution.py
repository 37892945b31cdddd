"""Every variant of the convolution."""

import pytest
from support.kernels import TOLERANCE, Kernels, randn
from torch.nn import functional

# `gather` is a matmul, so it runs on each of those.
VARIANTS = [
    *(("gather", matmul) for matmul in ("registers", "subgroup-shuffle", "tiles-32", "tiles-64", "tiles-128")),
    ("patches", "tiles-32"),
    ("gather-float16", "tiles-64-float16"),
    ("gather-float16", "subgroup-matrix-64-float16"),
    ("patches-float16", "tiles-64-float16"),
]
# Every matmul finds a strip's pixels with the same functions.
IN_STRIPS = [pair for pair in VARIANTS if pair[1] in ("subgroup-shuffle", "tiles-32", "tiles-64-float16")]


@pytest.fixture(params=VARIANTS, ids=" on ".join)
def check(request, units_for):
    convolution, matmul = request.param
    return Kernels(units_for(matmul), convolution=convolution, matmul=matmul)


@pytest.mark.parametrize(
    ("check", "part_bytes"),
    [(pair, None) for pair in VARIANTS] + [(pair, 3000) for pair in IN_STRIPS],
    ids=lambda value: {None: "whole", 3000: "strips"}.get(value) or " on ".join(value),
    indirect=["check"],
)
@pytest.mark.parametrize("resample", ["", "upsample", "downsample"])
@pytest.mark.parametrize(("height", "width", "inputs", "outputs"), [(2, 2, 8, 8), (15, 7, 5, 3), (12, 9, 16, 67)])
def test_convolution(check, height, width, inputs, outputs, resample, part_bytes):
    # In a pixel of three outputs all can cancel, and float16's rounding is then no small share of it.
    outputs = max(outputs, 11) if check.float16 else outputs
    # Weights this small would be lost in float16, were they not scaled.
    x, w, bias = randn(height, width, inputs), randn(outputs, inputs, 3, 3) * 1e-7, randn(outputs) * 1e-7
    picture = functional.interpolate(x.permute(2, 0, 1)[None], scale_factor=2 if resample == "upsample" else 1)
    if resample == "downsample":
        expected = functional.conv2d(functional.pad(picture, (0, 1, 0, 1)), w, bias, stride=2)
    else:
        expected = functional.conv2d(picture, w, bias, padding=1)
    args = {"x": x, "w": w, "bias": bias, "normalised": check.float16, resample: True}
    assert (check("conv", expected[0].flatten(1).T, part_bytes, **args) > TOLERANCE) == check.float16


def test_an_input_that_no_norm_has_bounded_stays_float32(check):
    x, w, bias = randn(3, 3, 8) * 1e6, randn(8, 8, 3, 3), randn(8)
    expected = functional.conv2d(x.permute(2, 0, 1)[None], w, bias, padding=1)[0].flatten(1).T
    assert check("conv", expected, x=x, w=w, bias=bias) < TOLERANCE
