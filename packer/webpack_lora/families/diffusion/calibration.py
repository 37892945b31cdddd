"""A pipeline's denoising steps, for calibration. A pass encodes a prompt, and takes one step of its picture."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

from ...oracle.calibration import MAX_TOKENS, CalibrationContext, CalibrationRunner, Job
from .oracle import DiffusionOracle

# Each layer sees much the same in a larger picture, and in a longer schedule.
_LONGEST_SIDE = 256
_MAX_STEPS = 8
_MAX_PASSES = 256
_PASSES_PER_PROMPT = 4
_PASSES_PER_EMPTY_PROMPT = 9


class _Reached(Exception):
    """The step that is recorded is about to run."""


class DiffusionRunner(CalibrationRunner):
    oracle: type[DiffusionOracle]

    def __init__(self, parts: CalibrationContext) -> None:
        super().__init__(parts)
        taps = self.taps = list(parts.settings["text_layers"])
        self.pipeline = self.oracle.pipeline_of(
            self.config, parts.tokenizer, self.oracle.empty_networks(self.config, taps)
        )
        encoder = self.pipeline.text_encoder
        # Each pass would otherwise hold the output of every layer until the last.
        encoder.register_forward_pre_hook(
            lambda module, given, named: (given, named | {"output_hidden_states": taps, "use_cache": False}),
            with_kwargs=True,
        )
        self.networks = {"text_encoder.": encoder, "transformer.": self.pipeline.transformer}

    @abstractmethod
    def encode(self, prompt: str) -> Any:
        """The pipeline's `prompt_embeds`."""

    @abstractmethod
    def with_text(self, given: tuple[Any, ...], named: dict[str, Any], text: Any) -> tuple[Any, dict[str, Any]]:
        """The transformer's arguments, with other `prompt_embeds`."""

    def jobs(self, examples: Sequence[str]) -> list[Job]:
        settings, multiple = self.parts.settings, 2 * self.pipeline.vae_scale_factor
        sides = {key: min(settings[key], max(1, _LONGEST_SIDE // multiple) * multiple) for key in ("width", "height")}
        tokens = settings["prompt_length"] + sides["width"] * sides["height"] // multiple**2
        count = max(1, min(_MAX_PASSES, _PASSES_PER_PROMPT * len(examples), MAX_TOKENS // tokens))
        steps = min(settings["steps"], _MAX_STEPS)
        jobs: list[Job] = []
        for seed in range(count):
            unprompted = settings["guided"] and (seed + 1) % _PASSES_PER_EMPTY_PROMPT == 0
            prompt = "" if unprompted else examples[seed % len(examples)]
            # A prompt that comes round again gets another step.
            step = (seed % len(examples) + seed // len(examples)) % steps
            jobs.append(partial(self._paint_until, step, prompt, seed, num_inference_steps=steps, **sides))
        return jobs

    def run(self, recorded: Any) -> torch.Tensor:
        given, named = recorded["arguments"]
        given, named = self.with_text(given, named, self.encode(recorded["prompt"]))
        prediction: torch.Tensor = self.pipeline.transformer(*given, **named)[0][0]
        return prediction

    def random_gradient(self, output: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        """The loss is the squared error."""
        return noise

    def _paint_until(self, step: int, prompt: str, seed: int, **options: int) -> list[Any]:
        calls, forward = [], self.pipeline.transformer.forward

        def listen(*given: Any, **named: Any) -> Any:
            calls.append((given, named))
            if len(calls) > step:
                raise _Reached
            return forward(*given, **named)

        with patch.object(self.pipeline.transformer, "forward", listen), suppress(_Reached):
            self.pipeline(
                prompt_embeds=self.encode(prompt),
                # That is off in every pipeline.
                guidance_scale=0,
                generator=torch.Generator("cpu").manual_seed(seed),
                **options,
            )
        given, named = calls[-1]
        return [{"prompt": prompt, "arguments": self.with_text(given, named, None)}]
