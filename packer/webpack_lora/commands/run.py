"""`webpack-lora run`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Unpack

from typer import Option

from ..formats.site import DEFAULT_SITE, Site
from ..support.errors import InputError
from ..support.options import refuse_inapplicable
from ..support.progress import ignore_progress
from ..support.terminal import progress_bars
from ..tasks.harness import Harness
from ..tasks.registry import TaskInputs, task_of
from ..tasks.task import RunContext
from .flags import JsonOption, MemoryOption, SiteArgument, parse_strength, with_flags


@with_flags(TaskInputs)
def run(
    site: SiteArgument = Path(DEFAULT_SITE),
    adapter: Annotated[list[str] | None, Option(metavar="NAME[:STRENGTH]", help="Use it. Repeat to stack.")] = None,
    no_adapter: Annotated[bool, Option("--no-adapter", help="Run the base alone.")] = False,
    as_json: JsonOption = False,
    gpu_memory: MemoryOption = None,
    **inputs: Unpack[TaskInputs],
) -> None:
    """Paint a picture, get a reply or transcribe a recording, in a headless browser."""
    from ..browser.session import running

    opened = Site(site)
    task = task_of(opened)
    if adapter and no_adapter:
        raise InputError("--adapter and --no-adapter contradict each other.")
    stack = {} if no_adapter else dict(map(parse_strength, adapter)) if adapter else None
    refuse_inapplicable(inputs, TaskInputs, task.run_inputs, f"{site}, which is a {task.name} site")
    device: dict[str, str] = {}

    @contextmanager
    def open_site() -> Iterator[Harness]:
        with running(opened, stack, progress, gpu_memory) as browser:
            device["device"] = str(browser.device)
            yield browser

    def show(text: str) -> None:
        if not as_json:
            print(text, end="", flush=True)

    with nullcontext(ignore_progress) if task.streams_text else progress_bars() as progress:
        chosen = opened.default_stack() if stack is None else stack
        result = task.run(inputs, RunContext(opened, chosen, open_site, show, progress))
    print(json.dumps(result.json | device) if as_json else result.closing_line)
