"""Builds and verifies Gemma 4 E2B at full size, with random weights. It has a table of over 2 GiB."""

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any

import accelerate
import torch
import transformers
from safetensors.torch import save_file

from .pack import random_factors
from .processes import measured
from .random_pipeline import save_random

_TEXT: dict[str, Any] = {
    "hidden_size": 1536,
    "intermediate_size": 6144,
    "num_hidden_layers": 35,
    "num_key_value_heads": 1,
    "num_kv_shared_layers": 20,
    "use_double_wide_mlp": True,
    "final_logit_softcapping": 30.0,
    "layer_types": 7 * [*4 * ["sliding_attention"], "full_attention"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", type=Path, help="A folder with the tokenizer of any Qwen3, which stands in.")
    tokenizer = parser.parse_args().tokenizer
    config = transformers.Gemma4Config(text_config=_TEXT)
    with accelerate.init_empty_weights():
        tensors = transformers.Gemma4ForConditionalGeneration(config).state_dict()
    shapes = {name: tuple(each.shape) for name, each in tensors.items() if name != "lm_head.weight"}
    layers = {name.removesuffix(".weight"): shape for name, shape in shapes.items() if name.endswith("_proj.weight")}
    with tempfile.TemporaryDirectory() as scratch:
        base, adapter, site = (Path(scratch, name) for name in ("base", "tone.safetensors", "site"))
        os.environ["WEBPACK_LORA_CACHE"] = str(Path(scratch, "cache"))
        config.save_pretrained(base)
        transformers.Qwen2Tokenizer.from_pretrained(tokenizer).save_pretrained(base)
        save_random(base / "model.safetensors", shapes)
        save_file(random_factors("base_model.model.", layers, 8, torch.float32), adapter)
        measured("build", "build", adapter, "--base", base, "--alpha", 1, "--out", site)
        measured("verify --quick", "verify", site, "--quick", "--gpu-memory", "5GiB")


if __name__ == "__main__":
    main()
