"""Trains an adapter on a site's base, and writes it as a PEFT folder."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..adapters.locate import PEFT_CONFIG, PEFT_WEIGHTS
from ..adapters.source import AdapterSource
from ..adapters.trained_settings import warn_of_other_settings
from ..browser.chrome import Browser
from ..browser.session import running
from ..families.opening import base_of_site, open_adapter
from ..formats.site import Site
from ..formats.update import Strength
from ..sources.source import open_source
from ..support.errors import InputError
from ..support.options import declared
from ..support.progress import Progress, log
from ..tasks.harness import PageError
from ..tasks.registry import task_of
from ..tasks.task import why_untrainable
from .options import TrainOptions
from .result import Destination, peft_folder
from .start import declared_options, write_factors

_LOSSES_SHOWN = 10


@dataclass(frozen=True)
class Request:
    data: Path
    out: Path
    options: TrainOptions
    frozen: Mapping[str, Strength]
    """The site's adapters that stay on."""
    settings: Path | None = None
    earlier: str | None = None
    """The adapter to go on from: a source, or the name of one of the site's."""
    gpu_memory: str | None = None


def train(site: Site, request: Request, progress: Progress) -> dict[str, Any]:
    """Returns what `--json` prints."""
    task = task_of(site)
    if task.training is None:
        raise InputError(f"{site.root} is a {task.name} site, and those cannot be trained.")
    if not site.config.flag("trainer"):
        if unable := why_untrainable(task, base_of_site(site).architecture):
            raise InputError(f"{site.root} has no trainer, because {unable}.\nTrain with PEFT, and build its adapter.")
        raise InputError(f"{site.root} has no trainer.\nBuild it again with this release, and without --no-train.")
    if not request.data.exists():
        raise InputError(f"{request.data} does not exist.")
    if not (request.data.is_file() or request.data.is_dir()):
        raise InputError(f"{request.data} is a pipe or a device.\nSave the examples as a file, and give that.")
    examples = task.training.files(request.data)
    call = {"options": _runtime_options(site, request), "names": list(examples)}
    adapter = _earlier_adapter(site, request)
    destination = Destination(request.out, [request.data, *(adapter.local_paths if adapter else [])])
    destination.check(site)

    messages = _Messages(progress)
    with TemporaryDirectory() as scratch:
        factors = write_factors(adapter, site, Path(scratch)) if adapter else []

        def check(browser: Browser) -> None:
            browser.give_file(*(path.resolve() for path in examples.values()), *factors)
            with _naming_flags():
                browser.call("checkTraining", call | {"pipeline": site.pipeline})

        try:
            with running(site, request.frozen, progress, request.gpu_memory, check) as browser, _naming_flags():
                result = browser.call("train", call, messages.receive) | {"device": str(browser.device)}
        except (KeyboardInterrupt, InputError):
            if PEFT_WEIGHTS in messages.files:
                out = destination.write(peft_folder(site, messages.files), messages.files_step, finished=False)
                advice = "--from goes on from it, with another --out."
                log.warning("%s holds the adapter as it was after step %d. %s", out, messages.files_step, advice)
            raise
    files = peft_folder(site, messages.files)
    out = destination.write(files, messages.files_step, finished=not result["problem"])
    renamed = {_snake_case(key): value for key, value in result.items() if key != "name"}
    return renamed | {"out": str(out), "base": json.loads(files[PEFT_CONFIG])["base_model_name_or_path"]}


def _earlier_adapter(site: Site, request: Request) -> AdapterSource | None:
    if request.earlier is None:
        return None
    if not request.earlier:
        raise InputError("--from is empty.\nName an adapter, or leave it out.")
    if request.earlier in request.frozen:
        raise InputError(
            f"--from and --adapter both name {request.earlier}, which would count twice.\nGive one of them."
        )
    adapter = open_adapter(open_source(_source_of(site, request.earlier)))
    warn_of_other_settings([adapter], site.settings.data)
    return adapter


def _source_of(site: Site, earlier: str) -> str | Path:
    own = [adapter for adapter in site.adapters if adapter.name == earlier and not Path(earlier).exists()]
    return site.root / own[0].folder if own else earlier


def _camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda found: found[1].upper(), name)


def _snake_case(name: str) -> str:
    return re.sub(r"[A-Z]", lambda found: f"_{found[0].lower()}", name)


def _runtime_options(site: Site, request: Request) -> dict[str, Any]:
    options = {_camel_case(name): value for name, value in request.options.items()}
    if "steps" in options and "epochs" in options:
        raise InputError("--steps and --epochs contradict each other.")
    if (targets := request.options.get("targets")) is not None:
        options["targets"] = [target.strip() for target in targets.split(",")]
    settings = declared_options(request.settings, base_of_site(site)) if request.settings else {}
    if both := [name for name in settings if name in options]:
        raise InputError(f"--settings already gives the {both[0]}.\nLeave out --{both[0]}.")
    return options | settings


@contextmanager
def _naming_flags() -> Iterator[None]:
    """The runtime begins or ends a message about an option with its own name for it."""
    flags = {_camel_case(name): option.flag for name, option in declared(TrainOptions).items()}
    try:
        yield
    except PageError as error:
        message = re.sub(r"^\w+(?= must)|(?<=no option )\w+", lambda found: flags.get(found[0], found[0]), str(error))
        raise InputError(message) from error


class _Messages:
    """Shows the run's progress, and keeps the files of its latest checkpoint, or of its result."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self.files: dict[str, bytes] = {}
        self.files_step = 0

    def receive(self, query: dict[str, str], body: bytes) -> None:
        if query["kind"] == "step":
            step, steps = int(query["step"]), int(query["steps"])
            self._progress("Training", step, steps)
            if step == 1 or step * _LOSSES_SHOWN % steps < _LOSSES_SHOWN:
                log.info("Step %d of %d: the loss is %.4f.", step, steps, float(query["loss"]))
        elif query["kind"] == "warning":
            log.warning("%s", body.decode())
        else:
            self.files[query["name"]] = body
            # The config comes before them, and is the same at every step.
            if query["name"] == PEFT_WEIGHTS:
                self.files_step = int(query["step"])
