"""How calibration drives transformers' Qwen3-ASR."""

from typing import Any

import transformers

from ...formats.tensor import Floats
from ..speech.calibration import MAX_TRANSCRIPT_TOKENS, SpeechRunner
from .oracle import Qwen3AsrOracle, inputs_of


class Qwen3AsrRunner(SpeechRunner):
    oracle = Qwen3AsrOracle

    def transcribed(self, samples: Floats, number: int) -> tuple[dict[str, Any], int]:
        inputs = inputs_of(samples, "auto", self.parts.tokenizer, self.config).to(self.parts.device)
        settings = self.oracle.generation_for(self.parts.checkpoint.defaults, MAX_TRANSCRIPT_TOKENS)
        # That token in a transcript would be taken for more audio.
        settings["suppress_tokens"] = [*(settings["suppress_tokens"] or ()), self.model.config.audio_token_id]
        self.model.generation_config = transformers.GenerationConfig(**settings)
        tokens = self.model.generate(**inputs)
        audio = {key: inputs[key] for key in ("input_features", "input_features_mask")}
        return audio | {"input_ids": tokens[:, :-1]}, tokens.shape[1] - inputs["input_ids"].shape[1]
