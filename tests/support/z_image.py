"""Small random Z-Image pipelines, made and saved by diffusers."""

from diffusers import AutoencoderKL, FlowMatchEulerDiscreteScheduler, ZImagePipeline, ZImageTransformer2DModel
from support import models

SHAPES = {
    # The text encoder and the autoencoder have the sizes of klein's in models.py, so that they share its kernels.
    "even": {
        "transformer": {"dim": 96, "n_heads": 3, "n_kv_heads": 3, "axes_dims": [8, 12, 12], "n_layers": 4,
                        "n_refiner_layers": 2, "in_channels": 8},
        "vae": {"block_out_channels": (8, 16, 32), "latent_channels": 8, "norm_num_groups": 4, "sample_size": 32,
                "use_quant_conv": False, "use_post_quant_conv": False},
        "scheduler": {"shift": 3.0},
    },
    # No size here is a multiple of four, and every setting differs from the published one.
    "odd": {
        "transformer": {"dim": 90, "n_heads": 5, "n_kv_heads": 5, "axes_dims": [4, 8, 6], "n_layers": 1,
                        "n_refiner_layers": 1, "in_channels": 5, "qk_norm": False, "norm_eps": 0.01, "rope_theta": 50,
                        "t_scale": 700.0, "axes_lens": [100, 512, 512]},
        "vae": {"block_out_channels": (9, 21), "latent_channels": 5, "norm_num_groups": 3, "sample_size": 28},
        "scheduler": {"use_dynamic_shifting": True, "base_shift": 0.3, "max_image_seq_len": 300},
    },
}  # fmt: skip


def pipeline(shape, sizes=None):
    sizes = sizes or SHAPES[shape] | {"text": models.KLEIN_SHAPES[shape]["text"]}
    levels = len(sizes["vae"]["block_out_channels"])
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * levels, "up_block_types": ("UpDecoderBlock2D",) * levels}
    vae = models.randomise(AutoencoderKL(scaling_factor=0.7, shift_factor=0.3, **blocks, **sizes["vae"]), 1)
    vae.decoder.conv_out.weight.data *= 0.7
    transformer = ZImageTransformer2DModel(cap_feat_dim=sizes["text"]["hidden_size"], **sizes["transformer"])
    encoder = models.language_model("qwen3", 2, **sizes["text"])
    made = ZImagePipeline(
        FlowMatchEulerDiscreteScheduler(**sizes["scheduler"]),
        vae,
        # The published files hold a whole language model. diffusers loads it without its head, and saves it so.
        encoder.model if shape == "odd" else encoder,
        models.tokenizer(),
        models.randomise(transformer, 3),
    )
    made.set_progress_bar_config(disable=True)
    return made


def saved(zoo, shape):
    if not (folder := zoo.root / f"z-image-{shape}").exists():
        pipeline(shape).save_pretrained(folder)
    return folder
