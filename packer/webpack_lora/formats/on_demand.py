"""The parts of a base that lie in shards of their own, which a visitor fetches only when they are needed."""

from collections.abc import Mapping, Sequence

EMBEDDING = "embedding"
"""A text encoder's table. It is cut into small shards, and a prompt fetches those that hold its tokens' rows."""
ENCODER = "encoder"
"""A VAE's, which only editing and training use."""

Modules = Mapping[str, Sequence[str]]
"""By part, the modules that it consists of."""

# A prompt would fetch most of a smaller table anyway.
SMALLEST_CUT_BYTES = 2**22
_DEFAULT_PIECE_BYTES = 2**18
# Hosts limit the number of files and of requests, and each piece has a record in the manifest.
_MAX_PIECES = 1000


def part_of(name: str, parts: Modules) -> str | None:
    """The part that a tensor or an entry belongs to, if any."""
    return next((part for part, modules in parts.items() if name.startswith(tuple(f"{m}." for m in modules))), None)


def piece_bytes(table_bytes: float) -> int:
    return max(_DEFAULT_PIECE_BYTES, int(table_bytes / _MAX_PIECES))
