"""The options of `pack`, which `build` has too."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, TypedDict

from ..bases.options import BaseOptions
from ..sources.source import Location
from ..support.options import INTEGER, NUMBER, SIZE, SOURCE, TEXT, TEXTS, Option

_for_each_adapter = partial(Option, argument="each adapter", in_adapter_table=True)
for_one_adapter = partial(Option, argument="one adapter", in_toml=False, in_adapter_table=True)


class ReadingOptions(TypedDict, total=False):
    """How an adapter's files are read."""

    alpha: Annotated[float | None, for_one_adapter(NUMBER, "LoRA's alpha, in place of the adapter's own.", "A")]
    skip: Annotated[
        Sequence[str],
        _for_each_adapter(
            TEXTS, "Drop tensors whose names contain this. * is a wildcard.", "PATTERN", (), in_toml=False
        ),
    ]


class PackOptions(ReadingOptions, BaseOptions, total=False):
    base: Annotated[Location | None, Option(SOURCE, "The base model: a folder or owner/repo.", "MODEL")]
    rank: Annotated[int | None, _for_each_adapter(INTEGER, "Cut any layer above this rank down to it.", "N")]
    max_error: Annotated[
        float | None, _for_each_adapter(NUMBER, "Give each layer the least rank within this error: 0.05 is 5%.", "X")
    ]
    name: Annotated[str | None, for_one_adapter(TEXT, "The adapter's name. Default: its folder's or file's.")]
    shard_size: Annotated[int | str | None, Option(SIZE, "The largest weights file. Default: 96MiB.", "SIZE")]
