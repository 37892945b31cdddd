"""`bench` for people."""

from collections.abc import Iterator, Mapping
from typing import Any

from .measure import ADAPTER_RANK, Peaks, Speed, Timing

_ROW = "{:14} {:>20} {:>9} {:>8} {:>7} {:>7} {:>7}  {}"
_PROFILE_ROW = "{:24} {:>10} {:>9} {:>11} {:>19} {:>15}"
_STEADY_ROUNDS = 60


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _cost(timing: Timing) -> str:
    if timing.adapter_cost is None:
        return ""
    interval = timing.adapter_cost_interval
    return f"{timing.adapter_cost:+.1%}" + (f" ({interval[0]:+.1%} to {interval[1]:+.1%})" if interval else "")


def _device(device: Mapping[str, Any]) -> str:
    return (
        f"Device    {device['name']} ({'a software' if device['software'] else 'a real'} GPU), in {device['runtime']}"
    )


def _variants(variants: Mapping[str, str]) -> str:
    return "Variants  " + "; ".join(f"{op}: {variant}" for op, variant in variants.items())


def _peaks(peaks: Peaks) -> str:
    other = f", {_figure(peaks.matmul_gflops)} in the matmul's instruction" * (peaks.matmul_gflops != peaks.gflops)
    return f"Peaks     {_figure(peaks.gflops)} GFLOP/s in float32{other}; {_figure(peaks.gb_per_second)} GB/s read"


def site_lines(result: Mapping[str, Any]) -> Iterator[str]:
    yield _device(result["device"])
    yield _variants(result["variants"])
    yield f"Site      {result['site']['base']}, with {' + '.join(result['site']['adapters']) or 'no adapter'}"
    yield ""
    for name, value in result["figures"].items():
        yield f"{name.replace('_', ' ').capitalize():26}{value if isinstance(value, int) else _figure(value):>9}"
    if profile := result.get("profile"):
        yield from ("", _peaks(Peaks(**result["peaks"])), "")
        yield _PROFILE_ROW.format("Kernel", "Dispatches", "ms", "Of the job", "Of peak arithmetic", "Of peak memory")
        for each in profile["kernels"]:
            shares = (f"{each[key]:.0%}" if each[key] else "" for key in ("share", "arithmetic_share", "memory_share"))
            yield _PROFILE_ROW.format(each["name"], f"{each['dispatches']:,}", _figure(each["milliseconds"]), *shares)
        host = profile["host_milliseconds"]
        yield _PROFILE_ROW.format(
            "the host", "", _figure(host), f"{host / profile['milliseconds']:.0%}", "", ""
        ).rstrip()


def lines(speed: Speed, rounds: int) -> Iterator[str]:
    chosen = speed.variants
    yield _device(speed.device)
    yield _variants(
        {"matmul": f"{chosen['matmul']} in {chosen['precision']}", "reduction": chosen["teams"]}
        | {op: chosen[op] for op in ("attention", "convolution")}
    )
    yield _peaks(speed.peaks)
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
