"""SmolLM2-135M on its own replies, beside llama.cpp's schemes."""

import subprocess
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import gguf
import torch
import transformers

from ..peer.gguf_files import write_model
from ..training.reference import dequantised
from .sites import divergence_cells, sites

QUANTISER = Path(__file__).parents[2] / ".venv/llama.cpp/bin/llama-quantize"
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
    "Why do ships float although they are made of steel?",
    "Write a Java method that reverses a linked list.",
    "I cannot concentrate when I work from home. What helps?",
    "What happened at the Boston Tea Party?",
    "If a shirt costs 40 dollars after a 20% discount, what did it cost before?",
    "Describe a thunderstorm from the point of view of a sparrow.",
    "What is the difference between a mortgage and a lease?",
    "Write a thank-you note to a neighbour who watered my plants.",
    "Spiega in poche parole che cos'è un vulcano.",
    "How do bees make honey?",
    "What does this regular expression match? ^[a-z]+@[a-z]+\\.com$",
    "Give me four ideas for a child's birthday party.",
    "What is the meaning of the word serendipity? Use it in a sentence.",
    "How is the offside rule applied in football?",
    "Summarise: The council met on Monday and voted to close the old bridge for repairs until spring.",
    "What is machine learning, in plain words?",
)


def _load() -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


def _replies(model: Any, tokenizer: Any) -> list[tuple[torch.Tensor, int]]:
    """Each chat's tokens, and how many of them are the prompt's."""
    chats = []
    for prompt in PROMPTS:
        messages = [{"role": "user", "content": prompt}]
        given = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        chats.append((model.generate(**given, max_new_tokens=REPLY_TOKENS, do_sample=False), given.input_ids.shape[1]))
    return chats


def _log_shares(model: Any, chats: list[tuple[torch.Tensor, int]]) -> torch.Tensor:
    return torch.cat([model(tokens).logits[0, prompt - 1 : -1].log_softmax(-1) for tokens, prompt in chats])


def _llama_cpp(original: Any, tokenizer: Any) -> Iterator[tuple[str, Any]]:
    """llama.cpp rounds the model, and transformers reads its file."""
    with tempfile.TemporaryDirectory() as scratch:
        write_model(whole := Path(scratch, "whole.gguf"), original, tokenizer, gguf.GGMLQuantizationType.F32)
        for scheme in ("Q6_K", "Q4_K_M"):
            path = Path(scratch, f"{scheme}.gguf")
            subprocess.run([QUANTISER, whole, path, scheme], capture_output=True, check=True)
            model = transformers.AutoModelForCausalLM.from_pretrained(scratch, gguf_file=path.name, dtype=torch.float32)
            yield f"| llama.cpp's {scheme} | {path.stat().st_size / 1e6:.1f}", model


def main() -> None:
    original, tokenizer = _load(), transformers.AutoTokenizer.from_pretrained(MODEL)
    chats = _replies(original, tokenizer)
    expected = _log_shares(original, chats)
    print(f"SmolLM2, {len(expected)} tokens\n| Scheme | MB | KL | Same likeliest token |\n|---|---|---|---|")
    ours = ((row, dequantised(_load(), site)) for row, site in sites("int4,embed_tokens=int4", base=MODEL))
    for row, model in chain(_llama_cpp(original, tokenizer), ours):
        print(f"{row} | {divergence_cells(expected, _log_shares(model, chats))} |", flush=True)
