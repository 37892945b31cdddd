"""`webpack-lora build`."""

import shlex
from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument

from ..formats.on_demand import EMBEDDING, ENCODER
from ..formats.site import DEFAULT_SITE
from ..site.options import BuildOptions
from ..support.terminal import progress_bars
from ..support.units import show_bytes
from .flags import SOURCE_HELP, with_flags
from .packed import print_packed

_ON_DEMAND = {
    EMBEDDING: "A prompt adds the few pieces that it needs of the text encoder's embedding, which has {} in all.",
    ENCODER: "The VAE's encoder adds {} when they first edit or train.",
}


@with_flags(BuildOptions)
def build(
    adapters: Annotated[list[str] | None, Argument(metavar="ADAPTER...", help=f"Each {SOURCE_HELP}.")] = None,
    **options: Unpack[BuildOptions],
) -> None:
    """Pack adapters with their base, and write a site."""
    from ..site.build import build

    with progress_bars() as progress:
        result = build(adapters or (), progress=progress, **options)
    for adapter in result.adapters:
        print_packed(adapter)
    print(f"A visitor downloads {show_bytes(result.download.first)} before the first result.")
    for part, size in result.download.on_demand.items():
        print(_ON_DEMAND[part].format(show_bytes(size)))
    site = [] if result.out == Path(DEFAULT_SITE) else [str(result.out)]
    verify, serve = (shlex.join(["webpack-lora", command, *site]) for command in ("verify", "serve"))
    print(result.loss.message if result.loss else f"The loss is not measured yet: `{verify}` does that.")
    print(f"Wrote {result.out} ({show_bytes(result.bytes)}). Next: `{verify}`, or `{serve}`.")
