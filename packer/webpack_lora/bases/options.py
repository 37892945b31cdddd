"""The options for packing a base."""

from collections.abc import Sequence
from typing import TypedDict


class BaseOptions(TypedDict, total=False):
    quant: str | None
    text_layers: Sequence[int] | None
