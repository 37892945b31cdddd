"""`bench` for people."""

from collections.abc import Iterator

from .measure import ADAPTER_RANK, Speed, Timing

_ROW = "{:14} {:>20} {:>9} {:>8} {:>7} {:>7} {:>7}  {}"
_STEADY_ROUNDS = 60


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _cost(timing: Timing) -> str:
    if timing.adapter_cost is None:
        return ""
    interval = timing.adapter_cost_interval
    return f"{timing.adapter_cost:+.1%}" + (f" ({interval[0]:+.1%} to {interval[1]:+.1%})" if interval else "")


def lines(speed: Speed, rounds: int) -> Iterator[str]:
    device, variants, peaks = speed.device, speed.variants, speed.peaks
    yield f"Device    {device['name']} ({'a software' if device['software'] else 'a real'} GPU), in {device['runtime']}"
    precision = "float16" if variants["float16"] else "float32"
    yield f"Variants  matmul: {variants['matmul']} in {precision}; reduction: {variants['teams']}"
    yield f"Peaks     {_figure(peaks.gflops)} GFLOP/s in float32; {_figure(peaks.gb_per_second)} GB/s read"
    yield ""
    yield _ROW.format("Kernel", "Shape", "ms", "GFLOP/s", "of peak", "GB/s", "of peak", f"Rank {ADAPTER_RANK}")
    for each in speed.kernels:
        yield _ROW.format(
            each.name,
            " x ".join(map(str, each.shape)),
            _figure(each.milliseconds),
            *((_figure(each.gflops), f"{each.arithmetic_share:.0%}") if each.gflops else ("", "")),
            _figure(each.gb_per_second),
            f"{each.memory_share:.0%}",
            _cost(each),
        ).rstrip()
    if rounds < _STEADY_ROUNDS:
        yield ""
        yield f"Noise may outweigh the adapter's cost in the last column. `--rounds {_STEADY_ROUNDS}` steadies it."
