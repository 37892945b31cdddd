"""Every variant of the matmul."""

import numpy as np
import pytest
import torch
from support.kernels import TOLERANCE, Kernels, adapter, grouped_matrix, in_int8_blocks, int8_matrix, randn
from torch.nn import functional

# One or two rows take the matrix-vector kernel, whose variant is the reduction.
VARIANTS = {
    "registers": "single-thread",
    "subgroup-shuffle": "single-thread",
    "tiles-32": "workgroup",
    "tiles-64": "subgroup",
    "tiles-128": "workgroup",
    "tiles-64-float16": "subgroup",
    "tiles-128-float16": "subgroup",
    "subgroup-matrix-64-float16": "subgroup",
    "tiles-64-int8": "workgroup",
    "tiles-128-int8": "workgroup",
}


ONE_FOR_EACH_REDUCTION = ("registers", "tiles-32", "tiles-64")
# Tiles of other sizes decode their weights with the same code as one of these.
ONE_FOR_EACH_DECODER = (
    "registers",
    "subgroup-shuffle",
    "tiles-32",
    "tiles-64-float16",
    "subgroup-matrix-64-float16",
    "tiles-64-int8",
)


def at_sizes(names, sizes, among=VARIANTS):
    """The first of each size is its rows, which decide what kernel runs."""
    cases = [(name, *size) for size in sizes for name in (ONE_FOR_EACH_REDUCTION if size[0] <= 2 else among)]
    return pytest.mark.parametrize(("check", *names), cases, indirect=["check"])


@pytest.fixture(params=VARIANTS)
def check(request, units_for, driver):
    reduction = VARIANTS[request.param]
    # Firefox has no subgroups.
    if (driver, reduction) == ("firefox", "subgroup"):
        reduction = "workgroup"
    return Kernels(units_for(request.param), matmul=request.param, reduction=reduction)


def only(*names):
    return pytest.mark.parametrize("check", names, indirect=True)


# Weights that are not quantised take a narrower variant's float32 twin, as the tests of whole models show.
unquantised = only(*(name for name in VARIANTS if not name.endswith(("float16", "int8"))))

# One row, a few, sizes around each tile's edge, and many tiles.
SHAPES = [(1, 40, 64), (2, 7, 3), (3, 17, 45), (33, 129, 68), (130, 65, 19), (64, 128, 256), (300, 270, 36)]


@at_sizes(("rows", "outputs", "inputs"), SHAPES)
def test_linear(check, rows, outputs, inputs):
    x, bias, (w, scales, dense) = check.inputs(randn(rows, inputs)), randn(outputs), int8_matrix(outputs, inputs)
    check("linear", x @ dense.T + bias, x=x, w=w, scales=scales, bias=bias)


@at_sizes(("rows", "outputs", "inputs"), SHAPES)
def test_stacked_adapters_and_the_whole_epilogue(check, rows, outputs, inputs):
    x, (w, scales, dense) = check.inputs(randn(rows, inputs)), int8_matrix(outputs, inputs)
    gate, residual, strengths = randn(1, outputs), randn(rows, outputs), [1.0, -0.75, 0.5]
    adapters, updates = zip(*(adapter(rank, outputs, inputs) for rank in (3, 16, 37)), strict=True)
    merged = dense + sum(strength * update for strength, update in zip(strengths, updates, strict=True))
    extras = {"adapters": list(adapters), "strengths": strengths, "silu": True, "factor": gate, "residual": residual}
    check("linear", functional.silu(x @ merged.T) * gate + residual, x=x, w=w, scales=scales, **extras)


@at_sizes(["rows"], [[1], [21]])
def test_gains_biases_and_rank_blocks_on_a_split_matrix(check, rows):
    x, (w, scales, dense), own_bias = check.inputs(randn(rows, 45)), int8_matrix(101, 45), randn(101)
    (dora, dora_update), (blocks, _) = adapter(5, 101, 45), adapter(20, 101, 45)
    dora["gain"], blocks["bias"], blocks["blockEnds"] = randn(101), randn(101), [3, 18, 20]
    weights = torch.tensor([0.5] * 3 + [-2] * 15 + [0] * 2) * blocks["downScales"]
    block_update = (blocks["up"] * blocks["upScales"][:, None] * weights) @ blocks["down"].double()
    merged = dense + 0.75 * (dora["gain"][:, None] * dense + dora_update) + block_update
    args = {"x": x, "w": w, "scales": scales, "adapters": [dora, blocks], "strengths": [0.75, [0.5, -2, 0]]}
    expected = x @ merged.T + own_bias + 0.5 * blocks["bias"]
    check("project", expected, part_bytes=1100, bias=own_bias, widths=[13, 50, 38], **args)


@at_sizes(["rows"], [[1], [21]])
def test_a_fused_layer_cut_across_the_parts_of_a_split_matrix(check, rows):
    x, (w, scales, dense), (factors, update) = check.inputs(randn(rows, 45)), int8_matrix(101, 45), adapter(20, 101, 45)
    args = {"x": x, "w": w, "scales": scales, "adapters": [factors], "strengths": [1], "widths": [13, 50, 38]}
    check("project", x @ (dense + update).T, part_bytes=1100, **args)


@pytest.mark.parametrize("size", [1e-12, 3e4, 3e5, 1e15])
@at_sizes(["rows"], [[1], [9]])
def test_activations_near_and_beyond_the_ends_of_float16(check, rows, size):
    # Of one sign and at the weights' limit, so that a sum in float16 would overflow even where no term does.
    x, (w, scales, dense) = check.inputs((randn(rows, 512) / 20 + 1) * size), int8_matrix(24, 512)
    w[0], dense[0] = 127, 127 * scales[0]
    factors, update = adapter(5, 24, 512)
    check("linear", x @ (dense + update).T, x=x, w=w, scales=scales, adapters=[factors], strengths=[1])
    check("linear", functional.silu(x @ dense.T), x=x, w=w, scales=scales, silu=True)


@only(*(name for name in VARIANTS if name.endswith("float16")))
def test_float16_rounds_the_operands_and_no_product_or_sum(check):
    # Float16 holds these operands exactly, since a weight is staged as a share of 127.
    x, (w, scales, _) = randn(70, 200).half().double(), int8_matrix(70, 200)
    w = w.sign() * 127
    assert check("linear", x @ (w * scales[:, None]).T, x=x, w=w, scales=scales) < TOLERANCE


def test_an_outlier_that_the_weights_ignore_does_not_drown_the_rest(check):
    x, (w, scales, dense) = randn(9, 256), int8_matrix(24, 256)
    x[:, 77], x[:, 200:208], w[:, 77], dense[:, 77] = 3e4, 0, 0, 0
    # In int8 it takes its own block of 32 with it, and no other.
    x = check.inputs(x)
    check("linear", x @ dense.T, x=x, w=w, scales=scales)


def test_float16_is_used_only_where_it_is_chosen(check):
    x, (w, scales, dense) = check.inputs(randn(9, 64)), int8_matrix(24, 64)
    assert (check("linear", x @ dense.T, x=x, w=w, scales=scales) > TOLERANCE) == check.float16


@only("tiles-64-int8", "tiles-128-int8")
def test_int8_rounds_each_block_of_inputs_and_leaves_an_adapters_inputs_alone(check):
    x, (w, scales, dense), (factors, update) = randn(9, 96), int8_matrix(24, 96), adapter(5, 24, 96)
    expected = in_int8_blocks(x) @ dense.T + x @ update.T
    check("linear", expected, x=x, w=w, scales=scales, adapters=[factors], strengths=[1])


@only("tiles-64-int8", "tiles-64-float16")
def test_narrowing_does_not_hide_an_input_that_is_not_a_number(check):
    x, (w, scales, _) = randn(9, 96), int8_matrix(24, 96)
    x[3, 50] = torch.nan
    assert np.isnan(check.run("linear", x=x, w=w, scales=scales)).all(1).tolist() == [row == 3 for row in range(9)]


@only(*(name for name in VARIANTS if "float16" in name))
def test_an_input_that_is_float16_already(check):
    x, (w, scales, dense), (factors, update) = randn(33, 68), int8_matrix(129, 68), adapter(5, 129, 68)
    check("linear", x @ (dense + update).T, x=x, type="f16", w=w, scales=scales, adapters=[factors], strengths=[1])


def stacked(inputs, *sizes):
    """Layers of these (outputs, rank), with biases, and the function that they compute."""
    layers, weights = [], []
    for outputs, rank in sizes:
        (w, scales, dense), (factors, update) = int8_matrix(outputs, inputs), adapter(rank, outputs, inputs)
        factors["gain"] = randn(outputs)
        adapted = {"adapters": [factors], "strengths": [0.5]} if rank else {}
        layers.append({"w": w, "scales": scales, "bias": randn(outputs), **adapted})
        weights.append(dense + 0.5 * (update + factors["gain"][:, None] * dense) if rank else dense)
    return layers, lambda x: x @ torch.cat(weights).T + torch.cat([layer["bias"] for layer in layers])


@at_sizes(["rows"], [[1], [21]])
@pytest.mark.parametrize("sizes", [[(48, 20), (16, 0), (16, 3)], [(13, 3), (50, 17), (6, 5)]], ids=["even", "odd"])
def test_stacked_layers_keep_their_own_adapters(check, rows, sizes):
    x, (layers, forward) = check.inputs(randn(rows, 64)), stacked(64, *sizes)
    check("linear", forward(x), x=x, layers=layers)
    check("linear", forward(x), part_bytes=3000, x=x, layers=layers)


@at_sizes(("rows", "width"), [(1, 37), (2, 64), (70, 75)])
@pytest.mark.parametrize("kind", ["one layer", "stacked", "split"])
def test_swiglu(check, rows, width, kind):
    x = check.inputs(randn(rows, 64))
    layers, forward = stacked(64, *([(width, 5), (width, 19)] if kind == "stacked" else [(2 * width, 5)]))
    gate, up = forward(x).chunk(2, 1)
    check("swiglu", functional.silu(gate) * up, 4000 if kind == "split" else None, x=x, layers=layers)
    if check.variants["matmul"] in ("registers", "tiles-32"):
        expected = functional.gelu(gate, approximate="tanh") * up
        check("swiglu", expected, 4000 if kind == "split" else None, x=x, layers=layers, gelu="tanh")


@only(*ONE_FOR_EACH_REDUCTION)
@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_norm_before_the_product(check, rows):
    x, weight, (layers, forward) = randn(rows, 45) * 300, randn(45), stacked(45, (16, 3), (16, 20))
    normed = forward(functional.rms_norm(x, [45], weight, 0.5))
    args = {"x": x, "layers": layers, "normWeight": weight, "eps": 0.5}
    check("linear", normed, **args)
    check("swiglu", functional.silu(normed[:, :16]) * normed[:, 16:], **args)
    check("linear", normed, **args | {"normWeight": weight - 1, "plusOne": True})


@pytest.mark.parametrize(
    ("tile", "shape"), [(64, (8, 8, 8)), (128, (16, 16, 16)), (64, (8, 16, 16))], ids=["Apple", "NVIDIA", "Intel"]
)
def test_subgroup_matrices_of_float32_emulated_at_the_shapes_of_real_gpus(units_on, tile, shape):
    listed = {"componentType": "f32", "resultComponentType": "f32", **dict(zip("MNK", shape, strict=True))}
    pretended = {"widestSubgroup": 1, "matrixShapes": [listed]}
    check = Kernels(units_on("chromium"), pretended, matmul=f"subgroup-matrix-{tile}", reduction="workgroup")
    x, (layers, forward) = randn(70, 44), stacked(44, (150, 20))
    check("linear", forward(x), x=x, layers=layers)
    check("swiglu", functional.silu(forward(x)[:, :75]) * forward(x)[:, 75:], x=x, layers=layers)


@unquantised
def test_float_weights(check):
    x, w, bias = randn(19, 27), randn(10, 27), randn(10)
    check("linear", x @ w.T + bias, x=x, w=w, bias=bias)


@at_sizes(("rows", "outputs", "inputs"), [(1, 40, 64), (2, 7, 3), (33, 129, 77), (70, 65, 160)], ONE_FOR_EACH_DECODER)
@pytest.mark.parametrize("scheme", ["int6", "int4"])
def test_groups_with_an_adapter(check, scheme, rows, outputs, inputs):
    # A driver may run narrower subgroups than its widest, as Intel's do. The kernel is then also smaller to compile.
    check.pretended = {"widestSubgroup": 32}
    (args, dense), x = grouped_matrix(scheme, outputs, inputs), check.inputs(randn(rows, inputs))
    factors, update = adapter(5, outputs, inputs)
    args |= {"part_bytes": 2000}
    check("linear", x @ (dense + update).T, x=x, adapters=[factors], strengths=[1], **args)
    if check.variants["matmul"] == "registers":
        check("embed", dense[[outputs - 1, 0, 3]], tokens=[outputs - 1, 0, 3], **args)


@only(*ONE_FOR_EACH_REDUCTION)
@pytest.mark.parametrize("scheme", ["int6", "int4"])
def test_groups_in_decoding_on_long_rows_of_any_magnitude(check, scheme):
    # Each lane takes several turns, and the row ends within a group.
    (args, dense), x = grouped_matrix(scheme, 38, 1075), randn(2, 1075)
    # The kernel scales inputs down, and subtracts their sum, so small inputs and those of one sign are the hard ones.
    for inputs in (x * 1e-20, x * 1e15, x / 20 + 1):
        check("linear", inputs @ dense.T, x=inputs, **args)
    gate, up = (x / 8 @ dense.T).chunk(2, 1)
    check("swiglu", functional.silu(gate) * up, x=x / 8, **args)
    weight = randn(1075)
    check("linear", functional.rms_norm(x, [1075], weight, 0.5) @ dense.T, x=x, normWeight=weight, eps=0.5, **args)
