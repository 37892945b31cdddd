"""How calibration drives transformers' Whisper."""

from typing import Any

from ...bases.generation import GENERATION_CONFIG
from ...formats.tensor import Floats
from ..speech.calibration import MAX_TRANSCRIPT_TOKENS, SpeechRunner
from ..speech.plan import EXTRACTOR_CONFIG
from .oracle import WhisperOracle, features_of, generator_of


class WhisperRunner(SpeechRunner):
    oracle = WhisperOracle

    def transcribed(self, samples: Floats, number: int) -> tuple[dict[str, Any], int]:
        checkpoint = self.parts.checkpoint
        features = features_of(samples, self.model, self.config(EXTRACTOR_CONFIG)).to(self.parts.device)
        timestamps = checkpoint.architecture.model["has_timestamps"] and number % 2 == 1
        options = {"timestamps": timestamps, "translate": False, "language": "auto"}
        most = min(MAX_TRANSCRIPT_TOKENS, checkpoint.defaults["max_new_tokens"])
        settings = self.oracle.generation_for(checkpoint.defaults, most)
        generate = generator_of(self.model, self.config(GENERATION_CONFIG), settings, options)
        output = generate(features, return_dict_in_generate=True, output_scores=True)
        return {"input_features": features, "decoder_input_ids": output.sequences[:, :-1]}, len(output.scores)
