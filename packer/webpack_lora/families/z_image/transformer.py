"""Z-Image's transformer."""

from typing import Any

from ...bases.component import MAX_LAYERS, Component

PADDED_TO = 32
"""The caption's tokens and the picture's are each padded to a multiple of this."""
# diffusers fixes these, outside the config.
_SINUSOID_WIDTH, _TIME_HIDDEN_WIDTH, _WIDEST_TIME = 256, 1024, 256


def plan_transformer(part: Component) -> dict[str, Any]:
    """Plans the tensors, and returns the runtime's config. The defaults are diffusers'."""
    config = part.config
    config.require_unset("quantization_config")
    config.require_unset("siglip_feat_dim")
    for key, size in (("all_patch_size", 2), ("all_f_patch_size", 1)):
        if config.integers(key, [size]) != [size]:
            config.unsupported(key)
    width, heads = config.integer("dim", 3840), config.integer("n_heads", 30)
    if width % heads:
        config.wrong("n_heads", f"a divisor of {width}")
    # diffusers ignores it, and gives each head its own keys.
    if config.integer("n_kv_heads", heads) != heads:
        config.unsupported("n_kv_heads")
    head_dim, mlp, time = width // heads, int(width / 3 * 8), min(width, _WIDEST_TIME)
    channels, text = 4 * config.integer("in_channels", 16), config.integer("cap_feat_dim", 2560)
    layers = config.integer("n_layers", 30, most=MAX_LAYERS)
    refiners = config.integer("n_refiner_layers", 2, least=0, most=MAX_LAYERS)
    head_norms = config.flag("qk_norm", True)
    axes, lengths = config.integers("axes_dims", [32, 48, 48], least=0), config.integers("axes_lens", [1024, 512, 512])
    if len(axes) != 3 or sum(axes) != head_dim or any(axis % 2 for axis in axes):
        config.wrong("axes_dims", f"three even numbers that add up to {head_dim}")
    if len(lengths) != 3 or lengths[0] < PADDED_TO + 2:
        config.wrong("axes_lens", f"three numbers, the first at least {PADDED_TO + 2}")

    def blocks(path: str, count: int, *, timed: bool = True) -> None:
        for block in (f"{path}.{i}" for i in range(count)):
            if timed:
                part.linear(f"{block}.adaLN_modulation.0", 4 * width, time, bias=True)
            for name in ("attention_norm1", "attention_norm2", "ffn_norm1", "ffn_norm2"):
                part.floats(f"{block}.{name}.weight", width)
            for name in "qkv":
                part.linear(f"{block}.attention.to_{name}", width, width)
            for name in "qk" if head_norms else "":
                part.floats(f"{block}.attention.norm_{name}.weight", head_dim)
            part.linear(f"{block}.attention.to_out.0", width, width)
            part.linear(f"{block}.feed_forward.w1", mlp, width)
            part.linear(f"{block}.feed_forward.w3", mlp, width)
            part.linear(f"{block}.feed_forward.w2", width, mlp)

    part.linear("t_embedder.mlp.0", _TIME_HIDDEN_WIDTH, _SINUSOID_WIDTH, bias=True)
    part.linear("t_embedder.mlp.2", time, _TIME_HIDDEN_WIDTH, bias=True)
    part.linear("all_x_embedder.2-1", width, channels, bias=True)
    part.floats("x_pad_token", 1, width)
    blocks("noise_refiner", refiners)
    blocks("layers", layers)
    part.linear("all_final_layer.2-1.adaLN_modulation.1", width, time, bias=True)
    part.linear("all_final_layer.2-1.linear", channels, width, bias=True)
    # The runtime loads these last, since it needs them only once a picture.
    part.floats("cap_embedder.0.weight", text)
    part.linear("cap_embedder.1", width, text, bias=True)
    part.floats("cap_pad_token", 1, width)
    blocks("context_refiner", refiners, timed=False)

    return {
        "channels": channels,
        "layers": layers,
        "refiner_layers": refiners,
        "head_dim": head_dim,
        "mlp_width": mlp,
        "time_scale": config.positive("t_scale", 1000.0),
        "rope_axes": axes,
        "rope_lengths": lengths,
        "rope_theta": config.positive("rope_theta", 256.0),
        "eps": config.positive("norm_eps", 1e-5),
    }
