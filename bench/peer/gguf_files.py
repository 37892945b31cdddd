"""A Llama and its adapter as llama.cpp reads them."""

import json
from pathlib import Path
from typing import Any

import gguf
import torch
from safetensors.torch import load_file

_Q8_0 = gguf.GGMLQuantizationType.Q8_0


def _in_llama_cpp_order(name: str, rows: torch.Tensor, head_dim: int) -> torch.Tensor:
    """Its RoPE turns neighbours, so the rows of q and k are interleaved."""
    if not name.endswith(("q_proj", "k_proj")):
        return rows
    return rows.reshape(-1, 2, head_dim // 2, rows.shape[1]).transpose(1, 2).flatten(0, 2)


def _write(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Any) -> None:
    words, special = tokenizer.convert_ids_to_tokens(range(len(tokenizer))), tokenizer.added_tokens_decoder
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(words)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(words))]
    )
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)


def write_model(path: Path, network: Any, tokenizer: Any, scheme: gguf.GGMLQuantizationType = _Q8_0) -> None:
    """Its head is tied to its embedding."""
    writer, config = gguf.GGUFWriter(path, "llama"), network.config
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    _add_tokenizer(writer, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, tensor in network.named_parameters():
        layer = key.removesuffix(".weight")
        name, values = (
            f"{names.get_name(layer)}.weight",
            _in_llama_cpp_order(layer, tensor.data, config.head_dim).numpy(),
        )
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            writer.add_tensor(name, gguf.quantize(values, scheme), raw_dtype=scheme)
    _write(writer)


def write_adapter(path: Path, adapter: Path, config: Any) -> None:
    """In float16, which is what llama.cpp's own converter is usually asked for."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    alpha = json.loads((adapter / "adapter_config.json").read_bytes())["lora_alpha"]
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, alpha)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, tensor in load_file(adapter / "adapter_model.safetensors").items():
        layer, factor = key.removeprefix("base_model.model.").removesuffix(".weight").split(".lora_")
        values = _in_llama_cpp_order(layer, tensor, config.head_dim) if factor == "B" else tensor
        writer.add_tensor(f"{names.get_name(layer)}.weight.lora_{factor.lower()}", values.half().numpy())
    _write(writer)
