"""diffusers' Flux2KleinPipeline."""

from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

import diffusers
import torch

from ...oracle.case import Case
from ...oracle.oracle import Configs, floats, tracing
from ...oracle.trace import TOKENS, Trace
from ...support.pictures import decode_picture
from ..diffusion.oracle import DiffusionOracle, as_rows


class KleinOracle(DiffusionOracle):
    pipeline_class = diffusers.Flux2KleinPipeline
    transformer_class = diffusers.Flux2Transformer2DModel
    vae_class = diffusers.AutoencoderKLFlux2
    transformer_blocks = r"context_embedder|x_embedder|(single_)?transformer_blocks\.\d+|proj_out"

    @classmethod
    def pipeline_settings(cls, configs: Configs) -> dict[str, Any]:
        return {"is_distilled": configs("model_index.json").get("is_distilled", False)}

    def as_tokens(self, latents: Any) -> Any:
        return latents

    def run(self, case: Case, forced: Sequence[int] | None = None) -> Trace:
        trace, table = Trace(), self.pipeline.text_encoder.model.embed_tokens
        references = [decode_picture(each) for each in case.options.get("images", ())]
        # The pipeline takes a negative prompt only as embeddings. It is encoded where the empty prompt would be.
        texts, encode = [case.options["prompt"], case.options.get("negativePrompt", "")], self.pipeline.encode_prompt
        with (
            patch.object(self.pipeline, "encode_prompt", lambda prompt, **rest: encode(texts.pop(0), **rest)),
            table.register_forward_pre_hook(lambda module, inputs: trace.add(TOKENS, floats(inputs[0].T))),
            tracing(trace, self.blocks(), _as_rows),
        ):
            self.paint(trace, case, image=references or None, text_encoder_out_layers=self.taps)
        return trace


def _as_rows(name: str, output: Any) -> Any:
    return torch.cat(output, dim=1)[0] if isinstance(output, tuple) else as_rows(name, output)
