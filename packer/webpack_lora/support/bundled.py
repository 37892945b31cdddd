"""The runtime, page scripts and templates, which the wheel's build compiles from web/ and templates/."""

from pathlib import Path

from .errors import InputError


def bundled(name: str) -> Path:
    path = Path(__file__).parent.parent / "bundle" / name
    if not path.exists():
        raise InputError(f"This installation lacks {path}.\nInstall webpack-lora again, or run `make` in its checkout.")
    return path
