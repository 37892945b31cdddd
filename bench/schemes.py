"""The size and the loss of SmolLM2-135M in each scheme, on its own replies. It runs the packed weights in PyTorch."""

import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from webpack_lora import build
from webpack_lora.formats.schemes.registry import SCHEMES

from .training.reference import dequantised

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REPLY_TOKENS = 64
PROMPTS = (
    "What is the capital of France, and what is it known for?",
    "Write a Python function that tells whether a number is prime.",
    "Explain to a child why the sky is blue.",
    "A train goes 180 km in two and a half hours. How fast is it?",
    "Write a short poem about the first snow.",
    "Give me a recipe for a soup with lentils.",
    "Rewrite this more politely: send me the report now.",
    "Écris deux phrases sur la mer.",
    "What are the main causes of inflation?",
    "List three things to see in Kyoto, with a line on each.",
    "My laptop will not turn on. What should I try?",
    "Tell a story about a fox who finds a key.",
    "How does a vaccine work?",
    "Write an SQL query that counts the orders of each customer.",
    "Who was Marie Curie?",
    "Should I learn the guitar or the piano first?",
)


def _load() -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


def _replies(model: Any) -> list[tuple[torch.Tensor, int]]:
    """Each chat's tokens, and how many of them are the prompt's."""
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(MODEL)
    chats = []
    for prompt in PROMPTS:
        messages = [{"role": "user", "content": prompt}]
        given = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        chats.append((model.generate(**given, max_new_tokens=REPLY_TOKENS, do_sample=False), given.input_ids.shape[1]))
    return chats


def _log_shares(model: Any, chats: list[tuple[torch.Tensor, int]]) -> torch.Tensor:
    return torch.cat([model(tokens).logits[0, prompt - 1 : -1].log_softmax(-1) for tokens, prompt in chats])


@torch.no_grad()
def main() -> None:
    original = _load()
    chats = _replies(original)
    expected = _log_shares(original, chats)
    print(f"{len(expected)} tokens\n| Scheme | MB | KL | Same likeliest token |\n|---|---|---|---|")
    for name in SCHEMES:
        with tempfile.TemporaryDirectory() as scratch:
            site = build(base=MODEL, quant=name, converter=False, out=Path(scratch, "site")).out
            size = sum(path.stat().st_size for path in (site / "web_weights").rglob("*") if path.is_file())
            found = _log_shares(dequantised(_load(), site), chats)
        divergence = (expected.exp() * (expected - found)).sum(-1).mean()
        agreement = (expected.argmax(-1) == found.argmax(-1)).float().mean()
        print(f"| {name} | {size / 1e6:.1f} | {divergence:.4f} | {agreement:.1%} |", flush=True)


if __name__ == "__main__":
    main()
