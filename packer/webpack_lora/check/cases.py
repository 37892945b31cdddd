"""What `verify` runs: a few small inputs, under each stack of adapters."""

from collections.abc import Sequence
from pathlib import Path

from ..formats.site import Site
from ..formats.update import Strength
from ..oracle.case import Case
from ..support.config import Config
from ..support.errors import InputError
from ..support.files import LocalFiles
from ..tasks.registry import task_of


def plan_cases(site: Site, file: Path | None, *, quick: bool = False) -> list[Case]:
    """The default stack comes first, because it is run as `load` leaves it."""
    task = task_of(site)
    probes = _read_probes(file) if file else [Config(dict(task.quick_probe if quick else task.probe), "the probe")]
    stacks = [site.default_stack()]
    alone: list[dict[str, Strength]] = [{adapter.name: adapter.strength or 1.0} for adapter in site.adapters]
    stacks += [stack for stack in alone if stack not in stacks]
    # Unequal, so that a block given another's strength shows.
    stacks += [
        {each.name: [1 / (1 + block) for block in range(each.blocks)]} for each in site.adapters if each.blocks > 1
    ]
    cases = []
    for stack in stacks:
        name = (
            " + ".join(key if value == 1 else f"{key}:{_written(value)}" for key, value in stack.items())
            or "no adapter"
        )
        for number, probe in enumerate(probes, 1):
            options = task.case_options(site, stack, probe, file.parent if file else Path())
            cases.append(Case(name if len(probes) == 1 else f"{name}, case {number}", stack, options))
    return task.quickened(site, cases, users_own=file is not None) if quick else cases


def _written(strength: Strength) -> str:
    return ",".join(f"{number:.3g}" for number in (strength if isinstance(strength, Sequence) else [strength]))


def _read_probes(file: Path) -> list[Config]:
    probes = Config.read(LocalFiles(file.parent), file.name).sections("cases")
    if not probes:
        raise InputError(f'{file} lists no cases.\nWrite them as {{"cases": [{{"prompt": "..."}}]}}.')
    return probes
