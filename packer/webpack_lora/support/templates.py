"""Jinja, set up so that all text stays text."""

from functools import cache
from pathlib import Path

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from .bundled import bundled
from .units import show_bytes


@cache
def bundled_environment() -> jinja2.Environment:
    """It keeps what it has compiled. A user's templates may change between two builds, so they get their own."""
    return environment()


def environment(folder: Path | None = None) -> jinja2.Environment:
    """Finds our templates under "webpack-lora/", and any others in `folder`."""
    ours = jinja2.PrefixLoader({"webpack-lora": jinja2.FileSystemLoader(bundled("templates"))})
    templates = SandboxedEnvironment(
        loader=jinja2.ChoiceLoader([ours, jinja2.FileSystemLoader([folder] if folder else [], "utf-8-sig")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["bytes"] = show_bytes
    return templates
