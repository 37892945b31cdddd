"""diffusers' AutoencoderKL, and FLUX.2's. Each function plans the tensors, and returns the runtime's config."""

from typing import Any

from ...bases.component import Component


def plan_vae(part: Component, token_channels: int) -> dict[str, Any]:
    config = part.config
    for key in ("latents_mean", "latents_std"):
        config.require_unset(key)
    widths = config.integers("block_out_channels", [64])
    normalising = {"shift": config.number("shift_factor"), "scale": config.positive("scaling_factor", 0.18215)}
    defaults = {"latent_channels": 4, "layers_per_block": 1}
    return _plan_layers(part, token_channels, widths, widths, defaults) | normalising


def plan_flux2_vae(part: Component, token_channels: int) -> dict[str, Any]:
    config = part.config
    encoder_widths = config.integers("block_out_channels", [128, 256, 512, 512])
    decoder_widths = config.integers("decoder_block_out_channels", encoder_widths)
    if config.integers("patch_size", [2, 2]) != [2, 2]:
        config.unsupported("patch_size")
    if len(decoder_widths) != len(encoder_widths):
        config.unsupported("decoder_block_out_channels")
    part.floats("bn.running_mean", token_channels)
    part.floats("bn.running_var", token_channels)
    defaults = {"latent_channels": 32, "layers_per_block": 2}
    layers = _plan_layers(part, token_channels, encoder_widths, decoder_widths, defaults)
    return layers | {"batch_norm_eps": config.positive("batch_norm_eps", 1e-4)}


def _plan_layers(
    part: Component, token_channels: int, encoder_widths: list[int], decoder_widths: list[int], defaults: dict[str, int]
) -> dict[str, Any]:
    """`defaults` are those in which diffusers' two classes differ."""
    config, widths = part.config, decoder_widths[::-1]
    latent, groups = (
        config.integer("latent_channels", defaults["latent_channels"]),
        config.integer("norm_num_groups", 32),
    )
    resnets = config.integer("layers_per_block", defaults["layers_per_block"], least=0, most=100) + 1
    attention = config.flag("mid_block_add_attention", True)
    config.require_one_of("act_fn", "silu", "swish")
    config.require_one_of("up_block_types", ["UpDecoderBlock2D"] * len(widths))
    config.require_one_of("down_block_types", ["DownEncoderBlock2D"] * len(widths))
    for key in ("in_channels", "out_channels"):
        if config.integer(key, 3) != 3:
            config.unsupported(key)
    if not widths:
        config.unsupported("block_out_channels")
    if any(width % groups for width in widths + encoder_widths):
        config.wrong("norm_num_groups", "a divisor of each block's channels")
    if 4 * latent != token_channels:
        config.wrong("latent_channels", f"a quarter of the transformer's {token_channels} channels")

    def layer(name: str, *shape: int) -> None:
        part.floats(f"{name}.weight", *shape)
        part.floats(f"{name}.bias", shape[0])

    def resnet(name: str, inputs: int, outputs: int) -> None:
        layer(f"{name}.norm1", inputs)
        layer(f"{name}.conv1", outputs, inputs, 3, 3)
        layer(f"{name}.norm2", outputs)
        layer(f"{name}.conv2", outputs, outputs, 3, 3)
        if inputs != outputs:
            layer(f"{name}.conv_shortcut", outputs, inputs, 1, 1)

    def middle(half: str, channels: int) -> None:
        resnet(f"{half}.mid_block.resnets.0", channels, channels)
        if attention:
            layer(f"{half}.mid_block.attentions.0.group_norm", channels)
            for name in ("to_q", "to_k", "to_v", "to_out.0"):
                layer(f"{half}.mid_block.attentions.0.{name}", channels, channels)
        resnet(f"{half}.mid_block.resnets.1", channels, channels)

    if config.flag("use_post_quant_conv", True):
        layer("post_quant_conv", latent, latent, 1, 1)
    channels = widths[0]
    layer("decoder.conv_in", channels, latent, 3, 3)
    middle("decoder", channels)
    for level, width in enumerate(widths):
        for i in range(resnets):
            resnet(f"decoder.up_blocks.{level}.resnets.{i}", channels, width)
            channels = width
        if level < len(widths) - 1:
            layer(f"decoder.up_blocks.{level}.upsamplers.0.conv", width, width, 3, 3)
    layer("decoder.conv_norm_out", channels)
    layer("decoder.conv_out", 3, channels, 3, 3)

    channels = encoder_widths[0]
    layer("encoder.conv_in", channels, 3, 3, 3)
    for level, width in enumerate(encoder_widths):
        for i in range(resnets - 1):
            resnet(f"encoder.down_blocks.{level}.resnets.{i}", channels, width)
            channels = width
        if level < len(widths) - 1:
            layer(f"encoder.down_blocks.{level}.downsamplers.0.conv", width, width, 3, 3)
    middle("encoder", channels)
    layer("encoder.conv_norm_out", channels)
    layer("encoder.conv_out", 2 * latent, channels, 3, 3)
    if config.flag("use_quant_conv", True):
        layer("quant_conv", 2 * latent, 2 * latent, 1, 1)

    return {"levels": len(widths), "resnets": resnets, "groups": groups, "attention": attention}
