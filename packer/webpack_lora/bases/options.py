"""The options for packing a base."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from ..formats.schemes.registry import DEFAULT_SCHEME, SCHEMES
from ..support.options import INTEGERS, TEXT, Option


class TextEncoderOptions(TypedDict, total=False):
    text_layers: Annotated[Sequence[int] | None, Option(INTEGERS, "The layers of the text encoder to tap.", "9,18,27")]


class BaseOptions(TextEncoderOptions, total=False):
    quant: Annotated[
        str | None,
        Option(
            TEXT,
            f"The base's matrices. Default: {DEFAULT_SCHEME}. By component: int4,transformer=int8.",
            "|".join(SCHEMES),
        ),
    ]
