"""Times a site's whole job. web/src/bench/site.ts does the work, and its result is `bench SITE --json`."""

from typing import Any

from ..formats.site import SITE_FILE, Site
from ..support.progress import log
from .driver import driver


def measure_site(site: Site, options: dict[str, object], *, node: bool, profile: bool) -> dict[str, Any]:
    """`options` are those of the runtime's `load`."""
    with driver(node, site.root) as (runtime, call):
        log.info("Running in %s.", runtime)
        address = (site.root / SITE_FILE).resolve().as_uri() if runtime.startswith("Node") else f"/site/{SITE_FILE}"
        result: dict[str, Any] = call("measureSite", {"site": address, "profile": profile, **options})
    return result | {"device": {"runtime": runtime, **result["device"]}}
