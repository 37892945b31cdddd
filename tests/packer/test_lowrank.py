import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from webpack_lora.formats.fullrank import DenseDelta, Hadamard, Kronecker
from webpack_lora.formats.lowrank import Factors, distance
from webpack_lora.formats.rounding import RankLimit, pack_layer
from webpack_lora.formats.schemes.int8 import dequantise_rows, quantise_rows
from webpack_lora.formats.update import Update


def dense(factors):
    return factors.up.astype(np.float64) * factors.weights @ factors.down


@st.composite
def updates(draw):
    outputs, inputs, rank = draw(st.integers(1, 40)), draw(st.integers(1, 40)), draw(st.integers(2, 24))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    up, down = random.standard_normal((outputs, rank)), random.standard_normal((rank, inputs))
    match draw(
        st.sampled_from(["plain", "repeated", "zero columns", "zero", "decaying", "lopsided", "cancelling", "extreme"])
    ):
        case "repeated":
            up[:, 1:] = up[:, :1]
        case "zero columns":
            up[:, ::2] = 0
        case "zero":
            up[:] = 0
        case "decaying":
            down *= 0.4 ** np.arange(rank)[:, None]
        case "lopsided":
            sizes = 10.0 ** random.uniform(-6, 6, rank)
            up, down = up * sizes, down / sizes[:, None]
        case "cancelling":
            half = rank // 2
            up[:, half : 2 * half] = 0.01 * up[:, half : 2 * half] - up[:, :half]
            down[half : 2 * half] = 0.01 * down[half : 2 * half] + down[:half]
        case "extreme":
            up, down = up * 1e-22, down * 1e22
    weight = draw(st.sampled_from([1.0, 1e-3, -2.5]))
    return Factors(up.astype(np.float32), down.astype(np.float32), np.full(rank, weight))


@given(updates(), st.data())
def test_a_cut_is_the_truncated_svd(source, data):
    rank = data.draw(st.integers(1, source.rank - 1))
    best = np.linalg.norm(np.linalg.svd(dense(source), compute_uv=False)[rank:])
    spectrum = source.spectrum
    cut = spectrum.cut(rank)
    assert cut.rank == rank
    assert np.linalg.norm(dense(cut) - dense(source)) == pytest.approx(best, abs=2e-6 * source.norm)
    assert spectrum.lost(rank) == pytest.approx(best, abs=2e-6 * source.norm)


@settings(max_examples=300)
@given(updates(), st.data())
def test_a_quick_cut_is_as_good(source, data):
    rank = data.draw(st.integers(1, source.rank - 1))
    best = np.linalg.norm(np.linalg.svd(dense(source), compute_uv=False)[rank:])
    spectrum = source.spectrum_to(rank)
    error = np.linalg.norm(dense(spectrum.cut(rank)) - dense(source))
    assert [error, spectrum.lost(rank)] == pytest.approx([best, best], rel=0.005, abs=2e-5 * source.norm)


@given(updates(), st.integers(1, 30))
def test_the_reported_error_is_the_true_one(source, rank):
    layer, loss = pack_layer(Update(source), RankLimit(rank))
    true_error = np.linalg.norm(dense(layer.factors) - dense(source))
    assert layer.factors.rank == min(rank, source.rank)
    assert loss.total == pytest.approx(true_error, rel=0.01, abs=2e-6 * source.norm)
    assert distance(layer.factors, source) == pytest.approx(true_error, abs=2e-6 * source.norm)


@given(updates())
def test_a_layer_within_the_ceiling_is_neither_padded_nor_rotated(source):
    layer, _ = pack_layer(Update(source), RankLimit(source.rank))
    assert np.array_equal(layer.up, quantise_rows(source.up)[0])
    assert np.array_equal(layer.down, quantise_rows(source.down)[0])


@st.composite
def full_updates(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    a, b, c, d = (draw(st.integers(1, 7)) for _ in range(4))

    def noise(*shape):
        return random.standard_normal(shape, np.float32)

    match draw(st.sampled_from([DenseDelta, Kronecker, Hadamard])).__name__:
        case "DenseDelta":
            return DenseDelta(noise(a * b, c * d))
        case "Kronecker":
            return Kronecker.of(noise(a, b), noise(c, d))
    return Hadamard.of(*(Factors(noise(5 * a, rank), noise(rank, 4 * b), np.full(rank, 0.5)) for rank in (c, d)))


@given(full_updates(), st.integers(1, 30))
def test_an_update_that_is_not_low_rank_gets_its_best_factors(source, rank):
    layer, loss = pack_layer(Update(source), RankLimit(rank))
    best = np.linalg.norm(np.linalg.svd(source.values.astype(np.float64), compute_uv=False)[layer.factors.rank :])
    true_error = np.linalg.norm(dense(layer.factors) - source.values)
    assert layer.factors.rank <= rank and loss.cut == pytest.approx(best, abs=2e-6 * source.norm)
    assert true_error <= np.hypot(best, 0.015 * source.norm)
    assert loss.total == pytest.approx(true_error, rel=0.01, abs=1e-4 * source.norm)


@given(st.one_of(updates(), full_updates()), st.sampled_from([0.02, 0.05, 0.3]))
def test_an_error_budget_is_kept_at_the_least_rank(source, budget):
    layer, loss = pack_layer(Update(source), RankLimit(max_error=budget))
    error = np.linalg.norm(dense(layer.factors) - source.dense())
    assert error <= budget * source.norm * 1.01 or not loss.cut
    if layer.factors.rank > 1:
        assert pack_layer(Update(source), RankLimit(layer.factors.rank - 1))[1].error > 0.95 * budget


@given(st.integers(0, 2**32), st.sampled_from([1e-44, 1e-30, 1.0, 1e30]))
def test_rounding_is_to_the_nearest_step(seed, size):
    values = (np.random.default_rng(seed).standard_normal((5, 33)) * size).astype(np.float32)
    values[2] = 0
    steps, scales = quantise_rows(values)
    assert np.abs(steps.astype(int)).max() <= 127
    allowed = np.abs(values).max(axis=1, keepdims=True) / 127 * 0.5001 + 1e-42
    assert (np.abs(dequantise_rows(steps, scales) - values) <= allowed).all()
