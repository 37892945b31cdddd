"""What diffusers' pipelines have in common, as oracles."""

import re
from abc import abstractmethod
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import torch

from ...bases.checkpoint import Checkpoint
from ...bases.component import Component
from ...formats.site import Site
from ...oracle.case import Case
from ...oracle.empty import empty_weights
from ...oracle.lazy_weights import LazyWeights
from ...oracle.oracle import Configs, Oracle, floats, shipped_config
from ...oracle.trace import DECODED, PICTURE, Trace
from ...oracle.upstream import empty_text_model, local_folder, original_text_model, variant

Networks = tuple[Any, Any, Any]
"""The text encoder, the transformer and the VAE."""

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
        configs, tensors = partial(shipped_config, site), self.tensors(source)
        networks = (
            self._original_networks(source) if source and not tensors else self.empty_networks(configs, self.taps)
        )
        self.pipeline = self.pipeline_of(configs, tokenizer, networks)
        self.networks = dict(zip(("text_encoder.", "transformer.", "vae."), networks, strict=True))
        self.weights = LazyWeights(self.networks, tensors)

    @classmethod
    def empty_networks(cls, configs: Configs, taps: Sequence[int]) -> Networks:
        settings = configs("text_encoder/config.json")
        # One layer more than is tapped, left blank, because transformers norms its last layer's output.
        layers = min(settings["num_hidden_layers"], max(taps) + 1)
        encoder = empty_text_model(settings | {"num_hidden_layers": layers, "layer_types": ["full_attention"] * layers})
        with empty_weights():
            transformer = cls.transformer_class.from_config(configs("transformer/config.json"))
            return encoder, transformer.eval(), cls.vae_class.from_config(configs("vae/config.json")).eval()

    @classmethod
    def pipeline_of(cls, configs: Configs, tokenizer: Any, networks: Networks) -> Any:
        encoder, transformer, vae = networks
        # A pipeline has logits computed, and drops them.
        encoder.lm_head = torch.nn.Identity()
        scheduler = diffusers.FlowMatchEulerDiscreteScheduler.from_config(configs("scheduler/scheduler_config.json"))
        pipeline = cls.pipeline_class(scheduler, vae, encoder, tokenizer, transformer, **cls.pipeline_settings(configs))
        pipeline.set_progress_bar_config(disable=True)
        return pipeline

    def _original_networks(self, source: Checkpoint) -> Networks:
        transformer, vae = (
            network.from_pretrained(local_folder(part), variant=variant(part), dtype=torch.float32)
            for network, part in zip((self.transformer_class, self.vae_class), source.components[1:], strict=True)
        )
        return self.original_encoder(source.components[0]), transformer, vae

    def original_encoder(self, part: Component) -> Any:
        return original_text_model(part)

    @classmethod
    def pipeline_settings(cls, configs: Configs) -> dict[str, Any]:
        """What the pipeline is made with, beside its networks."""
        return {}

    @abstractmethod
    def as_tokens(self, latents: Any) -> Any:
        """The pipeline's latents for one picture, as [tokens, channels]."""

    @classmethod
    def empty_network(cls, site: Site, layers: Collection[str]) -> Any:
        if all(name.startswith("model.") for name in layers):
            return empty_text_model(shipped_config(site, "text_encoder/config.json"))
        with empty_weights():
            return cls.transformer_class.from_config(shipped_config(site, "transformer/config.json"))

    @classmethod
    def load_diffusers_adapter(cls, network: Any, path: Path) -> None:
        state, metadata = cls.pipeline_class.lora_state_dict(
            path.parent, weight_name=path.name, return_lora_metadata=True
        )
        network.load_lora_adapter(state, metadata=metadata, adapter_name="default", low_cpu_mem_usage=True)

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
