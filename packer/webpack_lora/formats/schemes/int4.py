"""Four bits a value, in groups. docs/format.md describes it."""

from collections.abc import Sequence

from .groups import GROUP, GroupedScheme, Levels, pack_bits, unpack_bits
from .scheme import Parts


class Int4(GroupedScheme):
    name = "int4"
    bytes_per_weight = 0.5 + 2 / GROUP
    format_version = 1
    top_level = 15

    def level_parts(self, shape: tuple[int, ...]) -> Parts:
        return {".q": ("u4", shape)}

    def split(self, levels: Levels, cols: int) -> list[Levels]:
        return [pack_bits(levels, 4, cols)]

    def join(self, parts: Sequence[Levels], cols: int) -> Levels:
        return unpack_bits(parts[0], 4, cols)
