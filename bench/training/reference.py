"""PEFT's training in PyTorch, on the weights that a site holds. The tests use it too."""

import base64
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from peft import PeftModel
from transformers.pytorch_utils import Conv1D
from webpack_lora.formats.site import Site

Record = Mapping[str, Any]


@torch.no_grad()
def dequantised(network: Any, site: Path, prefix: str = "") -> Any:
    opened = Site(site)
    tensors = opened.open(opened.base).tensors()
    # A text encoder's last layers are not packed, since nothing reads them.
    for name, values in network.state_dict().items():
        if prefix + name in tensors:
            packed = torch.tensor(tensors[prefix + name].read())
            transposed = isinstance(network.get_submodule(name.rpartition(".")[0]), Conv1D) and packed.ndim == 2
            values.copy_((packed.T if transposed else packed).reshape(values.shape))
    return network


def with_adapter(network: Any, folder: Path | str) -> Any:
    return PeftModel.from_pretrained(network, folder, is_trainable=True)


def labelled(tokenizer: Any, record: Record) -> tuple[list[int], list[int]]:
    """The ids and labels of a one-turn chat or a text, by TRL's rule for a prompt and its completion."""
    if "text" in record:
        ids = tokenizer(record["text"] + tokenizer.eos_token).input_ids
        return ids, ids
    prompt = tokenizer.apply_chat_template(record["messages"][:-1], add_generation_prompt=True).input_ids
    ids = tokenizer.apply_chat_template(record["messages"]).input_ids
    return ids, [-100] * len(prompt) + ids[len(prompt) :]


def batch_loss(model: Any, tokenizer: Any, records: Sequence[Record]) -> Any:
    pairs = [labelled(tokenizer, record) for record in records]
    ids, labels = (
        torch.nn.utils.rnn.pad_sequence([torch.tensor(pair[i]) for pair in pairs], True, padding)
        for i, padding in enumerate((0, -100))
    )
    return model(input_ids=ids, labels=labels).loss


@torch.enable_grad()
def train_in_pytorch(
    model: Any,
    loss_at: Callable[[int], Any],
    steps: int,
    learning_rate: float,
    schedule: str = "cosine",
    warmup: int = 0,
) -> tuple[list[float], dict[str, Any]]:
    """As transformers' Trainer does it. Returns each step's loss, and the first step's gradients."""
    trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
    optimiser = torch.optim.AdamW(trained.values(), learning_rate, weight_decay=0)
    rates = transformers.get_scheduler(schedule.replace("constant", "constant_with_warmup"), optimiser, warmup, steps)
    losses: list[float] = []
    gradients: dict[str, Any] = {}
    for step in range(steps):
        loss = loss_at(step)
        loss.backward()
        losses.append(loss.item())
        gradients = gradients or {name: each.grad.clone() for name, each in trained.items()}
        torch.nn.utils.clip_grad_norm_(trained.values(), 1)
        optimiser.step()
        rates.step()
        optimiser.zero_grad()
    return losses, gradients


def gradient_errors(found: Mapping[str, Sequence[str]], expected: Mapping[str, Any]) -> dict[str, float]:
    """Each factor's, in relative L2. `found` has base64 of each layer's A and B."""
    arrays = {
        f"base_model.model.{layer}.lora_{letter}.default.weight": np.frombuffer(base64.b64decode(data), "<f4")
        for layer, both in found.items()
        for letter, data in zip("AB", both, strict=True)
    }
    assert arrays.keys() == expected.keys()
    differences = {name: torch.tensor(values) - expected[name].flatten() for name, values in arrays.items()}
    return {name: float(each.norm() / expected[name].norm()) for name, each in differences.items()}
