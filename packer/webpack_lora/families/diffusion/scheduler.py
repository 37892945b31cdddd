"""diffusers' FlowMatchEulerDiscreteScheduler."""

from typing import Any

from ...support.config import Config


def scheduler_settings(config: Config) -> dict[str, Any]:
    for option in ("karras", "exponential", "beta", "flow"):
        config.require_one_of(f"use_{option}_sigmas", False)
    config.require_one_of("invert_sigmas", False)
    config.require_one_of("stochastic_sampling", False)
    config.require_one_of("time_shift_type", "exponential", "linear")
    dynamic = config.flag("use_dynamic_shifting")
    return {
        "timesteps": config.integer("num_train_timesteps", 1000),
        "shift": config.text("time_shift_type", "exponential") if dynamic else config.positive("shift", 1.0),
        "terminal": config.number("shift_terminal", 0) or None,
    }
