"""`webpack-lora unpack`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def unpack(
    source: Annotated[str, Argument(metavar="DIR", help="A packed adapter.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the adapter goes.")],
    base: Annotated[
        str | None, Option(metavar="MODEL", help="The base model, which a DoRA, token rows and trained norms need.")
    ] = None,
) -> None:
    """Write a packed adapter as a folder that PEFT or diffusers loads."""
    from ..packing.unpack import unpack

    result = unpack(source, out=out, base=base)
    print(f"Wrote {result.out}, for {result.library}.")
