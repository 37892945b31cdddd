"""What diffusers' pipelines have in common, as oracles."""

import re
from abc import abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import Any

import accelerate
import diffusers
import numpy as np
import torch

from ...bases.checkpoint import Checkpoint
from ...bases.component import Component
from ...formats.site import Site
from ...oracle.case import Case
from ...oracle.lazy_weights import LazyWeights
from ...oracle.oracle import Oracle, floats, shipped_config
from ...oracle.trace import DECODED, PICTURE, Trace
from ...oracle.upstream import empty_text_model, local_folder, original_text_model, variant

_SHARED_BLOCKS = (
    r"text_encoder\.model\.(embed_tokens|layers\.(?P<layer>\d+))"
    r"|vae\.(de|en)coder(\.conv_in|\.(mid_block|(up|down)_blocks\.\d+)\.(resnets|attentions|(up|down)samplers)\.\d+)?"
)


class DiffusionOracle(Oracle):
    pipeline_class: Any
    transformer_class: Any
    vae_class: Any
    transformer_blocks: str
    """A pattern for the names of the modules whose outputs are compared."""

    def __init__(self, site: Site, tokenizer: Any, source: Checkpoint | None) -> None:
        super().__init__(site, tokenizer, source)
        self.taps = site.settings.integers("text_layers")
        classes = [self.transformer_class, self.vae_class]
        tensors = self.tensors(source)
        if source and not tensors:
            encoder = self.original_encoder(source.components[0])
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
        # A pipeline has logits computed, and drops them.
        encoder.lm_head = torch.nn.Identity()
        scheduler = shipped_config(self.site, "scheduler/scheduler_config.json")
        self.pipeline = self.pipeline_class(
            diffusers.FlowMatchEulerDiscreteScheduler.from_config(scheduler),
            vae,
            encoder,
            tokenizer,
            transformer,
            **self.pipeline_settings(),
        )
        self.pipeline.set_progress_bar_config(disable=True)
        self.networks = {"text_encoder.": encoder, "transformer.": transformer, "vae.": vae}
        self.weights = LazyWeights(self.networks, tensors)

    def original_encoder(self, part: Component) -> Any:
        return original_text_model(part)

    def pipeline_settings(self) -> dict[str, Any]:
        """What the pipeline is made with, beside its networks."""
        return {}

    @abstractmethod
    def as_tokens(self, latents: Any) -> Any:
        """The pipeline's latents for one picture, as [tokens, channels]."""

    @classmethod
    def empty_network(cls, site: Site, layers: Collection[str]) -> Any:
        if all(name.startswith("model.") for name in layers):
            return empty_text_model(shipped_config(site, "text_encoder/config.json"))
        with accelerate.init_empty_weights():
            return cls.transformer_class.from_config(shipped_config(site, "transformer/config.json"))

    @classmethod
    def load_diffusers_adapter(cls, network: Any, path: Path) -> None:
        state, metadata = cls.pipeline_class.lora_state_dict(
            path.parent, weight_name=path.name, return_lora_metadata=True
        )
        network.load_lora_adapter(state, metadata=metadata, adapter_name="default", low_cpu_mem_usage=True)

    def _unloaded_encoder(self) -> Any:
        settings = shipped_config(self.site, "text_encoder/config.json")
        # One layer more than is tapped, left blank, because transformers norms its last layer's output.
        layers = min(settings["num_hidden_layers"], max(self.taps) + 1)
        return empty_text_model(settings | {"num_hidden_layers": layers, "layer_types": ["full_attention"] * layers})

    def blocks(self) -> dict[str, Any]:
        pattern = re.compile(rf"{_SHARED_BLOCKS}|transformer\.({self.transformer_blocks})")
        return {
            match.string: module
            for prefix, network in self.networks.items()
            for name, module in network.named_modules()
            if (match := pattern.fullmatch(prefix + name)) and int(match["layer"] or 0) < max(self.taps)
        }

    def paint(self, trace: Trace, case: Case, **arguments: Any) -> None:
        """Adds each step's latents to the trace, and then the picture."""

        def after_step(pipeline: Any, step: int, timestep: Any, state: dict[str, Any]) -> dict[str, Any]:
            trace.add("scheduler", floats(self.as_tokens(state["latents"][0])))
            return {}

        options = case.options
        [picture] = self.pipeline(
            prompt=options["prompt"],
            width=options["width"],
            height=options["height"],
            num_inference_steps=options["steps"],
            guidance_scale=options["guidance"],
            generator=torch.Generator("cpu").manual_seed(options["seed"]),
            max_sequence_length=case.probe.get("promptLength", self.site.settings.integer("prompt_length")),
            callback_on_step_end=after_step,
            **arguments,
        ).images
        trace.add(PICTURE, np.asarray(picture, np.float32).reshape(picture.height, -1))


def as_rows(name: str, output: Any) -> Any:
    if not name.startswith("vae."):
        return output[0]
    pixels = output[0].permute(1, 2, 0)
    # A grey pixel's three values are all near zero, so the result is judged a line at a time.
    return pixels.flatten(1) if name == DECODED else pixels.flatten(0, 1)
