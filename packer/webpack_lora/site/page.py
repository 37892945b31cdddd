"""The runtime and the page of a site."""

import hashlib
from collections.abc import Mapping
from typing import Any

import jinja2

from ..bundled import bundled
from ..units import show_bytes

PAGE = "index.html"
RUNTIME = "assets/webpack-lora.js"
_RUNTIME_FILES = ("webpack-lora.js", "webpack-lora.d.ts", "LICENSES.txt")
_PAGE_FILES = ("page.js", "templates/page.css")


def runtime_files() -> dict[str, bytes]:
    return {f"assets/{name}": bundled(name).read_bytes() for name in _RUNTIME_FILES}


def page_files(site: Mapping[str, Any], *, templated: bool) -> dict[str, bytes]:
    assets = {f"assets/{bundled(name).name}": bundled(name).read_bytes() for name in _PAGE_FILES}
    version = hashlib.sha256(b"".join((assets | runtime_files()).values())).hexdigest()[:12]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(bundled("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    first_use = [site["base"], *(adapter for adapter in site["adapters"] if adapter["enabled"])]
    download = show_bytes(sum(folder["shard_bytes"] for folder in first_use))
    page = templates.get_template(PAGE).render(site=site, version=version, download=download, templated=templated)
    return {**assets, PAGE: page.encode()}
