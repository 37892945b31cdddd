"""The time, memory and error of `pack` on adapters of klein's and LLaMA-33B's shapes."""

import math
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from webpack_lora.formats import lora_i8
from webpack_lora.formats.folder import PackedFolder
from webpack_lora.support.files import LocalFiles

Shapes = dict[str, tuple[int, int]]

CUT_RANK = 64
# A child's peak starts at its parent's, so a small process stands between this one and the command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


def klein_shapes(width: int = 3072) -> Shapes:
    square = ("to_q", "to_k", "to_v", "to_out.0", "add_q_proj", "add_k_proj", "add_v_proj", "to_add_out")
    double = {f"attn.{name}": (width, width) for name in square}
    for mlp in ("ff", "ff_context"):
        double |= {f"{mlp}.linear_in": (6 * width, width), f"{mlp}.linear_out": (width, 3 * width)}
    single = {"attn.to_qkv_mlp_proj": (9 * width, width), "attn.to_out": (width, 4 * width)}
    return repeated("transformer_blocks", 5, double) | repeated("single_transformer_blocks", 20, single)


def llama_shapes(width: int = 6656, hidden: int = 17920) -> Shapes:
    layer = {f"self_attn.{name}_proj": (width, width) for name in "qkvo"}
    layer |= {"mlp.gate_proj": (hidden, width), "mlp.up_proj": (hidden, width), "mlp.down_proj": (width, hidden)}
    return repeated("model.layers", 60, layer)


def repeated(prefix: str, count: int, block: Shapes) -> Shapes:
    return {f"{prefix}.{i}.{name}": shape for i in range(count) for name, shape in block.items()}


def random_factors(prefix: str, shapes: Shapes, rank: int, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    """Singular values fall as 1 / i, in directions that no single rank holds."""
    tensors = {}
    for name, (outputs, inputs) in shapes.items():
        mixing = torch.linalg.qr(torch.randn(rank, rank)).Q / torch.arange(1, rank + 1)[:, None]
        tensors[f"{prefix}{name}.lora_A.weight"] = (torch.randn(rank, inputs) * inputs**-0.5).to(dtype)
        tensors[f"{prefix}{name}.lora_B.weight"] = (torch.randn(outputs, rank) @ mixing).to(dtype)
    return tensors


def timed_pack(source: Path, out: Path) -> float:
    command = [sys.executable, "-m", "webpack_lora", "pack", str(source), "--out", str(out), f"--rank={CUT_RANK}"]
    times, peak = [], 0.0
    for _ in range(3):
        shutil.rmtree(out, ignore_errors=True)
        start = time.perf_counter()
        peak = max(peak, float(subprocess.check_output([sys.executable, "-c", MEASURE, *command])))
        times.append(time.perf_counter() - start)
    seconds = statistics.median(times)
    print(f"{source.name}, {source.stat().st_size / 2**20:.0f} MiB: {seconds:.1f} s, {peak:.0f} MiB at most")
    return seconds


def core(up: torch.Tensor, down: torch.Tensor) -> torch.Tensor:
    """A small matrix with the singular values of `up @ down`, by a route that the packer does not take."""
    product: torch.Tensor = torch.linalg.qr(up.double(), "r").R @ torch.linalg.qr(down.double().T, "r").R.T
    return product


def compare_with_dense(source: Path, out: Path, seconds: float) -> None:
    tensors, packed = load_file(source), PackedFolder(LocalFiles(out))
    squares, dense_seconds = dict.fromkeys(("whole", "best possible", "ours, rounded", "dense, not rounded"), 0.0), 0.0
    for name in klein_shapes():
        down, up = (tensors[f"transformer.{name}.lora_{side}.weight"].float() for side in "AB")
        start = time.perf_counter()
        left, values, right = torch.svd_lowrank(up @ down, q=CUT_RANK)
        dense_seconds += time.perf_counter() - start

        ours = lora_i8.read_layer(packed, name).factors
        cuts = {
            "ours, rounded": (torch.tensor(ours.up * ours.weights), torch.tensor(ours.down)),
            "dense, not rounded": (left * values, right.T),
        }
        for route, (cut_up, cut_down) in cuts.items():
            squares[route] += float(core(torch.cat([up, -cut_up], 1), torch.cat([down, cut_down])).square().sum())
        spectrum = torch.linalg.svdvals(core(up, down)).square()
        squares["whole"] += float(spectrum.sum())
        squares["best possible"] += float(spectrum[CUT_RANK:].sum())
    print(f"  torch.svd_lowrank, arithmetic alone: {dense_seconds:.1f} s, {dense_seconds / seconds:.1f} times as long")
    whole = squares.pop("whole")
    print("  error: " + "; ".join(f"{route} {math.sqrt(square / whole):.3%}" for route, square in squares.items()))


def main() -> None:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        klein, llama = Path(scratch, "klein.safetensors"), Path(scratch, "llama.bin")
        save_file(random_factors("transformer.", klein_shapes(), 256, torch.bfloat16), klein)
        compare_with_dense(klein, klein.with_suffix(""), timed_pack(klein, klein.with_suffix("")))

        torch.save(random_factors("base_model.model.", llama_shapes(), 64, torch.float32), llama)
        Path(scratch, "peft").mkdir()
        Path(scratch, "peft", "adapter_config.json").write_text('{"r": 64, "lora_alpha": 16}', "utf-8")
        timed_pack(llama.rename(Path(scratch, "peft", "adapter_model.bin")), llama.with_suffix(""))


if __name__ == "__main__":
    main()
