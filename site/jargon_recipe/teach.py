"""Trains site/jargon, a rank-8 adapter that teaches whisper-tiny to spell the jargon of machine learning.

Only the decoder is adapted, so each clip is encoded once, and the ear for real voices stays the base's.
"""

import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from sentences import PLAIN, TERMS, TRAINING, made_up_template, sentence
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from voices import RATE, TRAINING_VOICES, in_a_room, say

BASE = "openai/whisper-tiny"
OUT = Path(__file__).parents[1] / "jargon"
CLIPS, STEPS, BATCH = 300, 260, 4
TARGETS = r"model\.decoder\.layers\.\d+\.(self_attn\.[qv]_proj|encoder_attn\.(q|out)_proj|fc[12])"
TERM = re.compile(f" ({'|'.join(term for terms in TERMS.values() for term in terms)})")
PROMPT = "<|startoftranscript|><|en|><|transcribe|>"


@dataclass(frozen=True)
class Clip:
    encoded: torch.Tensor
    texts: tuple[str, str]
    """Without timestamps, and with them."""


def make_clip(model: Any, processor: Any, chance: random.Random) -> Clip:
    voice, pitch = chance.choice(TRAINING_VOICES), chance.uniform(0.85, 1.2)
    samples, plain, timed = np.zeros(0, np.float32), "<|notimestamps|>", ""
    for _ in range(chance.randint(1, 5)):
        templates = (chance.choice(TRAINING), made_up_template(chance), chance.choice(PLAIN))
        written, spoken = sentence(chance.choices(templates, (2, 5, 1.5))[0], chance)
        start = len(samples) // 320 / 50
        pause = np.zeros(round(chance.uniform(0.05, 0.6) * RATE), np.float32)
        samples = np.concatenate([samples, say(spoken, voice, pitch, chance.uniform(0.85, 1.15)), pause])
        plain += f" {written}"
        timed += f"<|{start:.2f}|> {written}<|{len(samples) // 320 / 50:.2f}|>"
    features = processor(in_a_room(samples, chance), sampling_rate=RATE, return_tensors="pt").input_features
    with torch.no_grad():
        return Clip(model.get_encoder()(features).last_hidden_state, (plain, timed))


def loss_of(model: Any, tokenizer: Any, clip: Clip, text: str) -> torch.Tensor:
    """It learns the terms, and is held to what the base predicts everywhere else."""
    whole = PROMPT + text + tokenizer.eos_token
    encoded = tokenizer(whole, add_special_tokens=False, return_offsets_mapping=True)
    spans = [found.span() for found in TERM.finditer(whole)]
    is_term = torch.tensor([any(a < end <= b for a, b in spans) for _, end in encoded.offset_mapping[1:]])
    tokens = torch.tensor(encoded.input_ids)
    inputs = {"encoder_outputs": (clip.encoded,), "decoder_input_ids": tokens[None, :-1]}
    with torch.no_grad(), model.disable_adapter():
        before = model(**inputs).logits[0].log_softmax(-1)
    after = model(**inputs).logits[0].log_softmax(-1)
    learning = torch.nn.functional.nll_loss(after, tokens[1:], reduction="none")
    keeping = (before.exp() * (before - after)).sum(-1)
    return torch.where(is_term, learning, keeping).mean()


def main() -> None:
    chance = random.Random(0)
    torch.manual_seed(0)
    processor, base = WhisperProcessor.from_pretrained(BASE), WhisperForConditionalGeneration.from_pretrained(BASE)
    clips = [make_clip(base, processor, chance) for _ in range(CLIPS)]
    model = get_peft_model(base, LoraConfig(r=8, lora_alpha=16, target_modules=TARGETS))
    optimiser = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr=2e-3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=STEPS, pct_start=0.1)
    for step in range(STEPS):
        batch = chance.sample(clips, BATCH)
        loss = torch.stack([loss_of(model, processor.tokenizer, clip, chance.choice(clip.texts)) for clip in batch])
        torch.autograd.backward(loss.mean())
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        print(f"step {step + 1} of {STEPS}: loss {loss.mean().item():.3f}", flush=True)
    card = (OUT / "README.md").read_bytes()
    model.to(torch.bfloat16).save_pretrained(OUT)
    (OUT / "README.md").write_bytes(card)


if __name__ == "__main__":
    main()
