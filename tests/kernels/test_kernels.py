"""Every variant of the kernels other than the matmul."""

import numpy as np
import pytest
import torch
import transformers
from diffusers.image_processor import VaeImageProcessor
from support.kernels import REDUCTIONS, Kernels, adapter, int8_matrix, randn
from torch.nn import functional

from bench import drivers


@pytest.fixture
def check(units):
    return Kernels(units)


@pytest.fixture(params=REDUCTIONS)
def each_reduction(request, units):
    return Kernels(units, reduction=request.param)


@pytest.fixture(params=["registers", "tiles-32", "tiles-64", "tiles-32-float16", "tiles-64-float16"])
def each_attention(request, units_for):
    return Kernels(units_for(request.param), attention=request.param)


@pytest.fixture(params=["single-thread", "workgroup"])
def each_sampler(request, units):
    """The sampler makes no use of subgroups."""
    return Kernels(units, reduction=request.param)


def test_embedding_from_a_split_table(check):
    (w, scales, dense), tokens = int8_matrix(50, 45), [0, 49, 14, 15, 15, 16, 31]
    check("embed", dense[tokens], part_bytes=1000, w=w, scales=scales, tokens=tokens)
    adapters, updates = zip(adapter(3, 50, 45), adapter(21, 50, 45), strict=True)
    args = {"w": w, "scales": scales, "tokens": tokens, "adapters": list(adapters), "strengths": [1, -0.5]}
    check("embed", (dense + updates[0] - 0.5 * updates[1])[tokens], part_bytes=1000, **args)


def check_attention(each_attention, queries, keys, heads, key_heads, head_dim, position):
    q, k, v = randn(queries, heads * head_dim) * 3, randn(keys, key_heads * head_dim), randn(keys, key_heads * head_dim)
    q, k, v = (tensor.half().double() for tensor in (q, k, v)) if each_attention.float16 else (q, k, v)
    mask = None if position is None else torch.ones(queries, keys, dtype=torch.bool).tril(position)
    split = [tensor.unflatten(1, (-1, head_dim)).transpose(0, 1) for tensor in (q, k, v)]
    expected = (
        functional.scaled_dot_product_attention(*split, attn_mask=mask, enable_gqa=True).transpose(0, 1).flatten(1)
    )
    element_type = "f16" if each_attention.float16 else None
    each_attention("attention", expected, q=q, k=k, v=v, headDim=head_dim, position=position, type=element_type)


ATTENTION_SIZES = ("queries", "keys", "heads", "key_heads", "head_dim", "position")


@pytest.mark.parametrize(
    ATTENTION_SIZES,
    [
        (70, 70, 2, 2, 128, None),
        (37, 133, 3, 1, 18, None),
        (75, 75, 4, 2, 64, 0),
        pytest.param(40, 6, 2, 1, 64, 0, id="pads see only the real tokens"),
        (1, 131, 9, 3, 64, 130),
        (1, 131, 2, 1, 64, 63),
        pytest.param(1, 2100, 2, 1, 64, None, id="several turns in each split"),
    ],
)
def test_attention(each_attention, queries, keys, heads, key_heads, head_dim, position):
    check_attention(each_attention, queries, keys, heads, key_heads, head_dim, position)


@pytest.mark.parametrize("each_attention", ["registers", "tiles-32"], indirect=True)
@pytest.mark.parametrize(
    ATTENTION_SIZES,
    [
        (20, 20, 1, 1, 27, None),
        (19, 19, 1, 1, 512, None),
        (9, 9, 1, 1, 768, None),
        (3, 9, 1, 1, 772, None),
        (5, 70, 2, 1, 64, 65),
        (1, 70, 2, 1, 78, 69),
        (1, 70, 1, 1, 264, 69),
    ],
)
def test_attention_at_sizes_that_the_variants_share(
    each_attention, queries, keys, heads, key_heads, head_dim, position
):
    check_attention(each_attention, queries, keys, heads, key_heads, head_dim, position)


@pytest.mark.parametrize(
    ("queries", "position", "window", "ring"), [(70, 0, 9, 70), (37, 500, 70, 106), (1, 500, 130, 131), (1, 4, 9, 5)]
)
def test_attention_in_a_sliding_window_whose_keys_lie_in_a_ring(each_attention, queries, position, window, ring):
    check_window(each_attention, queries, position, window, ring)


def check_window(kernels, queries, position, window, ring, heads=2):
    keys = position + queries
    q, k, v = (each.half().double() for each in (randn(queries, heads * 64) * 3, randn(keys, 64), randn(keys, 64)))
    mask = torch.ones(queries, keys, dtype=torch.bool).tril(position).triu(position - window + 1)
    by_head = q.unflatten(1, (heads, 64)).transpose(0, 1)
    expected = functional.scaled_dot_product_attention(by_head, k[None], v[None], mask, scale=0.1, enable_gqa=True)
    rings = {name: each[-ring:].roll(keys % ring, 0) for name, each in (("k", k), ("v", v))}
    options = {"position": position, "window": window, "scale": 0.1, "type": "f16" if kernels.float16 else None}
    kernels("attention", expected.transpose(0, 1).flatten(1), q=q, **rings, headDim=64, **options)


def test_long_attention_swaps_its_loads_where_the_matmul_does_so_in_subgroups(units):
    q, k, v = randn(333, 4, 64), 3 * randn(403, 2, 64), randn(403, 2, 64)
    expected = functional.scaled_dot_product_attention(*(x.transpose(0, 1) for x in (q, k, v)), enable_gqa=True)
    args = {"q": q.flatten(1), "k": k.flatten(1), "v": v.flatten(1), "headDim": 64}
    swapping, plain = Kernels(units, matmul="subgroup-shuffle"), Kernels(units)
    # Another kernel adds in another order.
    assert len({check("attention", expected.transpose(0, 1).flatten(1), **args) for check in (swapping, plain)}) == 2


@pytest.mark.parametrize("matmul", ["registers", "subgroup-shuffle"])
def test_a_long_prompt_on_a_software_gpu(units, matmul):
    kernels = Kernels(units, matmul=matmul)
    check_attention(kernels, 333, 403, 4, 2, 64, 70)
    check_attention(kernels, 333, 403, 4, 2, 70, 70)
    check_attention(kernels, 70, 1000, 1, 1, 512, None)
    # The last queries of a workgroup see none of the first keys that it reads.
    check_window(kernels, 333, 500, 401, 733, heads=4)


@pytest.mark.parametrize("queries", [1, 40])
def test_attention_with_scores_that_would_overflow_exp_and_float16(each_attention, queries):
    q, k, v = randn(queries, 64).round() * 256, randn(150, 64).round() * 256, randn(150, 64)
    expected = functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]
    each_attention("attention", expected, q=q, k=k, v=v, headDim=64, type="f16" if each_attention.float16 else None)


@pytest.mark.parametrize(("rows", "width"), [(1, 3072), (67, 45)])
def test_norms(each_reduction, rows, width):
    x, scale, shift = (randn(rows, width) + 10) * 3000, randn(width), randn(width)
    each_reduction("rmsNorm", functional.rms_norm(x, [width], scale, 1e-6), x=x, weight=scale, eps=1e-6)
    residual = randn(rows, width)
    expected = functional.rms_norm(x, [width], 1 + scale, 1e-6) + residual
    each_reduction("rmsNorm", expected, x=x, weight=scale, eps=1e-6, plusOne=True, residual=residual)
    expected = functional.layer_norm(x, [width], eps=1e-6) * (1 + scale) + shift
    each_reduction("modulatedNorm", expected, x=x, scale=scale, shift=shift, eps=1e-6)
    expected = functional.layer_norm(x, [width], scale, shift, 1e-6)
    each_reduction("layerNorm", expected, x=x, scale=scale, shift=shift, eps=1e-6)


@pytest.mark.parametrize("part_bytes", [None, 100_000], ids=["whole", "strips"])
@pytest.mark.parametrize(("height", "width", "channels", "groups"), [(2, 2, 8, 1), (71, 69, 15, 3), (16, 16, 128, 32)])
def test_group_norm_far_from_zero(each_reduction, height, width, channels, groups, part_bytes):
    x = randn(height, width, channels) + 20 + torch.linspace(0, 3, height)[:, None, None]
    norm = {"weight": randn(channels), "bias": randn(channels), "eps": 1e-6}
    expected = functional.group_norm(x.float().double().flatten(0, 1).T[None], groups, **norm)[0].T
    each_reduction("groupNorm", functional.silu(expected), part_bytes, x=x, groups=groups, silu=True, **norm)


def rotated(x, angles, pairs, norm):
    heads = x.unflatten(1, (-1, 2 * angles.shape[1]))
    heads = heads if norm is None else functional.rms_norm(heads, norm.shape, norm, 1e-6)
    axis, shape = (-1, (-1, 2)) if pairs == "adjacent" else (-2, (2, -1))
    turned = torch.complex(*heads.unflatten(-1, shape).unbind(axis)) * torch.exp(1j * angles)[:, None]
    return torch.stack([turned.real, turned.imag], axis).flatten(1)


@pytest.mark.parametrize("pairs", ["adjacent", "halves"])
@pytest.mark.parametrize(("head_dim", "normed"), [(14, True), (128, True), (64, False)])
def test_rope(each_reduction, pairs, head_dim, normed):
    x, angles, norm = randn(11, 3 * head_dim), (randn(11, head_dim // 2) * 500).float().double(), randn(head_dim)
    norm = norm if normed else None
    each_reduction("rope", rotated(x, angles, pairs, norm), x=x, angles=angles, pairs=pairs, norm=norm, eps=1e-6)


@pytest.mark.parametrize("normed", [False, True])
def test_rope_into_the_cache(each_reduction, normed):
    (q, k, v), angles = (randn(5, heads * 14) for heads in (4, 2, 2)), (randn(5, 7) * 500).float().double()
    norm, key_norm = (randn(14), randn(14)) if normed else (None, None)
    expected = torch.cat([rotated(q, angles, "halves", norm), rotated(k, angles, "halves", key_norm), v], 1)
    args = {"angles": angles, "pairs": "halves", "norm": norm, "keyNorm": key_norm, "eps": 1e-6, "keyWidth": 28}
    each_reduction("ropeIntoCache", expected, x=torch.cat([q, k, v], 1), windows=[[0, 56], [56, 28], [84, 28]], **args)


@pytest.mark.parametrize("turned", [0, 3])
def test_part_of_a_head_turns_and_a_cache_is_a_ring(each_reduction, turned):
    """The queries lie between their gates, and the values are the keys before their rotation, under a plain norm."""
    gated, k, angles = randn(5, 3, 2, 14), randn(5, 2, 14), (randn(5, turned) * 500).float().double()
    norm, key_norm = randn(14), randn(14)

    def partly_rotated(heads, weight):
        first, rest = functional.rms_norm(heads, [14], 1 + weight, 1e-6).split([2 * turned, 14 - 2 * turned], -1)
        turning = rotated(first.flatten(1), angles, "halves", None).view_as(first) if turned else first
        return torch.cat([turning, rest], -1).flatten(1)

    cached = torch.cat([partly_rotated(k, key_norm), functional.rms_norm(k, [14], eps=1e-6).flatten(1)], 1)
    expected = torch.cat([partly_rotated(gated[:, :, 0], norm), cached.roll(3, 0)], 1)
    rotation = {"angles": angles if turned else None, "headDim": 14, "pairs": "halves", "eps": 1e-6}
    norms = {"norm": norm, "keyNorm": key_norm, "plusOne": True, "normsValues": True}
    layout = {"windows": [[0, 84], [84, 28], [84, 28]], "gatedQueries": True, "keyWidth": 28, "firstRow": 3}
    x = torch.cat([gated.flatten(1), k.flatten(1)], 1)
    each_reduction("ropeIntoCache", expected, x=x, **rotation, **norms, **layout)


def test_gates_of_heads(each_reduction):
    x, gated, weight = randn(5, 3, 38), randn(5, 3, 2, 38) * 3, randn(38)
    expected = (x * gated[:, :, 1].sigmoid()).flatten(1)
    each_reduction("sigmoidGate", expected, x=x.flatten(1), gatedQueries=gated.flatten(1), headDim=38)
    expected = (functional.rms_norm(x, [38], weight, 0.1) * functional.silu(gated[:, :, 0])).flatten(1)
    each_reduction("gatedNorm", expected, x=x.flatten(1), gate=gated[:, :, 0].flatten(1), normWeight=weight, eps=0.1)


def test_a_scalar_and_a_soft_cap(check):
    x = randn(6, 45) * torch.logspace(-2, 3, 6)[:, None]
    check("scaleBy", x * -0.3, x=x, scalar=torch.tensor([-0.3]))
    check("softCap", 30 * (x / 30).tanh(), x=x, cap=30)
    assert not np.isfinite(check.run("softCap", x=torch.tensor([[torch.inf, torch.nan]]), cap=30)).any()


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
    check("weightedSum", torch.ones(1, 4) * 3, a=torch.ones(1, 4), aWeight=1, b=torch.ones(1, 4), bWeight=2)


@pytest.mark.parametrize("element_type", ["f16", "u32"])
def test_a_kernel_refuses_a_tensor_of_another_element_type(check, element_type):
    with pytest.raises(Exception, match=f"The norm kernel takes f32 for x, not {element_type}"):
        check.run("wrongType", type=element_type)


@pytest.mark.parametrize("width", [8, 16])
def test_subgroups_of_other_widths(lavapipe, units_module, width):
    with drivers.driving("lavapipe", units_module, width) as units:
        assert units("describe", None)["subgroupWidth"] == width
        check = Kernels(units, reduction="subgroup", matmul="subgroup-shuffle")
        w, scales, dense = int8_matrix(45, 260)
        for x in (randn(1, 260), randn(19, 260)):
            check("linear", x @ dense.T, x=x, w=w, scales=scales)
        test_norms(check, 67, 45)
        test_group_norm_far_from_zero(check, 71, 69, 15, 3, None)
        test_rope(check, "halves", 14, True)


@pytest.mark.parametrize("matmul", ["tiles-64-float16", "tiles-64-int8", "subgroup-matrix-64-float16"])
def test_the_peak_of_each_instruction_can_be_measured(units_for, matmul):
    assert 0 < units_for(matmul)("peak", matmul) < np.inf


def test_pixels_are_diffusers_and_one_that_is_not_finite_is_transparent(check):
    x = randn(40, 33, 3).float()
    [expected] = VaeImageProcessor().postprocess(x.permute(2, 0, 1)[None])
    expected = np.array(expected.convert("RGBA"))
    x[3, 4, 0], x[39, 32, 2], expected[3, 4], expected[39, 32] = torch.nan, -torch.inf, 0, 0
    assert np.array_equal(check.run("pixels", 3000, x=x).view(np.uint8).reshape(40, 33, 4), expected)


def sampled(kernels, logits, draws, temperature=1, top_k=2**30, top_p=1):
    rows = torch.stack([torch.full_like(logits, 99), logits])
    return kernels.run("sample", logits=rows, draws=draws, temperature=temperature, topK=top_k, topP=top_p).ravel()


@pytest.mark.parametrize(
    ("words", "temperature", "top_k", "top_p", "crowded"),
    [
        (12, 1, 12, 1, False),
        (12, 0.6, 5, 1, False),
        (700, 1.7, 40, 0.8, False),
        (700, 0.5, 700, 0.9, False),
        (12, 1, 12, 0, False),
        (4500, 1, 7, 0.9, False),
        (4500, 1, 7, 1, True),
        (4500, 1, 4500, 0.6, True),
    ],
)
def test_sampling_draws_from_transformers_distribution(each_sampler, words, temperature, top_k, top_p, crowded):
    logits = torch.randn(words) * 2 - 1
    if crowded:
        # The likeliest tokens all fall to one thread, which has room on its shortlist for only four.
        logits[5::256] = 14 + torch.rand(18)
    scores = transformers.TemperatureLogitsWarper(float(temperature))(None, logits[None])
    scores = transformers.TopPLogitsWarper(top_p)(None, transformers.TopKLogitsWarper(top_k)(None, scores))
    # Each token owns a stretch of the draws as long as its probability, from the last token down.
    shares = scores[0].double().softmax(0).flip(0)
    kept, ends = shares > 0, shares.cumsum(0)
    draws = torch.cat([(ends - shares * inside)[kept] for inside in (0.95, 0.05)])
    expected = torch.arange(words).flip(0)[kept].tolist()
    drawn = sampled(each_sampler, logits, [0, *draws.tolist(), 1 - 2**-24], temperature, top_k, top_p)
    assert drawn.tolist() == [expected[0], *expected, *expected, expected[-1]]


def test_the_likeliest_token_is_the_first_of_equals_and_an_overflow_is_reported(each_sampler):
    logits = -torch.rand(151_936) - 1
    logits[[70_001, 70_258, 151_935]] = -0.5
    assert sampled(each_sampler, logits, [0.5], temperature=0) == logits.argmax().item() == 70_001
    for broken in (torch.nan, torch.inf):
        logits[300] = broken
        assert sampled(each_sampler, logits, [0.5], temperature=0) == sampled(each_sampler, logits[:700], [0.5]) == -1
