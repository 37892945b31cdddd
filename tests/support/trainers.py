"""Files as other trainers write them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import sentencepiece
import torch
from safetensors.torch import save_file
from support.tools import missing

CHECKPOINT_WRITER = Path(sys.prefix) / "checkpoint-writer"
BERT4TORCH_NAMES = {
    "model.embed_tokens": "embeddings.word_embeddings",
    "model.norm": "LayerNormFinal",
    "model.layers": "decoderLayer",
    "input_layernorm": "attnLayerNorm",
    "post_attention_layernorm": "ffnLayerNorm",
    "mlp.gate_proj": "feedForward.intermediateDense",
    "mlp.up_proj": "feedForward.intermediateDense2",
    "mlp.down_proj": "feedForward.outputDense",
    **{f"self_attn.{name}_proj": f"multiHeadAttention.{name}" for name in "qkvo"},
}
GGUF_ARCHITECTURES = {name: member for member, name in gguf.MODEL_ARCH_NAMES.items()}


def save(path, tensors, metadata=None, **files):
    """A safetensors file, with JSON files beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({name: torch.as_tensor(value).contiguous().clone() for name, value in tensors.items()}, path, metadata)
    for name, data in files.items():
        (path.parent / f"{name}.json").write_text(json.dumps(data), "utf-8")
    return path


def renamed(name, replacements):
    for old, new in replacements.items():
        name = name.replace(old, new)
    return name


def interleaved(rows, head_dim):
    """Rows of q or k, from transformers' order to that of llama.cpp and of RoPE on neighbours."""
    return rows.unflatten(0, (-1, 2, head_dim // 2)).transpose(1, 2).flatten(0, 2)


def save_gguf(path, peft_tensors, architecture, alpha, head_dim, kind=gguf.GGMLQuantizationType.F32):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type("adapter")
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, alpha)
    names = gguf.get_tensor_name_map(GGUF_ARCHITECTURES[architecture], 8)
    for name, tensor in peft_tensors.items():
        layer, side = name.removeprefix("base_model.model.").removesuffix(".weight").split(".lora_")
        rotated = side == "B" and layer.endswith(("q_proj", "k_proj"))
        reordered = rotated and architecture in ("llama", "granite", "smollm3")
        values = gguf.quantize((interleaved(tensor, head_dim) if reordered else tensor).numpy(), kind)
        writer.add_tensor(f"{names.get_name(layer)}.weight.lora_{side.lower()}", values, raw_dtype=kind)
    for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close):
        step()
    return path


def save_onnx_checkpoint(path, tensors, nominal=False):
    """By ONNX Runtime itself, in a process of its own because its training build takes the other's name."""
    if not (CHECKPOINT_WRITER / "onnxruntime").is_dir():
        assert sys.version_info >= (3, 13) or sys.platform == "darwin" or os.uname().machine != "x86_64", "Run `make`."
        missing("onnxruntime-training-cpu has no wheel for this Python or processor.")
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(f"{path}.npz", **{name: tensor.numpy() for name, tensor in tensors.items()})
    script = """if True:
        import sys, numpy
        # ONNX Runtime would spend seconds importing PyTorch, which it can do without.
        sys.modules["torch"] = None
        from onnx.numpy_helper import from_array
        from onnxruntime.capi._pybind_state import save_checkpoint
        arrays = numpy.load(sys.argv[1] + ".npz")
        trained = [from_array(array, name).SerializeToString() for name, array in arrays.items()]
        frozen = [from_array(numpy.ones((4, 4), numpy.int8), "backbone.frozen_quantized").SerializeToString()]
        save_checkpoint(trained, frozen, sys.argv[1], sys.argv[2] == "True")"""
    environment = os.environ | {"PYTHONPATH": str(CHECKPOINT_WRITER)}
    subprocess.run([sys.executable, "-c", script, path, str(nominal)], env=environment, check=True)
    Path(f"{path}.npz").unlink()
    return path


def save_sentencepiece(folder, text):
    """A tokenizer.model like LLaMA's, which spells any character that it lacks in bytes."""
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([text] * 9),
            model_writer=file,
            model_type="bpe",
            vocab_size=320,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            minloglevel=2,
        )
    return sentencepiece.SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))
