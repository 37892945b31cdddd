"""`webpack-lora verify`."""

import json
from pathlib import Path
from typing import Annotated, Unpack

import typer
from typer import Option

from ..formats.site import DEFAULT_SITE
from ..support.errors import InputError
from ..support.terminal import progress_bars
from ..tasks.registry import LossLimits
from .flags import JsonOption, MemoryOption, SiteArgument, with_flags


@with_flags(LossLimits)
def verify(
    site: SiteArgument = Path(DEFAULT_SITE),
    quick: Annotated[bool, Option("--quick", help="A tiny probe in little memory, from the site alone.")] = False,
    gpu_memory: MemoryOption = None,
    record: Annotated[bool, Option("--record", help="Store the oracle's results in --expected.")] = False,
    expected: Annotated[Path | None, Option(metavar="DIR", help="A record, which needs no PyTorch.")] = None,
    cases: Annotated[Path | None, Option(metavar="FILE", help="Prompts to check, as JSON.")] = None,
    base: Annotated[str | None, Option(metavar="MODEL", help="Where the base's source is.")] = None,
    adapter: Annotated[list[str] | None, Option(metavar="NAME=SOURCE", help="Where an adapter's source is.")] = None,
    as_json: JsonOption = False,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write the checks as JUnit XML.")] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page of pictures and errors.")
    ] = None,
    summary: Annotated[Path | None, Option(metavar="FILE", help="Also append the checks as Markdown.")] = None,
    **limits: Unpack[LossLimits],
) -> None:
    """Prove a site's output against diffusers or transformers."""
    from ..check.verify import verify

    with progress_bars() as progress:
        found = verify(
            site,
            quick=quick,
            gpu_memory=gpu_memory,
            record=record,
            expected=expected,
            cases=cases,
            base=base,
            adapters=dict(map(_named_source, adapter or ())),
            junit=junit,
            report=report,
            summary=summary,
            progress=progress,
            **limits,
        )
    if as_json:
        print(json.dumps(found.to_json(), indent=2))
    else:
        for check in found.checks:
            print(f"{check.status.replace('failed', 'FAILED'):9}  {check.kind:9}  {check.subject}: {check.message}")
        statuses = [check.status for check in found.checks]
        print(", ".join(f"{statuses.count(status)} {status}" for status in ("passed", "failed", "unchecked")) + ".")
    raise typer.Exit(0 if found.passed else 1)


def _named_source(text: str) -> tuple[str, str]:
    name, _, source = text.partition("=")
    if not source:
        raise InputError(f"--adapter takes NAME=SOURCE, not {text!r}.")
    return name, source
