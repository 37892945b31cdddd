"""diffusers' ZImagePipeline."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import diffusers

from ...bases.component import Component
from ...oracle.case import Case
from ...oracle.oracle import floats, tracing
from ...oracle.trace import TOKENS, Trace
from ...support.errors import InputError
from ..diffusion.oracle import DiffusionOracle, as_rows

_IMAGE_EMBEDDER, _TEXT_EMBEDDER = "transformer.all_x_embedder.2-1", "transformer.cap_embedder"
_OUTPUT = "transformer.all_final_layer.2-1"


class ZImageOracle(DiffusionOracle):
    pipeline_class = diffusers.ZImagePipeline
    transformer_class = diffusers.ZImageTransformer2DModel
    vae_class = diffusers.AutoencoderKL
    transformer_blocks = r"all_(x_embedder|final_layer)\.2-1|cap_embedder|(layers|(noise|context)_refiner)\.\d+"

    def original_encoder(self, part: Component) -> Any:
        """transformers itself reads a model that was saved without its head."""
        return super().original_encoder(replace(part, stored_names={}))

    def as_tokens(self, latents: Any) -> Any:
        return self.pipeline.transformer._patchify_image(latents[:, None], 2, 1)[0]

    def run(self, case: Case, forced: Sequence[int] | None = None) -> Trace:
        listener, transformer = _Listener(), self.pipeline.transformer
        tallest, widest = (2 * self.pipeline.vae_scale_factor * each for each in transformer.config.axes_lens[1:])
        if case.options["width"] > widest or case.options["height"] > tallest:
            raise InputError(
                f"diffusers paints at most {widest}x{tallest} with this transformer's axes_lens.\n"
                "Give a smaller size in --cases."
            )
        with (
            self.pipeline.text_encoder.register_forward_pre_hook(listener.before_encoder, with_kwargs=True),
            patch.object(transformer, "forward", partial(listener.one_prompt_at_a_time, transformer.forward)),
            tracing(listener.trace, self.blocks(), listener.as_rows),
        ):
            self.paint(listener.trace, case, negative_prompt=case.options.get("negativePrompt"))
        return _captions_once(listener.trace)


class _Listener:
    """Leaves out the rows that upstream computes and never reads, as the runtime does."""

    def __init__(self) -> None:
        self.trace = Trace()
        self.text_tokens = self.image_tokens = 0

    def before_encoder(self, module: Any, inputs: Any, named: dict[str, Any]) -> None:
        self.text_tokens = int(named["attention_mask"].sum())
        self.trace.add(TOKENS, floats(named["input_ids"].T[: self.text_tokens]))

    def one_prompt_at_a_time(self, forward: Any, pictures: Any, times: Any, texts: Any, **options: Any) -> Any:
        """Guidance puts two prompts in one batch, where the shorter gets further rows that are masked."""
        results = []
        for i, (picture, text) in enumerate(zip(pictures, texts, strict=True)):
            self.text_tokens, self.image_tokens = len(text), picture[0].numel() // 4
            results += forward([picture], times[i : i + 1], [text], **options)[0]
        return (results,)

    def as_rows(self, name: str, output: Any) -> Any:
        if name.startswith("text_encoder."):
            return output[0, : self.text_tokens]
        if name in (_TEXT_EMBEDDER, _IMAGE_EMBEDDER):
            return output[: self.text_tokens if name == _TEXT_EMBEDDER else self.image_tokens]
        # The pipeline negates the prediction, which the runtime does within this block.
        return -output[0, : self.image_tokens] if name == _OUTPUT else as_rows(name, output)


def _captions_once(trace: Trace) -> Trace:
    """Upstream refines each prompt's caption again at every step, with the same result."""
    kept = Trace()
    for name, visit in trace.order:
        if visit < len(trace.outputs[TOKENS]) or not name.startswith((_TEXT_EMBEDDER, "transformer.context_refiner")):
            kept.add(name, trace.outputs[name][visit])
    return kept
