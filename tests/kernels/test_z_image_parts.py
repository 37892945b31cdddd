"""Z-Image's own kernel and its noise levels."""

import pytest
import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from diffusers.pipelines.z_image.pipeline_z_image import calculate_shift, get_default_z_image_sigmas
from support.kernels import Kernels, randn
from webpack_lora.families.z_image.z_image import z_image_scheduler_settings
from webpack_lora.support.config import Config


@pytest.mark.parametrize("settings", [{"shift": 3.0}, {"shift": 6.0}, {"use_dynamic_shifting": True, "max_shift": 2}])
@pytest.mark.parametrize("steps", [1, 8, 9, 50])
def test_sigmas_are_diffusers(units, settings, steps):
    scheduler = FlowMatchEulerDiscreteScheduler(**settings)
    mu = calculate_shift(1000, max_shift=scheduler.config.max_shift)
    scheduler.set_timesteps(sigmas=get_default_z_image_sigmas(steps), mu=mu)
    config = z_image_scheduler_settings(Config(dict(scheduler.config), "scheduler"))
    actual = units("zImageSchedule", {"config": config, "tokens": 1000, "steps": steps})
    assert actual == pytest.approx(scheduler.sigmas.tolist(), abs=2e-7)


@pytest.mark.parametrize("size", [1e-4, 0.15, 1, 60])
@pytest.mark.parametrize(("kind", "factor"), [("scale", lambda by: 1 + by), ("gate", torch.tanh)])
def test_a_modulation_and_its_gradient(units, kind, factor, size):
    kernels, weight, dy = Kernels(units), randn(1, 70), randn(1, 70)
    by = (randn(1, 70) * size).requires_grad_()
    out = weight * factor(by)
    # A gradient starts from its input's values there.
    expected = {"out": out, "by": by + torch.autograd.grad(out, by, dy)[0]}
    kernels.backward("differentiate", expected, op="modulate", inputs={"by": by}, weight=weight, dy=dy, kind=kind)
