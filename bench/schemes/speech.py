"""whisper-tiny on recorded speech, against its own transcripts in float32."""

from typing import Any

import torch
import transformers
from webpack_lora.oracle.upstream import quietly

from ..real_speech import RATE, readings, telephone_prompts
from ..training.reference import dequantised
from .sites import divergence_cells, sites

MODEL = "openai/whisper-tiny"
TELEPHONE_PROMPTS = 35
# The start, the language, the task and the absence of timestamps.
_PROMPT_TOKENS = 4


def _load() -> Any:
    return transformers.WhisperForConditionalGeneration.from_pretrained(MODEL, dtype=torch.float32)


def _transcribed(model: Any) -> list[tuple[torch.Tensor, torch.Tensor]]:
    extractor, clips = transformers.WhisperFeatureExtractor.from_pretrained(MODEL), []
    for samples, _ in readings() + telephone_prompts()[:TELEPHONE_PROMPTS]:
        features = extractor(samples, sampling_rate=RATE, return_tensors="pt").input_features
        written = model.generate(features, language="en", return_dict_in_generate=True, force_unique_generate_call=True)
        clips.append((features, written.sequences[:, :-1]))
    return clips


def _log_shares(model: Any, clips: list[tuple[torch.Tensor, torch.Tensor]]) -> torch.Tensor:
    logits = [model(features, decoder_input_ids=tokens).logits[0, _PROMPT_TOKENS - 1 :] for features, tokens in clips]
    return torch.cat(logits).log_softmax(-1)


def main() -> None:
    with quietly():
        clips = _transcribed(original := _load())
    expected = _log_shares(original, clips)
    print(f"whisper-tiny, {len(expected)} tokens\n| Scheme | MB | KL | Same likeliest token |\n|---|---|---|---|")
    for row, site in sites(base=MODEL):
        print(f"{row} | {divergence_cells(expected, _log_shares(dequantised(_load(), site), clips))} |", flush=True)
