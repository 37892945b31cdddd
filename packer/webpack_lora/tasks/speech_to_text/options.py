"""The speech-to-text task's options, for `build`, `run` and `verify`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypedDict

from ...sources.source import Location
from ...support.options import NUMBER, PATH, PATHS, SWITCH, TEXT, Option
from ..tokens import DivergenceLimit, LengthInput


class Request(TypedDict, total=False):
    """`build` sets a site's defaults with these, and `run` overrides them."""

    language: Annotated[str | None, Option(TEXT, "The spoken language, or auto to detect it.", "CODE")]
    translate: Annotated[bool, Option(SWITCH, "Write English, whatever is spoken.", default=False)]
    timestamps: Annotated[bool, Option(SWITCH, "Have the model time each phrase.", default=False)]


class SpeechOptions(Request, total=False):
    example_audio: Annotated[
        Location | Sequence[Location] | None, Option(PATHS, "An example recording. Repeat for more.", "FILE")
    ]


class SpeechInputs(Request, LengthInput, total=False):
    audio: Annotated[Path, Option(PATH, "The recording to transcribe.", "FILE")]


class SpeechLimits(DivergenceLimit, total=False):
    max_wer: Annotated[float | None, Option(NUMBER, "Fail above this word error rate, from 0 to 1.", "X")]
