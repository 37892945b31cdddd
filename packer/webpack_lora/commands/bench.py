"""`webpack-lora bench`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..formats.precision import PRECISIONS, checked_precision
from ..formats.site import Site
from ..support.errors import InputError
from ..support.terminal import progress_bars
from .flags import JsonOption, MemoryOption

_DEFAULT_ROUNDS = 3


def bench(
    site: Annotated[Path | None, Argument(metavar="[SITE]", help="Time this site's whole job.")] = None,
    profile: Annotated[bool, Option("--profile", help="With a site, give each kernel's share of its job.")] = False,
    as_json: JsonOption = False,
    node: Annotated[bool, Option("--node", help="Run under Node, even where there is a browser.")] = False,
    rounds: Annotated[
        int | None, Option(metavar="N", min=1, max=1000, help="Without a site, how often each kernel is timed.")
    ] = None,
    precision: Annotated[str | None, Option(metavar="TYPE", help="Allow float32, float16 or int8.")] = None,
    gpu_memory: MemoryOption = None,
) -> None:
    """Time a site's job. With no site, measure the GPU's peaks, and each kernel's share of them at klein's shapes."""
    from ..benchmark.measure import measure
    from ..benchmark.site import measure_site
    from ..benchmark.text import lines, site_lines
    from ..browser.session import budget_option

    options: dict[str, object] = {} if precision is None else {"precision": checked_precision(precision)}
    if site is None:
        if profile or gpu_memory:
            raise InputError("--profile and --gpu-memory are for a site's job.\nName the site, such as _site.")
        rounds = rounds or _DEFAULT_ROUNDS
        with progress_bars() as progress:
            speed = measure(node=node, rounds=rounds, precision=precision or PRECISIONS[-1], progress=progress)
        print(json.dumps(asdict(speed), indent=2) if as_json else "\n".join(lines(speed, rounds)))
        return
    if rounds:
        raise InputError("--rounds is for the kernels alone.\nLeave out either it or the site.")
    result = measure_site(Site(site), options | budget_option(gpu_memory), node=node, profile=profile)
    print(json.dumps(result, indent=2) if as_json else "\n".join(site_lines(result)))
