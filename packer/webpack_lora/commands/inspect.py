"""`webpack-lora inspect`."""

import json
from dataclasses import asdict
from typing import Annotated, Unpack

from typer import Argument

from ..packing.options import ReadingOptions
from ..support.terminal import progress_bars
from .flags import JsonOption, with_flags


@with_flags(ReadingOptions)
def inspect(
    path: Annotated[str, Argument(metavar="PATH", help="An adapter, a packed folder, a site or a description file.")],
    as_json: JsonOption = False,
    **options: Unpack[ReadingOptions],
) -> None:
    """Show an adapter's dialect, base and scale, and its size and error at several ranks."""
    from ..inspection.inspect import inspect
    from ..inspection.text import lines

    with progress_bars() as progress:
        summary = inspect(path, progress=progress, **options)
    print(json.dumps(asdict(summary), indent=2) if as_json else "\n".join(lines(summary)))
