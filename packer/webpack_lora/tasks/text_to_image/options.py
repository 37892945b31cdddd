"""The text-to-image task's options, for `build`, `run`, `verify` and `train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypedDict

from ...bases.options import TextEncoderOptions
from ...sources.source import Location
from ...support.options import INTEGER, NUMBER, PATH, PATHS, SIZE, TEXT, Kind, Option
from ..prompt import PromptInputs
from .limits import MAX_REFERENCES

_PICTURE_SIZE = Option(SIZE, "The picture's size.", "WxH")
_REFERENCE_COUNT = Kind(int, lambda config, key: config.integer(key, least=0, most=MAX_REFERENCES))


class ImageOptions(TextEncoderOptions, total=False):
    # At the top of webpack-lora.toml it is the base's default, and elsewhere an adapter's.
    steps: Annotated[
        int | None,
        Option(INTEGER, "The steps that the adapter was made for.", "N", argument="one adapter", in_adapter_table=True),
    ]
    prompt_length: Annotated[
        int | None, Option(INTEGER, "The prompt's tokens. Default: as `train` recorded, or 512.", "N")
    ]
    size: Annotated[str | None, _PICTURE_SIZE]
    samples: Annotated[
        Location | Sequence[Location] | None,
        Option(PATHS, "A picture that shows what the adapter does. Repeat for more.", "FILE", flag="--sample"),
    ]
    guidance: Annotated[float | None, Option(NUMBER, argument=None)]
    references: Annotated[int | None, Option(_REFERENCE_COUNT, argument=None)]


class ImageInputs(PromptInputs, total=False):
    steps: Annotated[int, Option(INTEGER, "Denoising steps.", "N")]
    size: Annotated[str, _PICTURE_SIZE]
    guidance: Annotated[float, Option(NUMBER, "For a model that is not distilled.", "G")]
    negative_prompt: Annotated[str, Option(TEXT, "What guidance steers away from.", "TEXT")]
    image: Annotated[list[Path], Option(PATHS, "A picture to edit. Repeat for more.", "FILE")]
    out: Annotated[Path, Option(PATH, "Default: picture.png, or picture-2.png and so on.", "FILE.png")]


class ImageLimits(TypedDict, total=False):
    min_psnr: Annotated[float | None, Option(NUMBER, "Fail if the PSNR against the original weights is lower.", "DB")]


class ImageTrainOptions(TypedDict, total=False):
    resolution: Annotated[int, Option(INTEGER, "The pictures' side. Default: the site's, up to 512.", "N")]
    caption: Annotated[str, Option(TEXT, "For pictures that have none of their own.", "TEXT")]
