"""The runtime and the page of a site."""

import hashlib
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from ..formats.site import PAGE
from ..sources.source import Location
from ..support.bundled import bundled
from ..support.errors import InputError
from ..support.templates import bundled_environment, environment

_RUNTIME_FILES = (
    "webpack-lora.js",
    "webpack-lora.d.ts",
    "webpack-lora-client.js",
    "webpack-lora-client.d.ts",
    "webpack-lora-worker.js",
    "LICENSES.txt",
)
_SERVICE_WORKER = "webpack-lora-offline.js"
_PAGE_FILES = ("webpack-lora-element.js", "templates/theme.css", "templates/page.css")
_BENCH_PAGE = {"index.html": "templates/bench.html", "main.js": "bench/page.js"}


def runtime_files(task_scripts: Sequence[str]) -> dict[str, bytes]:
    return {f"assets/{name}": bundled(name).read_bytes() for name in (*_RUNTIME_FILES, *task_scripts)}


class Page:
    def __init__(self, location: Location | None) -> None:
        """Compiles the template at once, so that a mistake in it shows before the base is packed."""
        template = None if location is None else Path(location)
        if template and not template.is_file():
            raise InputError(f"The template {template} does not exist.")
        self._path = template
        try:
            templates = environment(template.parent) if template else bundled_environment()
            self._template = templates.get_template(template.name if template else f"webpack-lora/{PAGE}")
        except (jinja2.TemplateError, UnicodeError) as error:
            raise self._refusal(error) from error

    @staticmethod
    def assets(template: str) -> dict[str, bytes]:
        """For a task's template. The service worker lies beside the page, since it can serve nothing above itself."""
        assets = {"assets/page.js": bundled(f"pages/{template}.js").read_bytes()}
        assets |= {f"assets/{bundled(name).name}": bundled(name).read_bytes() for name in _PAGE_FILES}
        assets["assets/page.css"] += b"\n" + bundled(f"templates/{template}.css").read_bytes()
        assets |= {f"assets/bench/{name}": bundled(source).read_bytes() for name, source in _BENCH_PAGE.items()}
        return assets | {_SERVICE_WORKER: bundled(_SERVICE_WORKER).read_bytes()}

    def render(self, site: Mapping[str, Any], model: Mapping[str, Any], runtime: Mapping[str, bytes]) -> bytes:
        scripts = {**self.assets(model["template"]), **runtime}
        version = hashlib.sha256(b"".join(scripts.values())).hexdigest()[:12]
        try:
            return self._template.render(site=site, model=model, version=version).encode(errors="replace")
        except Exception as error:
            if self._path is None:
                raise
            raise self._refusal(error) from error

    def _refusal(self, error: Exception) -> InputError:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) == self._path
        ]
        why = {
            jinja2.TemplateNotFound: f"there is no template named {error}",
            UnicodeDecodeError: "it is not UTF-8",
        }.get(type(error), str(error).rstrip("."))
        return InputError(
            f"The template {self._path} cannot be used{f', at line {lines[-1]}' if lines else ''}: {why}."
        )
