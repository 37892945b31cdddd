"""A summary as lines for a terminal."""

from collections.abc import Iterator

from ..support.units import show_bytes
from .summary import Summary


def lines(summary: Summary) -> Iterator[str]:
    ranks = ", ".join(
        f"{rank} ({count} layers)" if len(summary.ranks) > 1 else str(rank) for rank, count in summary.ranks.items()
    )
    if len(summary.ranks) > 6:
        ranks = f"{min(summary.ranks)} to {max(summary.ranks)}"
    scales = [f"{scale:.4g}" for scale in summary.scales or [1]]
    scale = ", ".join(scales) if len(scales) <= 4 else f"{scales[0]} to {scales[-1]}"
    facts = {
        "Dialect": summary.dialect,
        "Base": f"{summary.base} ({summary.base_origin})" if summary.base else "adapter" in summary.kind and "unknown",
        "Layers": summary.layers,
        "Rank": ranks,
        "Blocks": summary.blocks > 1 and f"up to {summary.blocks} a layer",
        "Scale": summary.scale_origin and f"{scale}, from {summary.scale_origin}",
    }
    yield f"{summary.path}: {summary.kind}"
    yield from (f"  {name:8} {value}" for name, value in facts.items() if value)
    if summary.sizes:
        yield from ("", f"  {'--rank':>6} {'Size':>10} {'Cut error':>10}")
        for size in summary.sizes:
            error = "unknown" if size.cut_error is None else f"{size.cut_error:.2%}"
            yield f"  {size.rank:6} {show_bytes(size.bytes):>10} {error:>10}"
    rounding = (
        [] if summary.rounding_error is None else [f"With no cut, rounding to int8 costs {summary.rounding_error:.2%}."]
    )
    if notes := rounding + summary.notes:
        yield from ("", *(f"  {note}" for note in notes))
    for part in summary.parts:
        yield from ("", *lines(part))
