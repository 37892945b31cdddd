"""The options for packing a base."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from ..formats.schemes.registry import DEFAULT_SCHEME, SCHEMES
from ..sources.source import Location
from ..support.options import INTEGERS, SWITCH_OR_PATH, TEXT, Option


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
    calibrate: Annotated[
        bool | Location | None,
        Option(SWITCH_OR_PATH, "Round int4 or int6 to suit these prompts or recordings, or built-in ones.", "[FILE]"),
    ]
