"""The time that the runtime's own JavaScript takes, on a device that does nothing. It needs no GPU."""

import argparse
import json
from pathlib import Path
from statistics import median
from typing import Any

from huggingface_hub import hf_hub_download

from .configs import MODELS, Configs, described
from .drivers import WEB, compile_module, driving

ROUNDS = 7
COLUMNS = {
    "load": "Loading, ms",
    "swap": "Turning on a rank-64 adapter, ms",
    "first": "To the first token or step, ms",
    "later": "A later one, ms",
    "dispatches": "Its dispatches",
}


def _whisper_tiny() -> Configs:
    names = ("config.json", "generation_config.json", "preprocessor_config.json")
    return {name: json.loads(Path(hf_hub_download("openai/whisper-tiny", name)).read_bytes()) for name in names}


def _with_convolutions_in(kind: str, model: dict[str, Any]) -> dict[str, Any]:
    """A VAE keeps the 16 bits that it was published in."""
    entries = [
        entry | {"kind": kind, "bytes": entry["bytes"] // 2} if len(entry["shape"]) == 4 else entry
        for entry in model["entries"]
    ]
    return model | {"entries": entries}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--driver", choices=("chromium", "node"), default="chromium")
    models = {name: described(MODELS[name]) for name in ("SmolLM2-135M", "Yi-6B")}
    models["whisper-tiny"] = described(_whisper_tiny())
    for kind in ("bf16", "f16"):
        models[f"klein-4B, with its VAE in {kind}"] = _with_convolutions_in(kind, described(MODELS["klein-4B"]))
    print(f"| Model | {' | '.join(COLUMNS.values())} |")
    with driving(parser.parse_args().driver, compile_module(WEB / "bench" / "host.ts")) as call:
        for name, model in models.items():
            rounds = [call("hostTimes", model) for _ in range(ROUNDS)]
            figures = (median(each[key] for each in rounds) for key in COLUMNS)
            print(f"| {name} | {' | '.join(f'{x:.2f}' if x < 10 else f'{x:,.0f}' for x in figures)} |", flush=True)


if __name__ == "__main__":
    main()
