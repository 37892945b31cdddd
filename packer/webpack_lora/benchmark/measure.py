"""The device's peaks, and each kernel's share of them at klein-4B's shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import comb
from statistics import median
from typing import Any

from ..support.progress import Progress
from .driver import driver

ADAPTER_RANK = 64


@dataclass(frozen=True)
class Sizes:
    tokens: int
    side: int
    """Of the features half way through the VAE's decoder."""
    width: int = 3072
    channels: int = 256


# Those of a picture of 64 px and of one of 512 px.
SOFTWARE = Sizes(tokens=128, side=32)
HARDWARE = Sizes(tokens=1536, side=256)


@dataclass(frozen=True)
class Peaks:
    gflops: float
    """In float32."""
    gb_per_second: float
    matmul_gflops: float
    """That of the instruction which the chosen matmul multiplies with."""


@dataclass(frozen=True)
class Timing:
    name: str
    shape: Sequence[int]
    milliseconds: float
    gflops: float
    gb_per_second: float
    arithmetic_share: float
    memory_share: float
    adapter_cost: float | None
    """How much longer a matmul takes with an adapter: 0.05 is 5%."""
    adapter_cost_interval: tuple[float, float] | None


@dataclass(frozen=True)
class Speed:
    device: dict[str, Any]
    variants: dict[str, Any]
    peaks: Peaks
    kernels: list[Timing]


def _works(sizes: Sizes) -> list[tuple[str, Sequence[int]]]:
    tokens, width, head = sizes.tokens, sizes.width, 128
    return [
        ("matmul", (tokens, width, width)),
        ("matmul", (tokens, 6 * width, width)),
        ("matmul", (tokens, width, 4 * width)),
        ("matrix-vector", (6 * width, width)),
        ("attention", (tokens, width // head, head)),
        ("convolution", (sizes.side, sizes.side, sizes.channels)),
        ("group norm", (sizes.side, sizes.side, sizes.channels)),
        ("layer norm", (tokens, width)),
        ("RoPE", (tokens, width // head, head)),
    ]


def measure(*, node: bool, rounds: int, precision: str, progress: Progress) -> Speed:
    with driver(node) as (runtime, call):
        device = {"runtime": runtime, **call("device", {"precision": precision})}
        tuning, shown, peaks = device.pop("tuning"), device.pop("shown"), Peaks(**device.pop("peaks"))
        works, timings = _works(SOFTWARE if device["software"] else HARDWARE), []
        for done, (name, shape) in enumerate(works):
            progress("Timing the kernels", done, len(works))
            request = {"name": name, "sizes": [*shape, ADAPTER_RANK], "rounds": rounds, "tuning": tuning}
            timings.append(timing(name, shape, call("time", request), peaks))
        progress("Timing the kernels", len(works), len(works))
    return Speed(device, shown, peaks, timings)


def timing(name: str, shape: Sequence[int], times: dict[str, Any], peaks: Peaks) -> Timing:
    milliseconds = median(times["plain"])
    gflops, gb_per_second = (times[count] / milliseconds / 1e6 for count in ("operations", "bytes"))
    costs = [adapted / plain - 1 for adapted, plain in zip(times["adapted"], times["plain"], strict=False)]
    shares = (gflops / (peaks.matmul_gflops if name == "matmul" else peaks.gflops), gb_per_second / peaks.gb_per_second)
    cost = median(costs) if costs else None
    return Timing(name, shape, milliseconds, gflops, gb_per_second, *shares, cost, median_interval(costs))


def median_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """The sign test's 95% interval, which holds for noise of any shape. It takes six values."""
    count, ordered = len(values), sorted(values)
    tails = accumulate(comb(count, below) for below in range(count // 2))
    depth = sum(tail / 2**count <= 0.025 for tail in tails)
    return (ordered[depth - 1], ordered[-depth]) if depth else None
