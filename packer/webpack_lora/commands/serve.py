"""`webpack-lora serve`."""

from pathlib import Path

from ..formats.site import DEFAULT_SITE
from .flags import PortOption, SiteArgument


def serve(
    site: SiteArgument = Path(DEFAULT_SITE),
    port: PortOption = None,
) -> None:
    """Serve a site to this machine."""
    from ..formats.site import Site
    from ..site.serve import serve

    serve(Site(site).root, port, lambda address: print(f"Serving {site} at {address} until Ctrl-C.", flush=True))
