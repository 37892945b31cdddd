"""What every quantisation scheme provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from ..manifest import CHECKED_NAMES_VERSION
from ..tensor import Floats, Tensor
from ..writer import FolderWriter

Parts = dict[str, tuple[str, tuple[int, ...]]]
"""The kind and shape of each entry of a matrix, by the suffix of its name."""


class Scheme(ABC):
    name: str
    """As manifests and --quant name it."""
    bytes_per_weight: float
    format_version = CHECKED_NAMES_VERSION
    """The first version of the format whose runtime either runs it or refuses it."""

    @abstractmethod
    def parts(self, shape: tuple[int, ...]) -> Parts:
        """The first is ".q", which has the matrix's shape and names the scheme. The last is ".s", a scale a row."""

    @abstractmethod
    def write(self, writer: FolderWriter, name: str, tensor: Tensor) -> float | None:
        """Rounds a matrix and adds its entries. Returns its relative error, if that is large enough to report."""

    @abstractmethod
    def decode(self, parts: Sequence[NDArray[Any]], cols: int) -> Floats:
        """Takes the same rows of each part."""

    @abstractmethod
    def within_rounding(self, packed: Floats, original: Floats, slack: float) -> bool:
        """Whether rounding explains the difference. `slack` is a further share of each row's largest value."""
