"""diffusers' ZImagePipeline, which runs Z-Image-Turbo and the undistilled Z-Image."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from ...adapters.modules import Shapes
from ...bases.checkpoint import Checkpoint
from ...bases.component import Component, planned_layers
from ...bases.options import BaseOptions
from ...sources.source import Source
from ...support.config import Config
from ...support.errors import InputError
from ..decoder.names import DECODER_NAMES
from ..diffusion.family import DiffusionFamily, Pipeline, has_transformer_layers
from ..diffusion.scheduler import scheduler_settings
from ..diffusion.vae import plan_vae
from ..family import Guess
from ..llama import plan_llama
from .names import Z_IMAGE_NAMES
from .transformer import PADDED_TO, plan_transformer

if TYPE_CHECKING:
    from ...oracle.calibration import CalibrationRunner
    from ...oracle.oracle import Oracle

_TURBO = "Tongyi-MAI/Z-Image-Turbo"
_ENCODER_TYPE = "qwen3"
# Turbo's is 3, and nothing else in their configs tells the two apart.
_UNDISTILLED_SHIFT = 6


class ZImage(DiffusionFamily):
    labels = ("Z-Image",)
    no_guidance = 0.0
    types = ("ZImagePipeline",)
    manifest_names = ("z_image",)
    module_names = (Z_IMAGE_NAMES, DECODER_NAMES)
    publishers = MappingProxyType({r"Z-Image(-Turbo)?": "Tongyi-MAI"})

    def plan(self, source: Source, options: BaseOptions) -> Checkpoint:
        pipeline = Pipeline.read(source.files, transformer="ZImageTransformer2DModel", vae="AutoencoderKL")
        model: dict[str, Any] = {
            "text_encoder": _plan_encoder(pipeline.encoder),
            "transformer": plan_transformer(pipeline.transformer),
            "scheduler": z_image_scheduler_settings(pipeline.scheduler),
        }
        model["vae"] = plan_vae(pipeline.vae, model["transformer"]["channels"])
        width = pipeline.encoder.config.integer("hidden_size")
        if pipeline.transformer.config.integer("cap_feat_dim", 2560) != width:
            pipeline.transformer.config.wrong("cap_feat_dim", f"the text encoder's width, {width}")

        distilled = model["scheduler"]["shift"] != _UNDISTILLED_SHIFT
        side = self.default_side(model, pipeline.vae.config)
        defaults = {
            "prompt_length": 512,
            "text_layers": [model["text_encoder"]["layers"]],
            "steps": 8 if distilled else 50,
            "width": side,
            "height": side,
            "guidance": 0.0 if distilled else 4.0,
            "references": 0,
        }
        architecture = self.architecture(self.manifest_names[0], model)
        return pipeline.checkpoint(architecture, self.packed_defaults(model, defaults, options))

    def encoder_type(self, name: str) -> str:
        return _ENCODER_TYPE

    def oracle(self) -> type["Oracle"]:
        from .oracle import ZImageOracle

        return ZImageOracle

    def calibration_runner(self) -> type["CalibrationRunner"]:
        from .calibration import ZImageRunner

        return ZImageRunner

    def packed_defaults(self, model: dict[str, Any], defaults: dict[str, Any], options: BaseOptions) -> dict[str, Any]:
        if (taps := options.get("text_layers")) is not None and list(taps) != defaults["text_layers"]:
            raise InputError("Z-Image always takes its text encoder's last layer but one.\nLeave out --text-layers.")
        return defaults

    def takes_guidance(self, model: Mapping[str, Any]) -> bool:
        return True

    def longest_prompt(self, model: Mapping[str, Any]) -> int:
        """Positions count from 1, and the picture takes the one after the padded caption's."""
        return int(model["transformer"]["rope_lengths"][0] - 2) // PADDED_TO * PADDED_TO

    def models_with_shapes(self, shapes: Shapes) -> list[str]:
        return [_TURBO] if has_transformer_layers(shapes, planned_layers(plan_transformer)) else []

    def repository_for_shapes(self, shapes: Shapes) -> Guess | None:
        why = "by the adapter's shapes. The undistilled Tongyi-MAI/Z-Image has the same ones"
        return next((Guess(name, why) for name in self.models_with_shapes(shapes)), None)


def z_image_scheduler_settings(config: Config) -> dict[str, Any]:
    """With the line that gives mu for a number of tokens, as the pipeline reads it from the scheduler's config."""
    few, many = config.integer("base_image_seq_len", 256), config.integer("max_image_seq_len", 4096)
    if few == many:
        config.wrong("max_image_seq_len", "different from base_image_seq_len")
    least = config.number("base_shift", 0.5)
    slope = (config.number("max_shift", 1.15) - least) / (many - few)
    return scheduler_settings(config) | {"mu": {"slope": slope, "intercept": least - slope * few}}


def _plan_encoder(part: Component) -> dict[str, Any]:
    """All but its last layer. As published it is a whole language model, and diffusers saves it with no head."""
    config = part.config
    config.require_one_of("model_type", _ENCODER_TYPE)
    layers = config.integer("num_hidden_layers", least=2) - 1
    headless = config.texts("architectures") == ["Qwen3Model"]
    if headless:
        config.data["architectures"] = ["Qwen3ForCausalLM"]
    model = plan_llama(part, layers=layers)
    if headless and not any(name.startswith("model.") for name in part.tensor_names_at_hand()):
        part.stored_names = {tensor.name: tensor.name.removeprefix("model.") for tensor in part.tensors}
    return model
