"""The device's peaks, and each kernel's share of them at klein-4B's shapes."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import accumulate
from math import comb
from statistics import median
from typing import Any

from ..browser.chrome import PageError
from ..browser.drivers import Call, in_browser, in_node
from ..support.bundled import bundled
from ..support.errors import InputError
from ..support.progress import Progress, log

ADAPTER_RANK = 64


@dataclass(frozen=True)
class Sizes:
    tokens: int
    side: int
    """Of the features half way through the VAE's decoder."""
    arithmetic_groups: int
    memory_mebibytes: int
    """Of each of four buffers. Together they must be far larger than a cache."""
    width: int = 3072
    channels: int = 256


# Those of a picture of 64 px and of one of 512 px.
SOFTWARE = Sizes(tokens=128, side=32, arithmetic_groups=1024, memory_mebibytes=32)
HARDWARE = Sizes(tokens=1536, side=256, arithmetic_groups=16384, memory_mebibytes=96)


@dataclass(frozen=True)
class Peaks:
    gflops: float
    gb_per_second: float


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


@contextmanager
def _driver(node: bool) -> Iterator[tuple[str, Call]]:
    module = bundled("bench/main.mjs")
    with ExitStack() as stack:
        opened = None
        if not node:
            try:
                opened = stack.enter_context(in_browser(module))
            except InputError as error:
                log.info("%s Trying Node.", str(error).splitlines()[0])
        try:
            yield opened or stack.enter_context(in_node(module))
        except PageError as error:
            raise InputError(str(error)) from error


def measure(*, node: bool, rounds: int, progress: Progress) -> Speed:
    with _driver(node) as (runtime, call):
        device = {"runtime": runtime, **call("device", None)}
        variants, shown = device.pop("variants"), device.pop("shown")
        sizes = SOFTWARE if device["software"] else HARDWARE
        peak_works = [("arithmetic", [sizes.arithmetic_groups]), ("memory", [4, sizes.memory_mebibytes])]
        works, results = [*peak_works, *_works(sizes)], []
        for done, (name, shape) in enumerate(works):
            progress("Timing the kernels", done, len(works))
            request = {"name": name, "sizes": [*shape, ADAPTER_RANK], "rounds": rounds, "variants": variants}
            results.append(call("time", request))
        progress("Timing the kernels", len(works), len(works))

    arithmetic, memory, *others = results
    peaks = Peaks(
        arithmetic["operations"] / min(arithmetic["plain"]) / 1e6, memory["bytes"] / min(memory["plain"]) / 1e6
    )
    timings = [timing(name, shape, times, peaks) for (name, shape), times in zip(_works(sizes), others, strict=True)]
    return Speed(device, shown, peaks, timings)


def timing(name: str, shape: Sequence[int], times: dict[str, Any], peaks: Peaks) -> Timing:
    milliseconds = median(times["plain"])
    gflops, gb_per_second = (times[count] / milliseconds / 1e6 for count in ("operations", "bytes"))
    costs = [adapted / plain - 1 for adapted, plain in zip(times["adapted"], times["plain"], strict=False)]
    shares = (gflops / peaks.gflops, gb_per_second / peaks.gb_per_second)
    cost = median(costs) if costs else None
    return Timing(name, shape, milliseconds, gflops, gb_per_second, *shares, cost, median_interval(costs))


def median_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """The sign test's 95% interval, which holds for noise of any shape. It takes six values."""
    count, ordered = len(values), sorted(values)
    tails = accumulate(comb(count, below) for below in range(count // 2))
    depth = sum(tail / 2**count <= 0.025 for tail in tails)
    return (ordered[depth - 1], ordered[-depth]) if depth else None
