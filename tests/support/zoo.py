"""Models, adapters and sites that many tests read. Each is made once; a test that changes one copies it first."""

import hashlib
import json
import os
from functools import cached_property
from unittest.mock import patch

import torch
from support import models, speech
from webpack_lora import build
from webpack_lora.formats import on_demand
from webpack_lora.site.converter import converter_files

PROMPT_LENGTH = 24
# The pages' tests use these sites too, whichever test is the first to ask for them.
with_real_converter = patch("webpack_lora.site.build.converter_files", converter_files)
in_pieces = patch.multiple(on_demand, SMALLEST_CUT_BYTES=0, _DEFAULT_PIECE_BYTES=256)
"""Cuts a small model's embedding as a large one's is."""


class Zoo:
    def __init__(self, root):
        self.root, self._cache = root, os.environ["WEBPACK_LORA_CACHE"]

    def _build(self, *adapters, **options):
        """The cache notes where a site's sources lie, and the test that asks first may have a cache of its own."""
        with patch.dict(os.environ, WEBPACK_LORA_CACHE=self._cache):
            return build(*adapters, **options).out

    def klein(self, shape):
        if not (self.root / shape).exists():
            models.klein(shape).save_pretrained(self.root / shape)
        return self.root / shape

    @cached_property
    def style(self):
        """diffusers' own kind, on every linear layer of the even pipeline."""
        return models.save_diffusers_adapter(self.root / "style", models.klein("even").transformer, lora_alpha=6)

    @cached_property
    def llama(self):
        return models.save_language_model(self.root / "llama", "llama")

    @cached_property
    def tone(self):
        return models.save_peft_adapter(self.root / "tone", models.language_model("llama"), self.llama)

    @cached_property
    def manner(self):
        settings = {"r": 20, "lora_alpha": 30, "target_modules": ["q_proj", "down_proj"]}
        return models.save_peft_adapter(self.root / "manner", models.language_model("llama"), self.llama, 1, **settings)

    @cached_property
    @with_real_converter
    def image_site(self):
        out = self.root / "image-site"
        return self._build(self.style, base=self.klein("even"), rank=64, steps=2, prompt_length=PROMPT_LENGTH, out=out)

    @cached_property
    def bfloat16_klein(self):
        models.klein("even").to(dtype=torch.bfloat16).save_pretrained(self.root / "bfloat16")
        return self.root / "bfloat16"

    @cached_property
    @in_pieces
    def pieces_site(self):
        """Its embedding is int6, whose rows lie in four entries and straddle their pieces."""
        options = {"size": "16x16", "steps": 1, "prompt_length": PROMPT_LENGTH, "examples": "a fox", "converter": False}
        return self._build(self.style, base=self.bfloat16_klein, quant="int4", out=self.root / "pieces", **options)

    @cached_property
    @with_real_converter
    def chat_site(self):
        return self._build([self.tone, self.manner], shard_size="16KiB", out=self.root / "chat-site")

    @cached_property
    def whisper(self):
        return speech.save_whisper(self.root / "whisper")

    @cached_property
    def accent(self):
        """On every linear layer, the tied head among them, and on both convolutions."""
        network = speech.whisper()
        targets = [*models.linear_layers(network), "conv1", "conv2"]
        return models.save_peft_adapter(self.root / "accent", network, self.whisper, target_modules=targets)

    @cached_property
    def qwen3_asr(self):
        return speech.save_qwen3_asr(self.root / "qwen3-asr")

    @cached_property
    @with_real_converter
    def speech_site(self):
        example = speech.save_audio(self.root / "A <b>clip.wav", speech.probe_samples()[:24000])
        return self._build(self.accent, example_audio=example, out=self.root / "speech-site")


def read_json(path):
    return json.loads(path.read_bytes())


def edit_json(path, **changes):
    path.write_text(json.dumps(read_json(path) | changes), "utf-8")


def contents(folder):
    """The hash of each file that would be published."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".webpack-lora" not in path.parts)
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
