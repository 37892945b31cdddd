"""Whisper's tensors, in the order in which web/src/families/whisper/network.ts reads them."""

from typing import Any

from ...bases.component import MAX_LAYERS, Component
from ..speech.plan import HOP, head_count, plan_attention, plan_encoder_layers, plan_mlp

ENCODER, DECODER, HEAD = "model.encoder", "model.decoder", "proj_out"
EMBEDDING = f"{DECODER}.embed_tokens"
# Those of transformers' config class, which are whisper-tiny's.
_DEFAULTS = {"d_model": 384, "encoder_layers": 4, "encoder_attention_heads": 6, "encoder_ffn_dim": 1536}


def plan_whisper(part: Component) -> dict[str, Any]:
    config = part.config
    config.require_one_of("architectures", ["WhisperForConditionalGeneration"])
    config.require_unset("quantization_config")
    width, bands = config.integer("d_model", _DEFAULTS["d_model"]), config.integer("num_mel_bins", 80)
    frames, context = config.integer("max_source_positions", 1500), config.integer("max_target_positions", 448)
    layers = [f"{DECODER}.layers.{i}" for i in range(config.integer("decoder_layers", 4, most=MAX_LAYERS))]
    vocabulary, tied = config.integer("vocab_size", 51865), config.flag("tie_word_embeddings", True)

    part.unfolded_conv(f"{ENCODER}.conv1", width, bands, 3)
    part.unfolded_conv(f"{ENCODER}.conv2", width, width, 3)
    part.floats(f"{ENCODER}.embed_positions.weight", frames, width)
    encoder = plan_encoder_layers(part, config, ENCODER, _DEFAULTS, key_bias=False)
    part.layer_norm(f"{ENCODER}.layer_norm", width)
    # These are used once a window, and the rest of the decoder once a token.
    for layer in layers:
        plan_attention(part, f"{layer}.encoder_attn", width, "k v", key_bias=False)
    part.linear(EMBEDDING, vocabulary, width)
    part.floats(f"{DECODER}.embed_positions.weight", context, width)
    for layer in layers:
        for attention, projections in (("self_attn", "q k v out"), ("encoder_attn", "q out")):
            part.layer_norm(f"{layer}.{attention}_layer_norm", width)
            plan_attention(part, f"{layer}.{attention}", width, projections, key_bias=False)
        plan_mlp(part, layer, width, config.integer("decoder_ffn_dim", 1536))
    part.layer_norm(f"{DECODER}.layer_norm", width)
    if tied:
        part.tied[f"{HEAD}.weight"] = f"{EMBEDDING}.weight"
    else:
        part.linear(HEAD, vocabulary, width)

    return {
        "mel_bands": bands,
        "window_samples": 2 * frames * HOP,
        "width": width,
        "encoder_layers": encoder["layers"],
        "encoder_heads": encoder["heads"],
        "decoder_layers": len(layers),
        "decoder_heads": head_count(config, "decoder_attention_heads", width, 6),
        "context": context,
        "tied": tied,
    }
