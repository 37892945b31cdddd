"""The works of `bench.peer` with weights that repeat, so that gigabytes of them pack into little."""

import shutil
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from webpack_lora.formats.tensor import Floats

from ..peer import chat, klein, matmul, whisper, wllama
from ..peer.contest import FILES, Setting, Work, written
from ..random_pipeline import repeating

_DISTINCT_WORDS = 64
_SAMPLES_FOR_EACH_POSITION = 320


def _repeat_rows(network: torch.nn.Module) -> None:
    for name, weight in network.named_parameters():
        if weight.ndim > 1:
            # Rows that repeat would tie for the likeliest token, so only a few that differ are large enough to win.
            kept = _DISTINCT_WORDS if "embed_tokens" in name else 0
            # Every layer is then the same, too.
            torch.manual_seed(len(weight))
            rows = weight.data.flatten(1)[kept:]
            rows.copy_(repeating(*rows.shape) * (0.002 if kept else 0.02))


def _random_whisper(folder: Path) -> tuple[Path, Floats]:
    """A base of whisper-tiny's shapes, and a sound whose encoding repeats: the peer's decoder holds that."""
    network = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig.from_pretrained(whisper.MODEL))
    network.generation_config = transformers.GenerationConfig.from_pretrained(whisper.MODEL)
    _repeat_rows(network)
    network.save_pretrained(folder)
    transformers.WhisperProcessor.from_pretrained(whisper.MODEL).save_pretrained(folder)
    return folder, (torch.randn(_SAMPLES_FOR_EACH_POSITION) / 10).numpy()


def _random_smollm2(folder: Path, layers: int | None) -> tuple[Path, Path]:
    """A base and an adapter of the real ones' shapes."""
    config = transformers.AutoConfig.from_pretrained(chat.MODEL)
    config.num_hidden_layers = layers or config.num_hidden_layers
    torch.manual_seed(0)
    network: Any = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    _repeat_rows(network)
    network.save_pretrained(folder / "base")
    transformers.AutoTokenizer.from_pretrained(chat.MODEL).save_pretrained(folder / "base")
    settings: Any = peft.PeftConfig.from_pretrained(str(chat.ADAPTER))
    settings.init_lora_weights = False
    peft.get_peft_model(network, settings).save_pretrained(str(folder / "adapter"))
    return folder / "base", folder / "adapter"


def _against_onnxruntime(work: Work, *, exhaustive: bool = False) -> tuple[str, Any, list[dict[str, Any]]]:
    """All of a large work's graphs would not fit, so it has the peer's safest and its two fastest in float16."""
    forms = list(work.graphs)
    few = [(work.weights[0], forms[0], False), *((weights, forms[-1], True) for weights in work.weights[:2])]
    graphs = product(work.weights, forms, (False, True)) if exhaustive else few
    settings = [
        Setting(weights, form, "", half, capture) for weights, form, half in graphs for capture in (False, True)
    ]
    peers = [
        {"label": f"onnxruntime-web, {each}", "module": "peer.js", "task": written(work, each)} for each in settings
    ]
    return work.label, work.task, peers


def _contests(software: bool, scratch: Path) -> Iterator[tuple[str, Any, list[dict[str, Any]]]]:
    yield from map(_against_onnxruntime, matmul.works(software))
    yield from map(_against_onnxruntime, klein.block(software))
    yield from (
        _against_onnxruntime(work, exhaustive=True)
        for work in whisper.works(software, *_random_whisper(scratch / "whisper"))
    )
    base, adapter = _random_smollm2(scratch, 2 if software else None)
    yield from map(_against_onnxruntime, chat.works(software, base, adapter))
    task = wllama.write_task(base, adapter)
    labels = {False: "wllama", True: "wllama, flash attention"}
    sides = [
        {"label": labels[flash], "module": "wllama.js", "task": task | {"flashAttention": flash}} for flash in labels
    ]
    yield "SmolLM2-135M with an adapter", task, sides


def write_contests(folder: Path, software: bool) -> Iterator[dict[str, Any]]:
    """Gives the plan's items, each with its files in a folder of its own."""
    shutil.rmtree(FILES, ignore_errors=True)
    FILES.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        for number, (label, task, peers) in enumerate(_contests(software, Path(scratch))):
            # Our side has the runtime bundled in.
            for unread in ("source", "site/assets"):
                shutil.rmtree(FILES / unread, ignore_errors=True)
            name = f"contest-{number}"
            shutil.move(FILES, folder / name)
            FILES.mkdir()
            ours = {"module": "ours.js", "task": task}
            yield {"label": label, "share": 2 + len(peers) / 4, "folder": name, "ours": ours, "peers": peers}
    FILES.rmdir()
