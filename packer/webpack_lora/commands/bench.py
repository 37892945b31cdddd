"""`webpack-lora bench`."""

import json
from dataclasses import asdict
from typing import Annotated

from typer import Option

from ..support.terminal import progress_bars
from .flags import JsonOption


def bench(
    as_json: JsonOption = False,
    node: Annotated[bool, Option("--node", help="Run under Node, even where there is a browser.")] = False,
    rounds: Annotated[int, Option(metavar="N", min=1, max=1000, help="How often each kernel is timed.")] = 3,
) -> None:
    """Measure the GPU's peaks, and each kernel's share of them at klein's shapes."""
    from ..benchmark.measure import measure
    from ..benchmark.text import lines

    with progress_bars() as progress:
        speed = measure(node=node, rounds=rounds, progress=progress)
    print(json.dumps(asdict(speed), indent=2) if as_json else "\n".join(lines(speed, rounds)))
