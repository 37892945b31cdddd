"""`webpack-lora demo`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from .flags import PortOption


def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="Keep the site here. Default: a temporary folder.")] = None,
    port: PortOption = None,
) -> None:
    """Build and serve a small model that paints, with no download."""
    from ..site.build import build
    from ..site.serve import serve
    from ..support.bundled import bundled

    with TemporaryDirectory() as scratch:
        site = build(config=bundled("demo/webpack-lora.toml"), out=out or scratch).out
        serve(site, port, lambda address: print(f"Serving the demo at {address} until Ctrl-C.", flush=True))
