"""What `inspect` finds, which is also its JSON."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from ..adapters.modules import Shapes
from ..families.likely_base import model_by_shapes, repositories_for
from ..formats.lora_i8 import layer_bytes

_RANKS = (4, 8, 16, 32, 64, 128, 256, 512)


@dataclass(frozen=True)
class Size:
    rank: int
    bytes: int
    cut_error: float | None
    """Before rounding. None where the weights are not there."""


@dataclass(frozen=True)
class Summary:
    path: str
    kind: str
    dialect: str
    base: str | None = None
    base_origin: str | None = None
    layers: int | None = None
    ranks: dict[int, int] = field(default_factory=dict)
    """How many low-rank layers have each rank."""
    scales: list[float] = field(default_factory=list)
    scale_origin: str | None = None
    blocks: int = 1
    sizes: list[Size] = field(default_factory=list)
    rounding_error: float | None = None
    notes: list[str] = field(default_factory=list)
    parts: list["Summary"] = field(default_factory=list)
    """A site's base and adapters."""


def tally(ranks: Iterable[int]) -> dict[int, int]:
    return dict(sorted(Counter(ranks).items()))


def ranks_to_show(largest: int) -> list[int]:
    below = [rank for rank in (_RANKS if largest > 8 else (1, 2, 4)) if rank < largest]
    return [*below, largest]


def sizes(
    shapes: Mapping[str, tuple[int, int]], ranks: Mapping[str, int], cut_error: Callable[[int], float | None]
) -> list[Size]:
    return [
        Size(
            ceiling,
            sum(layer_bytes(shapes[name], min(rank, ceiling)) for name, rank in ranks.items()),
            cut_error(ceiling),
        )
        for ceiling in ranks_to_show(max(ranks.values()))
    ]


def likely_base(recorded: Iterable[tuple[str | None, str]], shapes: Shapes) -> tuple[str | None, str | None]:
    """A model, and how it is known. `recorded` pairs each name that may be there with where it would be from."""
    for name, where in recorded:
        if name:
            guess = next(iter(repositories_for(name)), None)
            return (guess.name, guess.why or f"named in {where}") if guess else (name, f"named in {where}")
    model = model_by_shapes(shapes)
    return model, model and "by its shapes, which its relatives share"
