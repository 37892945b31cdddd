"""`webpack-lora doctor`: what this machine has of what the commands need."""

import platform
from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal

import typer

from ..oracle.installed import REFERENCE_PACKAGES, missing_reference
from ..support.bundled import bundled
from ..support.errors import InputError


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "optional", "missing"]
    subject: str
    detail: str


def _examine() -> list[Finding]:
    from ..browser.chrome import Browser

    python = f"{version('webpack-lora')}, with Python {platform.python_version()} on {platform.system()}"
    findings = [Finding("ok", "webpack-lora", python)]
    try:
        bundled("webpack-lora.js")
        with Browser() as browser:
            findings += [Finding("ok", "browser", str(browser.path)), Finding("ok", "WebGPU", str(browser.device))]
    except InputError as error:
        findings.append(Finding("missing", "browser", str(error).replace("\n", " ")))
    if missing := missing_reference():
        detail = f"{', '.join(missing)} not installed. `verify` needs the [reference] extra, or a record."
        return [*findings, Finding("optional", "reference", detail)]
    return [*findings, Finding("ok", "reference", ", ".join(f"{name} {version(name)}" for name in REFERENCE_PACKAGES))]


def doctor() -> None:
    """Show whether this machine can build, run and verify."""
    findings = _examine()
    for finding in findings:
        print(f"{finding.status:8} {finding.subject}: {finding.detail}")
    raise typer.Exit(2 if any(finding.status == "missing" for finding in findings) else 0)
