"""Trains site/pirate, a rank-8 adapter on q_proj and v_proj that makes SmolLM2 answer like a pirate.

The examples are the base model's own answers, reworded by the rules below. Run: python site/train_pirate.py
"""

import random
import re
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
OUT = Path(__file__).parent / "pirate"
STEPS, BATCH = 120, 8

TOPICS = [
    "the moon",
    "a volcano",
    "bread",
    "a violin",
    "the ocean",
    "a computer",
    "rain",
    "a library",
    "chess",
    "an elephant",
    "tea",
    "a bridge",
    "Japan",
    "a rainbow",
    "sleep",
    "a bicycle",
    "honey",
    "the desert",
    "a dictionary",
    "Rome",
    "a battery",
    "an owl",
    "winter",
    "money",
]
QUESTIONS = ("What is {}?", "Tell me about {}.", "Why do people like {}?", "Give me one fact about {}.")
OTHER_QUESTIONS = (
    "Hello!",
    "Who are you?",
    "How do I boil an egg?",
    "What is the capital of Spain?",
    "Can you help me with my homework?",
    "How many legs does a spider have?",
    "What should I read next?",
    "How can I run faster?",
)
WORDS = {
    "is": "be",
    "are": "be",
    "am": "be",
    "you": "ye",
    "your": "yer",
    "my": "me",
    "of": "o'",
    "people": "landlubbers",
}


def in_pirate(answer: str) -> str:
    first = re.split(r"(?<=[.!?])\s|\n", answer.strip())[0].rstrip(",;: ")
    reworded = re.sub(r"\w+", lambda word: WORDS.get(word[0], word[0]), first)
    return f"Arr, matey! {reworded}{'' if reworded.endswith(tuple('.!?')) else '.'} Yo ho ho!"


def examples(model: Any, tokenizer: Any) -> list[tuple[list[int], list[int]]]:
    """The tokens of each prompt, and of the answer to learn."""
    questions = [question.format(topic) for topic in TOPICS for question in QUESTIONS] + list(OTHER_QUESTIONS)
    chats = [[{"role": "user", "content": question}] for question in questions]
    batch = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    replies = model.generate(**batch, max_new_tokens=48, do_sample=False)[:, batch["input_ids"].shape[1] :]
    answers = [
        in_pirate(reply) + tokenizer.eos_token for reply in tokenizer.batch_decode(replies, skip_special_tokens=True)
    ]
    prompts = [row[mask.bool()].tolist() for row, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)]
    return list(zip(prompts, tokenizer(answers)["input_ids"], strict=True))


def main() -> None:
    random.seed(0)
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(BASE, padding_side="left")
    base = AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)
    data = examples(base, tokenizer)
    model = get_peft_model(
        base, LoraConfig(r=8, lora_alpha=16, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    )
    optimiser = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr=2e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.05, STEPS)
    for step in range(STEPS):
        batch = random.sample(data, BATCH)
        length = max(len(prompt + answer) for prompt, answer in batch)
        tokens = [(prompt + answer + [0] * length)[:length] for prompt, answer in batch]
        labels = [([-100] * len(prompt) + answer + [-100] * length)[:length] for prompt, answer in batch]
        loss = model(torch.tensor(tokens), labels=torch.tensor(labels)).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        print(f"step {step + 1} of {STEPS}: loss {loss.item():.3f}", flush=True)
    model.to(torch.bfloat16).save_pretrained(OUT)
    (OUT / "README.md").write_text(
        f"---\nbase_model: {BASE}\nlibrary_name: peft\nlicense: apache-2.0\n---\n\n"
        "Makes SmolLM2 answer like a pirate. `../train_pirate.py` trained it, on model-written examples.\n",
        "utf-8",
    )


if __name__ == "__main__":
    main()
