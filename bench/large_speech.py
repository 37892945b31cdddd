"""Builds and verifies Qwen3-ASR-1.7B at full size, with random weights and an adapter of Mega-ASR's layout."""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import accelerate
import torch
import transformers
from safetensors.torch import save_file
from webpack_lora.families.qwen3_asr.original import original_name, translated_config
from webpack_lora.support.config import Config

from .processes import measured
from .random_pipeline import save_random

_AUDIO = {"d_model": 1024, "encoder_layers": 24, "encoder_attention_heads": 16, "encoder_ffn_dim": 4096}
_TEXT = {"hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 28, "num_attention_heads": 16}
_THINKER = {
    "audio_config": _AUDIO | {"num_mel_bins": 128, "downsample_hidden_size": 480, "n_window": 50, "output_dim": 2048},
    "text_config": _TEXT
    | {"num_key_value_heads": 8, "head_dim": 128, "vocab_size": 151936, "rope_theta": 1e6, "tie_word_embeddings": True},
}
_BLOCK_RANK = 8


def _base(folder: Path, tokenizer: Path) -> dict[str, tuple[int, ...]]:
    """In the original checkpoint's form. Returns the shapes of its tensors."""
    words: Any = transformers.Qwen2Tokenizer.from_pretrained(tokenizer, chat_template=None)
    words.add_tokens(["<|audio_start|>", "<|audio_end|>", "<|audio_pad|>", "<asr_text>"])
    words.save_pretrained(folder)
    (folder / "chat_template.jinja").unlink(missing_ok=True)
    audio_token = words.convert_tokens_to_ids("<|audio_pad|>")
    config = {"model_type": "qwen3_asr", "thinker_config": _THINKER | {"audio_token_id": audio_token}}
    (folder / "config.json").write_text(json.dumps(config), "utf-8")
    with accelerate.init_empty_weights():
        translated = transformers.Qwen3ASRConfig.from_dict(translated_config(Config(config, "")).data)
        tensors = transformers.Qwen3ASRForConditionalGeneration(translated).state_dict()
    shapes = {original_name(name): tuple(each.shape) for name, each in tensors.items() if name != "lm_head.weight"}
    save_random(folder / "model.safetensors", shapes)
    return shapes


def _block_count(layer: str) -> int:
    if "audio_tower" not in layer or ".fc" in layer:
        return 1
    return 3 if "conv_out" in layer or any(f"layers.{i}." in layer for i in range(20, 24)) else 2


def _adapter(folder: Path, shapes: dict[str, tuple[int, ...]]) -> None:
    """539 pairs, since each of the decoder's layers has one under either of two names."""
    layers = {name.removesuffix(".weight"): shape for name, shape in shapes.items() if len(shape) == 2}
    del layers["thinker.model.embed_tokens"]
    layers |= {name.replace("thinker.model.", "thinker."): shape for name, shape in layers.items()}
    tensors, blocks = {}, {}
    for name, (outputs, inputs) in layers.items():
        rank = _BLOCK_RANK * _block_count(name)
        tensors[f"base_model.model.{name}.lora_A.weight"] = torch.randn(rank, inputs) * inputs**-0.5
        tensors[f"base_model.model.{name}.lora_B.weight"] = torch.randn(outputs, rank) * 0.05
        blocks[name] = [{"start": at, "end": at + _BLOCK_RANK, "alpha": 8} for at in range(0, rank, _BLOCK_RANK)]
    folder.mkdir()
    save_file(tensors, folder / "adapter_model.safetensors")
    (folder / "mega_lora_blocks.json").write_text(json.dumps(blocks), "utf-8")
    print(f"The adapter has {len(blocks)} pairs.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", type=Path, help="A folder with the tokenizer of any Qwen3.")
    tokenizer = parser.parse_args().tokenizer
    with tempfile.TemporaryDirectory() as scratch:
        base, adapter, site = (Path(scratch, name) for name in ("base", "mega", "site"))
        os.environ["WEBPACK_LORA_CACHE"] = str(Path(scratch, "cache"))
        _adapter(adapter, _base(base, tokenizer))
        measured("build", "build", adapter, "--base", base, "--out", site)
        measured("verify --quick", "verify", site, "--quick", "--gpu-memory", "3GiB")


if __name__ == "__main__":
    main()
