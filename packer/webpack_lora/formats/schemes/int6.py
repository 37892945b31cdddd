"""Six bits a value, in groups. The upper four and the lower two lie apart, so that no value straddles a word."""

from collections.abc import Sequence

import numpy as np

from .groups import GROUP, GroupedScheme, Levels, pack_bits, unpack_bits
from .scheme import Parts


class Int6(GroupedScheme):
    name = "int6"
    bytes_per_weight = 0.75 + 2 / GROUP
    top_level = 63
    # With levels this close, least squares hardly moves them, but a step of the centre is a good part of a level.
    nudges = tuple((spread, centre) for spread in (-1, 0, 1) for centre in (-1, 0, 1) if spread or centre)

    def level_parts(self, shape: tuple[int, ...]) -> Parts:
        return {".q": ("u4", shape), ".l": ("u2", shape)}

    def split(self, levels: Levels, cols: int) -> list[Levels]:
        return [pack_bits(levels // np.uint8(4), 4, cols), pack_bits(levels % np.uint8(4), 2, cols)]

    def join(self, parts: Sequence[Levels], cols: int) -> Levels:
        return unpack_bits(parts[0], 4, cols) * np.uint8(4) + unpack_bits(parts[1], 2, cols)
