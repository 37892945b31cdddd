"""How calibration drives diffusers' Flux2KleinPipeline."""

from typing import Any

from ..diffusion.calibration import DiffusionRunner
from .oracle import KleinOracle


class KleinRunner(DiffusionRunner):
    oracle = KleinOracle

    def encode(self, prompt: str) -> Any:
        length = self.parts.settings["prompt_length"]
        return self.pipeline.encode_prompt(prompt, max_sequence_length=length, text_encoder_out_layers=self.taps)[0]

    def with_text(self, given: tuple[Any, ...], named: dict[str, Any], text: Any) -> tuple[Any, dict[str, Any]]:
        return given, named | {"encoder_hidden_states": text}
