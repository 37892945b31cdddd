"""Small random models, made and saved by upstream's own libraries.

Their gains are high enough, and their norms and statistics random enough, that any mistake shows in the output.
"""

import json

import torch
from diffusers import AutoencoderKLFlux2, FlowMatchEulerDiscreteScheduler, Flux2KleinPipeline, Flux2Transformer2DModel
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, Qwen2Tokenizer

TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is defined and not enable_thinking %}plainly:{% endif %}{% endif %}"
)
CORPUS = "a fox on a blue background. What is the capital of France, and what is it known for? user assistant system"

KLEIN_SHAPES = {
    "even": {
        "text": {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2,
                 "head_dim": 32, "num_hidden_layers": 4},
        "transformer": {"num_attention_heads": 4, "attention_head_dim": 32, "axes_dims_rope": (8, 8, 8, 8),
                        "num_layers": 2, "num_single_layers": 2, "in_channels": 32, "joint_attention_dim": 192},
        "vae": {"block_out_channels": (8, 16, 32), "latent_channels": 8, "norm_num_groups": 4, "sample_size": 32},
        "scheduler": {"use_dynamic_shifting": True, "shift": 3.0},
        "distilled": True,
    },
    # No size here is a multiple of four. It also taps its last layer, uses guidance and has a fixed shift.
    "odd": {
        "text": {"hidden_size": 45, "intermediate_size": 71, "num_attention_heads": 3, "num_key_value_heads": 1,
                 "head_dim": 14, "num_hidden_layers": 2},
        "transformer": {"num_attention_heads": 5, "attention_head_dim": 18, "axes_dims_rope": (2, 6, 6, 4),
                        "num_layers": 1, "num_single_layers": 3, "in_channels": 20, "joint_attention_dim": 90,
                        "mlp_ratio": 1.9, "timestep_guidance_channels": 38, "rope_theta": 500},
        "vae": {"block_out_channels": (9, 21), "decoder_block_out_channels": (15, 27), "latent_channels": 5,
                "norm_num_groups": 3, "sample_size": 28},
        "scheduler": {"shift": 2.5},
        "distilled": False,
    },
}  # fmt: skip


def tokenizer():
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trained.train_from_iterator(
        [CORPUS], trainers.BpeTrainer(vocab_size=330, initial_alphabet=alphabet, show_progress=False)
    )
    model = json.loads(trained.to_str())["model"]
    made = Qwen2Tokenizer(vocab=model["vocab"], merges=[tuple(pair) for pair in model["merges"]])
    made.add_special_tokens({"additional_special_tokens": ["<|im_start|>"], "eos_token": "<|im_end|>"})
    made.chat_template = TEMPLATE
    return made


@torch.no_grad()
def randomise(network, seed, gain=1.0):
    generator = torch.Generator().manual_seed(seed)
    for name, tensor in network.state_dict().items():
        if not tensor.is_floating_point():
            continue
        noise = torch.randn(tensor.shape, generator=generator)
        if tensor.ndim > 1:
            tensor.copy_(noise * (1 if "embed_tokens" in name else gain * tensor[0].numel() ** -0.5))
        elif name.endswith(("bias", "running_mean")):
            tensor.copy_(noise * 0.2)
        else:
            tensor.copy_((noise * 0.2).exp())
    return network.eval()


def language_model(family, seed=0, **settings):
    words = tokenizer()
    sizes = {"hidden_size": 48, "intermediate_size": 80, "num_attention_heads": 4, "num_key_value_heads": 2}
    sizes |= {"num_hidden_layers": 3, "vocab_size": len(words) + 3, "eos_token_id": words.eos_token_id}
    config = AutoConfig.for_model(family, **sizes | settings)
    model = randomise(AutoModelForCausalLM.from_config(config), seed)
    if config.tie_word_embeddings:
        # Otherwise each token's own embedding wins, and every reply repeats the prompt's last token.
        model.get_input_embeddings().weight.data *= 0.15
    return model


def save_language_model(folder, family, dtype=torch.float32, shard_size="1GB", **settings):
    language_model(family, **settings).to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    tokenizer().save_pretrained(folder)
    return folder


@torch.no_grad()
def save_qwen2_with_large_biases(folder, keys=400, seed=0):
    """Of the size reported for Qwen2.5-7B. They are put in the first layer, on the pairs that turn the slowest."""
    rope = {"rope_type": "default", "rope_theta": 1e6}
    sizes = {"hidden_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1, "num_hidden_layers": 2}
    model = language_model("qwen2", seed, rope_parameters=rope, **sizes)
    attention = model.model.layers[0].self_attn
    for slow in (30, 31, 62, 63):
        attention.k_proj.bias[slow], attention.q_proj.bias[slow::64] = keys, 65
        attention.k_proj.weight[slow] *= 0.1
    model.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def klein(shape, **text):
    sizes = KLEIN_SHAPES[shape]
    levels = len(sizes["vae"]["block_out_channels"])
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * levels, "up_block_types": ("UpDecoderBlock2D",) * levels}
    vae = randomise(AutoencoderKLFlux2(layers_per_block=1, **blocks, **sizes["vae"]), 1)
    vae.decoder.conv_out.weight.data *= 0.7
    pipeline = Flux2KleinPipeline(
        FlowMatchEulerDiscreteScheduler(**sizes["scheduler"]),
        vae,
        language_model("qwen3", 2, **sizes["text"], **text),
        tokenizer(),
        randomise(Flux2Transformer2DModel(guidance_embeds=False, **sizes["transformer"]), 3),
        is_distilled=sizes["distilled"],
    )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


@torch.no_grad()
def train_at_random(network, seed, size=0.3):
    """Stands in for training, which would also leave B non-zero."""
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in network.named_parameters():
        if ".lora_" in name:
            noise = torch.randn(parameter.shape, generator=generator)
            if "magnitude" in name:
                parameter.mul_((noise * 0.1).exp())
            else:
                parameter.copy_(noise * parameter.shape[-1] ** -0.5 * (size if "lora_B" in name else 1))


def linear_layers(network):
    return [name for name, module in network.named_modules() if isinstance(module, torch.nn.Linear)]


def save_peft_adapter(folder, network, base=None, seed=0, **settings):
    adapted = get_peft_model(network, LoraConfig(**{"r": 4, "target_modules": linear_layers(network)} | settings))
    train_at_random(adapted, seed)
    adapted.peft_config["default"].base_model_name_or_path = base and str(base)
    adapted.save_pretrained(folder, save_embedding_layers=False)
    return folder


def save_diffusers_adapter(folder, transformer, seed=0, metadata=True, **settings):
    config = LoraConfig(**{"r": 4, "target_modules": linear_layers(transformer)} | settings)
    transformer.add_adapter(config)
    train_at_random(transformer, seed)
    Flux2KleinPipeline.save_lora_weights(
        folder,
        transformer_lora_layers=get_peft_model_state_dict(transformer),
        transformer_lora_adapter_metadata=config.to_dict() if metadata else None,
    )
    return folder
