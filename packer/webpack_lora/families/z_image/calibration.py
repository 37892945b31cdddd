"""How calibration drives diffusers' ZImagePipeline."""

from typing import Any

from ..diffusion.calibration import DiffusionRunner
from .oracle import ZImageOracle


class ZImageRunner(DiffusionRunner):
    oracle = ZImageOracle

    def encode(self, prompt: str) -> Any:
        length = self.parts.settings["prompt_length"]
        return self.pipeline.encode_prompt(prompt, do_classifier_free_guidance=False, max_sequence_length=length)[0]

    def with_text(self, given: tuple[Any, ...], named: dict[str, Any], text: Any) -> tuple[Any, dict[str, Any]]:
        pictures, times, _ = given
        return (pictures, times, text), named
