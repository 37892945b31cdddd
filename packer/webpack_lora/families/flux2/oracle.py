"""diffusers' Flux2KleinPipeline."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import accelerate
import diffusers
import numpy as np
import torch

from ...bases.checkpoint import Checkpoint
from ...formats.site import Site
from ...oracle.case import Case
from ...oracle.lazy_weights import LazyWeights
from ...oracle.oracle import Oracle, floats, shipped_config, tracing
from ...oracle.trace import DECODED, PICTURE, TOKENS, Trace
from ...oracle.upstream import empty_text_model, local_folder, original_text_model, variant
from ...support.pictures import decode_picture

_BLOCKS = re.compile(
    r"text_encoder\.model\.(embed_tokens|layers\.(?P<layer>\d+))"
    r"|transformer\.(context_embedder|x_embedder|(single_)?transformer_blocks\.\d+|proj_out)"
    r"|vae\.(de|en)coder(\.conv_in|\.(mid_block|(up|down)_blocks\.\d+)\.(resnets|attentions|(up|down)samplers)\.\d+)?"
)


class KleinOracle(Oracle):
    def __init__(self, site: Site, tokenizer: Any, source: Checkpoint | None) -> None:
        super().__init__(site, tokenizer, source)
        self.taps = site.settings.integers("text_layers")
        classes: list[Any] = [diffusers.Flux2Transformer2DModel, diffusers.AutoencoderKLFlux2]
        tensors = self.tensors(source)
        if source and not tensors:
            encoder = original_text_model(source.components[0])
            transformer, vae = (
                network.from_pretrained(local_folder(part), variant=variant(part), dtype=torch.float32)
                for network, part in zip(classes, source.components[1:], strict=True)
            )
        else:
            encoder = self._unloaded_encoder()
            with accelerate.init_empty_weights(include_buffers=False):
                transformer, vae = (
                    network.from_config(shipped_config(self.site, f"{name}/config.json")).eval()
                    for network, name in zip(classes, ("transformer", "vae"), strict=True)
                )
        # The pipeline has logits computed, and drops them.
        encoder.lm_head = torch.nn.Identity()
        scheduler = shipped_config(self.site, "scheduler/scheduler_config.json")
        self.pipeline = diffusers.Flux2KleinPipeline(
            diffusers.FlowMatchEulerDiscreteScheduler.from_config(scheduler),
            vae,
            encoder,
            tokenizer,
            transformer,
            is_distilled=shipped_config(self.site, "model_index.json").get("is_distilled", False),
        )
        self.pipeline.set_progress_bar_config(disable=True)
        self.networks = {"text_encoder.": encoder, "transformer.": transformer, "vae.": vae}
        self.weights = LazyWeights(self.networks, tensors)

    @classmethod
    def empty_network(cls, site: Site, layers: Collection[str]) -> Any:
        if all(name.startswith("model.") for name in layers):
            return empty_text_model(shipped_config(site, "text_encoder/config.json"))
        with accelerate.init_empty_weights():
            return diffusers.Flux2Transformer2DModel.from_config(shipped_config(site, "transformer/config.json"))

    @staticmethod
    def load_diffusers_adapter(network: Any, path: Path) -> None:
        state, metadata = diffusers.Flux2KleinPipeline.lora_state_dict(
            path.parent, weight_name=path.name, return_lora_metadata=True
        )
        network.load_lora_adapter(state, metadata=metadata, adapter_name="default", low_cpu_mem_usage=True)

    def _unloaded_encoder(self) -> Any:
        settings = shipped_config(self.site, "text_encoder/config.json")
        # One layer more than is tapped, left blank, because transformers norms its last layer's output.
        layers = min(settings["num_hidden_layers"], max(self.taps) + 1)
        return empty_text_model(settings | {"num_hidden_layers": layers, "layer_types": ["full_attention"] * layers})

    def run(self, case: Case, forced: Sequence[int] | None = None) -> Trace:
        trace, options = Trace(), case.options
        blocks = {
            match.string: module
            for prefix, network in self.networks.items()
            for name, module in network.named_modules()
            if (match := _BLOCKS.fullmatch(prefix + name)) and int(match["layer"] or 0) < max(self.taps)
        }

        def after_step(pipeline: Any, step: int, timestep: Any, state: dict[str, Any]) -> dict[str, Any]:
            trace.add("scheduler", floats(state["latents"][0]))
            return {}

        table = self.pipeline.text_encoder.model.embed_tokens
        with (
            table.register_forward_pre_hook(lambda module, inputs: trace.add(TOKENS, floats(inputs[0].T))),
            tracing(trace, blocks, _as_rows),
        ):
            [picture] = self.pipeline(
                prompt=options["prompt"],
                image=[decode_picture(each) for each in options.get("images", ())] or None,
                width=options["width"],
                height=options["height"],
                num_inference_steps=options["steps"],
                guidance_scale=options["guidance"],
                generator=torch.Generator("cpu").manual_seed(options["seed"]),
                max_sequence_length=case.probe.get("promptLength", self.site.settings.integer("prompt_length")),
                text_encoder_out_layers=self.taps,
                callback_on_step_end=after_step,
            ).images
        trace.add(PICTURE, np.asarray(picture, np.float32).reshape(picture.height, -1))
        return trace


def _as_rows(name: str, output: Any) -> Any:
    if isinstance(output, tuple):
        return torch.cat(output, dim=1)[0]
    if not name.startswith("vae."):
        return output[0]
    pixels = output[0].permute(1, 2, 0)
    # A grey pixel's three values are all near zero, so the result is judged a line at a time.
    return pixels.flatten(1) if name == DECODED else pixels.flatten(0, 1)
