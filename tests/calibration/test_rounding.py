"""Rounding one matrix against its inputs."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from webpack_lora.calibration import moments, rounding
from webpack_lora.calibration.allocation import most_sensitive
from webpack_lora.calibration.grid import Grid
from webpack_lora.formats.manifest import stored_shape
from webpack_lora.formats.schemes.registry import SCHEMES

each_scheme = pytest.mark.parametrize("scheme", [SCHEMES["int4"], SCHEMES["int6"]], ids=lambda each: each.name)


def problem(rows=40, cols=150, tokens=3000, seed=0):
    """A matrix, and inputs that vary together and in size, as a network's do."""
    torch.manual_seed(seed)
    mixing = torch.randn(cols, cols) * torch.logspace(0, -1.5, cols)[:, None]
    return torch.randn(rows, cols), torch.randn(tokens, cols) @ mixing * torch.randn(cols).exp()


def calibrated(scheme, matrix, inputs):
    parts = rounding.Rounder(inputs.T @ inputs, len(inputs)).round(matrix, scheme)
    assert [part.shape for part in parts] == [stored_shape(*each) for each in scheme.parts(matrix.shape).values()]
    return torch.from_numpy(scheme.decode(parts, matrix.shape[1]).copy())


def nearest(scheme, matrix):
    return torch.from_numpy(scheme.decode(scheme.quantise(matrix.numpy()), matrix.shape[1]).copy())


def output_error(rounded, matrix, inputs):
    return float((inputs.double() @ (rounded - matrix).double().T).square().sum())


@each_scheme
@pytest.mark.parametrize(("seen", "share"), [(2000, 0.3), (60, 0.6), (4, 1.0)])
def test_it_beats_the_nearest_levels_on_other_inputs_even_from_few(scheme, seen, share):
    matrix, inputs = problem()
    ours, plain = calibrated(scheme, matrix, inputs[:seen]), nearest(scheme, matrix)
    assert output_error(ours, matrix, inputs[2000:]) < share * output_error(plain, matrix, inputs[2000:])


def test_the_first_sweep_is_gptq():
    matrix, inputs = problem(rows=20)
    scheme, rounder = SCHEMES["int4"], rounding.Rounder(inputs.T @ inputs, len(inputs))
    grid = Grid.fit(scheme, matrix.T, rounder._importance)
    levels, _ = rounder._carry_errors(matrix.T.contiguous(), grid)

    # As the paper first states it: with the inverse Hessian, from which each column is then taken out.
    inverse, left, expected = torch.linalg.inv(rounder._hessian.double()), matrix.T.double(), torch.empty_like(levels)
    for column in inputs.square().sum(0).argsort(descending=True).tolist():
        step, low = grid.steps_and_lows(column // 32)
        expected[column] = ((left[column] - low) / step).round().clamp(0, 15)
        spread = inverse[column] / inverse[column, column]
        left = left - spread.outer(left[column] - (expected[column] * step + low))
        inverse = inverse - spread.outer(inverse[column])
    assert torch.equal(levels, expected)


@each_scheme
def test_each_further_sweep_lowers_the_error(scheme, monkeypatch):
    (matrix, inputs), errors = problem(), []
    for sweeps in range(3):
        monkeypatch.setattr(rounding, "_SWEEPS", sweeps)
        errors.append(output_error(calibrated(scheme, matrix, inputs), matrix, inputs))
    assert errors[0] > errors[1] > errors[2]


@pytest.mark.parametrize("groups", [2, 3, 16])
def test_a_sweep_is_the_same_however_many_groups_share_a_product(groups, monkeypatch):
    (matrix, inputs), found = problem(), []
    for each in (1, groups):
        monkeypatch.setattr(rounding, "_PULLS_AT_ONCE", 32 * each)
        found.append(calibrated(SCHEMES["int4"], matrix, inputs))
    assert torch.equal(*found)


@given(st.integers(1, 40), st.integers(1, 50))
def test_the_moments_are_whole_though_half_are_computed(cols, at_once):
    inputs, found = problem(cols=cols, tokens=9)[1].double(), torch.zeros(cols, cols, dtype=torch.float64)
    with patch.object(moments, "_COLUMNS_AT_ONCE", at_once):
        for rows in inputs.split(4):
            moments._add_lower_triangle(found, rows)
        torch.testing.assert_close(moments._mirrored(found), inputs.T @ inputs)


@each_scheme
@given(st.integers(1, 5), st.integers(1, 70), st.integers(-15, 15), st.sampled_from([0, 1, 30]), st.integers(0, 99))
def test_any_matrix_stays_close_whatever_its_inputs(scheme, rows, cols, power, offset, seed):
    matrix, inputs = problem(rows, cols, 1 + seed, seed)
    matrix = (matrix + offset) * 10.0**power
    matrix[0] *= seed % 2
    matrix[-1, : cols // 2] = matrix[-1, 0]
    inputs[:, : (0, cols // 2, cols)[seed % 3]] = 0
    error = (calibrated(scheme, matrix, inputs * 10.0 ** (-power / 2)) - matrix).double()
    assert (error.norm(dim=1) <= 4 / scheme.top_level * matrix.double().norm(dim=1) + 1e-30).all()


def test_the_layers_that_lose_most_for_their_size_are_chosen_as_far_as_there_is_room():
    sizes = {"small": 5, "too large": 30, "next": 15, "left over": 5, "dull": 1, "rest": 44}
    per_weight = {"small": 9, "too large": 8, "next": 7, "left over": 6, "dull": 2, "rest": 0}
    assert most_sensitive({name: per_weight[name] * sizes[name] for name in sizes}, sizes) == {"small", "next"}
    assert most_sensitive({name: np.float64(size) for name, size in sizes.items()}, sizes) == set()
