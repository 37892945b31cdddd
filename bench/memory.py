"""The GPU memory that full-size models take under WebGPU's default limits, with a rank-64 adapter. It needs no GPU."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from webpack_lora.bases.base import CheckpointBase
from webpack_lora.browser.drivers import Call
from webpack_lora.families.opening import open_base
from webpack_lora.formats.manifest import entry_bytes
from webpack_lora.sources.source import open_source

from .configs import MODELS, write_configs
from .drivers import WEB, compile_module, driving

PLANNER = WEB / "bench" / "plan.ts"
# The model, its quantisation, a picture's side or a prompt's tokens, reference images, and the budget in GiB.
JOBS = (
    ("klein-4B", "int8", 512, 0, 16),
    ("klein-4B", "int8", 512, 0, 5),
    ("klein-4B", "int8", 512, 0, 2),
    ("klein-4B", "int4", 512, 0, 3),
    ("klein-4B", "int8", 1024, 0, 16),
    ("klein-4B", "int8", 1024, 0, 2),
    ("klein-4B", "int8", 1024, 2, 3),
    ("klein-9B", "int8", 1024, 1, 4),
    ("Yi-6B", "int8", 512, 0, 8),
    ("Yi-6B", "int8", 512, 0, 2),
    ("LLaMA-33B", "int4", 512, 0, 24),
    ("LLaMA-33B", "int8", 512, 0, 4),
)


def _entries(base: CheckpointBase) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    for name, shape in base.checkpoint.shapes().items():
        parts = base.schemes[name].parts(shape) if name in base.schemes else {"": ("f32", shape)}
        yield from ((name + suffix, *part) for suffix, part in parts.items())


def plan(call: Call, model: str, quant: str, size: int, references: int, gibibytes: float) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as folder:
        base = open_base(open_source(write_configs(Path(folder), MODELS[model])), {"quant": quant})
    assert isinstance(base, CheckpointBase)
    entries = [
        {"name": name, "kind": kind, "shape": shape, "shard": i, "off": 0, "bytes": entry_bytes(kind, shape)}
        for i, (name, kind, shape) in enumerate(_entries(base))
    ]
    job: dict[str, Any] = {"entries": entries, "model": base.architecture.model, "settings": base.defaults, "rank": 64}
    job |= {"pipeline": base.architecture.task, "family": base.architecture.name}
    found: dict[str, int] = call("plan", job | {"size": size, "references": references, "budget": gibibytes * 2**30})
    return found | {"packed": base.packed_bytes}


def main() -> None:
    print("| Model | Packed, GB | Job | Budget, GiB | Peak, MiB | Largest buffer, MiB | Read a step or token, MiB |")
    with driving("node", compile_module(PLANNER)) as call:
        for job in JOBS:
            (model, quant, size, references, budget), found = job, plan(call, *job)
            what = f"{size} px" if "klein" in model else f"{size} tokens"
            what += f", {references} to edit" if references else ""
            sizes = " | ".join(f"{found[key] / 2**20:,.0f}" for key in ("peak", "largest", "streamed"))
            print(f"| {model}, {quant} | {found['packed'] / 1e9:.1f} | {what} | {budget} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
