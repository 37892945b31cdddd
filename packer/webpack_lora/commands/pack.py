"""`webpack-lora pack`."""

from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Option

from ..packing.options import PackOptions
from ..support.terminal import progress_bars
from ..support.units import show_bytes
from .flags import SOURCE_HELP, with_flags
from .packed import print_packed


@with_flags(PackOptions)
def pack(
    source: Annotated[str, Argument(metavar="SOURCE", help=f"An adapter or a base model: {SOURCE_HELP}.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the weights go.")],
    **options: Unpack[PackOptions],
) -> None:
    """Write one weights folder, and no site."""
    from ..packing.pack import pack

    with progress_bars() as progress:
        result = pack(source, out=out, progress=progress, **options)
    if result.adapter:
        print_packed(result.adapter)
    print(f"Wrote {result.out} ({show_bytes(result.bytes)}).")
