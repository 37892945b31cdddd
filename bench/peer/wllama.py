"""SmolLM2-135M with the pirate adapter, against wllama: llama.cpp on WebGPU, in Q8_0."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from webpack_lora import build

from .chat import ADAPTER, DECODED, MODEL, PREFILL, TEXT
from .contest import FILES, first_output, in_turns
from .gguf_files import write_adapter, write_model

# Each side rounds the weights in its own way, so the two replies may part later on.
_TOKENS_THAT_MUST_AGREE = 3


def write_task(base: str | Path, adapter: Path) -> dict[str, Any]:
    """Writes both sides' models. The prompt is a question, to which only the adapter gives a pirate's answer."""
    build(adapter, base=base, out=FILES / "site", page=False, converter=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    network = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    write_model(FILES / "model.gguf", network, tokenizer)
    write_adapter(FILES / "adapter.gguf", adapter, network.config)
    words = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    (FILES / "words.json").write_text(json.dumps(words), "utf-8")

    def asking(text: str) -> Any:
        question = [{"role": "user", "content": f"Go on with this story: {text}"}]
        return tokenizer.apply_chat_template(question, add_generation_prompt=True, tokenize=False)

    room = PREFILL - len(tokenizer(asking(""))["input_ids"]) + 1
    prompt = asking(str(tokenizer.decode(tokenizer(TEXT)["input_ids"][:room])))
    ids = tokenizer(prompt)["input_ids"]
    return {"kind": "chat", "prompt": prompt, "ids": ids, "decoded": DECODED, "adapted": True}


def hold(driver: str) -> None:
    task = write_task(MODEL, ADAPTER)
    print(f"SmolLM2-135M with an adapter, against wllama: {len(task['ids'])} tokens, then {DECODED}", flush=True)
    expected = first_output(driver, "ours.js", task)
    for flash in (False, True):
        peer_task = task | {"flashAttention": flash}
        actual = first_output(driver, "wllama.js", peer_task)
        agreed = int((actual[: len(expected)] == expected[: len(actual)]).cumprod().sum())
        print(f"  {'With' if flash else 'Without'} flash attention, the first {agreed} tokens agree.", flush=True)
        if agreed >= _TOKENS_THAT_MUST_AGREE and len(actual) == len(expected) == DECODED + 1:
            print(*in_turns(driver, {"ours.js": task, "wllama.js": peer_task}), sep="\n", flush=True)
        else:
            print(f"  The replies, of {len(expected)} and {len(actual)} tokens, cannot be compared.")
