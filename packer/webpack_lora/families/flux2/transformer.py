"""FLUX.2's transformer."""

from typing import Any

from ...bases.component import MAX_LAYERS, Component


def plan_transformer(part: Component) -> dict[str, Any]:
    """Plans the tensors, and returns the runtime's config. The defaults are diffusers'."""
    config = part.config
    config.require_unset("quantization_config")
    head_dim, channels = config.integer("attention_head_dim", 128), config.integer("in_channels", 128)
    width = config.integer("num_attention_heads", 48) * head_dim
    mlp = int(width * config.positive("mlp_ratio", 3.0))
    double = config.integer("num_layers", 8, least=0, most=MAX_LAYERS)
    single = config.integer("num_single_layers", 48, least=0, most=MAX_LAYERS)
    time_channels = config.integer("timestep_guidance_channels", 256)
    axes = config.integers("axes_dims_rope", [32] * 4, least=0)
    if config.integer("patch_size", 1) != 1:
        config.unsupported("patch_size")
    if config.integer("out_channels", channels) != channels:
        config.unsupported("out_channels")
    if len(axes) > 4 or sum(axes) != head_dim or any(axis % 2 for axis in axes):
        config.wrong("axes_dims_rope", f"up to four even numbers that add up to {head_dim}")

    # klein's pipeline passes no guidance, so a guidance embedder is never used.
    part.linear("time_guidance_embed.timestep_embedder.linear_1", width, time_channels)
    part.linear("time_guidance_embed.timestep_embedder.linear_2", width, width)
    part.linear("double_stream_modulation_txt.linear", 6 * width, width)
    part.linear("double_stream_modulation_img.linear", 6 * width, width)
    part.linear("single_stream_modulation.linear", 3 * width, width)
    part.linear("context_embedder", width, config.integer("joint_attention_dim", 15360))
    part.linear("x_embedder", width, channels)
    streams = (("add_{}_proj", "norm_added", "to_add_out", "ff_context"), ("to_{}", "norm", "to_out.0", "ff"))
    for i in range(double):
        block = f"transformer_blocks.{i}"
        for projection, norm, out, ff in streams:
            for name in "qkv":
                part.linear(f"{block}.attn.{projection.format(name)}", width, width)
            for name in "qk":
                part.floats(f"{block}.attn.{norm}_{name}.weight", head_dim)
            part.linear(f"{block}.attn.{out}", width, width)
            part.linear(f"{block}.{ff}.linear_in", 2 * mlp, width)
            part.linear(f"{block}.{ff}.linear_out", width, mlp)
    for i in range(single):
        block = f"single_transformer_blocks.{i}.attn"
        part.linear(f"{block}.to_qkv_mlp_proj", 3 * width + 2 * mlp, width)
        for name in "qk":
            part.floats(f"{block}.norm_{name}.weight", head_dim)
        part.linear(f"{block}.to_out", width, width + mlp)
    part.linear("norm_out.linear", 2 * width, width)
    part.linear("proj_out", channels, width)

    return {
        "channels": channels,
        "double_blocks": double,
        "single_blocks": single,
        "head_dim": head_dim,
        "mlp_width": mlp,
        "time_channels": time_channels,
        "rope_axes": axes,
        "rope_theta": config.positive("rope_theta", 2000),
        "eps": config.positive("eps", 1e-6),
    }
