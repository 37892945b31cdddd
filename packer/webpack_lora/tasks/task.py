"""What every task provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..adapters.source import AdapterSource
from ..bases.architecture import Architecture
from ..bases.base import Base
from ..bases.tokenizer import Tokenizer
from ..formats.site import Site
from ..formats.update import Strength
from ..oracle.case import Case
from ..oracle.trace import Expected, Trace
from ..support.config import Config
from ..support.progress import Progress
from .harness import Harness, Tracer


@dataclass(frozen=True)
class SiteParts:
    """What a site's settings are made from."""

    base: Base
    tokenizer: Tokenizer
    adapters: Sequence[AdapterSource]
    options: Any
    """The user's, as the task's `build_options` declares them."""
    adapter_options: Sequence[Any]
    starting: Sequence[AdapterSource] = ()
    """The adapters that are on when the site opens."""


@dataclass(frozen=True)
class ExampleFile:
    title: str
    file: str
    """Its path in the site."""
    contents: bytes
    source: Path


@dataclass(frozen=True)
class RunContext:
    site: Site
    stack: Mapping[str, Strength]
    open_site: Callable[[], AbstractContextManager[Harness]]
    """Starts the browser, so a task checks its inputs first."""
    on_text: Callable[[str], None]
    progress: Progress


@dataclass(frozen=True)
class RunResult:
    json: dict[str, object]
    closing_line: str


@dataclass(frozen=True)
class PackingLoss:
    message: str
    figures: dict[str, float]
    broken_limit: str | None
    """A sentence that names the user's limit, if the loss is past it."""
    brief: str
    """Its main figure, with its unit."""
    size: float
    """The same, as a number that is larger for a larger loss."""


@dataclass(frozen=True)
class RoundingCost:
    """What a narrower precision adds to the packing loss, in the unit of the task's own figure."""

    message: str
    figures: dict[str, float]
    too_much: bool


@dataclass(frozen=True)
class Sample:
    """What the HTML report shows of one case."""

    prompt: str
    reply: str | None = None
    pictures: Mapping[str, NDArray[np.floating]] = field(default_factory=dict)
    """By their captions: [height, width * 3], from 0 to 255."""
    input_label: str = "Prompt"


@dataclass(frozen=True)
class Finding:
    """The outcome of one of a task's own checks."""

    subject: str
    status: Literal["passed", "failed", "unchecked"]
    message: str


@dataclass(frozen=True)
class PageJob:
    """A small job for the real page."""

    link: Mapping[str, object]
    reader: str
    """The function of the harness that reads the page's result."""
    result: object
    """What that should give."""
    file: str | None = None
    """Base64 of a file to choose in the page first."""


@dataclass(frozen=True)
class Training:
    """How a task's sites train."""

    files: Callable[[Path], dict[str, Path]]
    """The files of examples at a path, by the names that the runtime should know them by."""
    sample: str | None = None
    """The bundle's examples, for a site that is given none of its own."""


class Task(ABC):
    name: str
    """`pipeline` in site.json."""
    template: str
    """The stem of its page's .html and .css in templates/."""
    build_options: type
    run_inputs: type
    loss_limits: type
    """These three are TypedDicts of options."""
    scripts: Sequence[str] = ()
    """The bundle's files that only this task's sites need."""
    page_scripts: Sequence[str] = ()
    """Those that only their pages do."""
    training: Training | None = None
    """A task that can be trained also has a panel, train-<template>.html in templates/."""
    streams_text = False
    """Whether `run` prints as it goes, which progress bars would overwrite."""
    probe: Mapping[str, Any]
    quick_probe: Mapping[str, Any]
    """The cases that `verify` runs where the user gives none, as a --cases file would have them."""
    final_output: str
    """The block whose output the packing loss is measured on."""
    byte_outputs: Collection[str] = ()
    """The outputs of a trace that are bytes, and so may be off by one."""

    @abstractmethod
    def settings(self, parts: SiteParts) -> dict[str, Any]:
        """`settings` in site.json."""

    def settings_from_sources(self, parts: SiteParts) -> dict[str, Any]:
        """Those that no option changes, for `verify` to compare. One that a site should not have is None."""
        return {}

    def recorded_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        """A site's settings or a base's defaults as a record's hash takes them. Any change makes the record stale."""
        return settings

    def merged_defaults(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Those of a site's settings that a base with its adapter folded in should keep."""
        return settings

    def unused_parts(self, base: Base, settings: Mapping[str, Any], *, trains: bool) -> list[str]:
        """The base's parts on demand that nothing in such a site can ask for. Refuses a base that lacks another."""
        return []

    @abstractmethod
    def calibration_examples(self, base: Base, path: Path | None) -> Sequence[Any]:
        """The user's, or with no path the built-in ones, as its families' runners take them."""

    def calibration_settings(self, base: Base, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a site's settings that change its layers' inputs. None may come from an adapter."""
        return {}

    @abstractmethod
    def page_facts(self, base: Base, tokenizer: Tokenizer) -> dict[str, Any]:
        """What its template needs to know beyond site.json."""

    def examples(self, parts: SiteParts) -> list[ExampleFile]:
        """Those that are files. Examples that are text are in site.json."""
        return []

    def link_image(self, examples: Sequence[ExampleFile]) -> str | None:
        """The file that a shared link shows as its preview."""
        return None

    @abstractmethod
    def run(self, inputs: Any, context: RunContext) -> RunResult:
        """`inputs` are as `run_inputs` declares them."""

    @abstractmethod
    def case_options(self, site: Site, stack: Mapping[str, Strength], case: Config, folder: Path) -> dict[str, Any]:
        """Turns a case into the runtime's options. Any files that it names are in `folder`."""

    def written(self, site: Site, harness: Harness, case: Config, folder: Path) -> str:
        """The whole reply or transcript of a case that has an `expect`. A task that writes no text refuses that key."""
        raise NotImplementedError

    def quickened(self, site: Site, cases: list[Case], *, users_own: bool) -> list[Case]:
        """The cases as `verify --quick` runs them."""
        return cases

    def decoded(self, harness: Harness, case: Case) -> Case:
        """The case with any input that only a browser can decode, as the oracle and `trace` take it."""
        return case

    def decoded_without_browser(self, case: Case) -> Case:
        """The same for the oracle alone, where no result has to match a browser's."""
        return case

    @abstractmethod
    def trace(self, tracer: Tracer, case: Case, forced: Sequence[int]) -> Trace:
        """Runs a case in the browser, and lays out its blocks' outputs as the oracle does."""

    def sensitive_blocks(self, oracle: Trace) -> list[str]:
        """Those that amplify each other's rounding, so that upstream itself cannot repeat them within the limit."""
        return []

    def expect_text(self, site: Site, tokenizer: Any) -> Any:
        """What upstream's tokenizer says for `check_text`, as JSON."""
        return None

    def check_text(self, site: Site, harness: Harness, expected: Any) -> list[Finding]:
        """Checks inputs that the cases do not reach. `expected` is None if a record lacks it."""
        return []

    def check_unforced(self, site: Site, harness: Harness, case: Case, browser: Trace, oracle: Trace) -> list[Finding]:
        """Checks what a trace takes from the oracle, and the runtime must otherwise decide by itself."""
        return []

    @abstractmethod
    def page_job(self, site: Site, harness: Harness) -> PageJob: ...

    @abstractmethod
    def packing_loss(self, browser: Trace, original: Trace, limits: Any) -> PackingLoss:
        """`limits` are as `loss_limits` declares them."""

    @abstractmethod
    def rounding_cost(self, narrow: PackingLoss, float32: PackingLoss) -> RoundingCost: ...

    @abstractmethod
    def sample(self, case: Case, browser: Trace, expected: Expected) -> Sample: ...


def why_untrainable(task: Task, architecture: Architecture) -> str | None:
    if task.training is None:
        return f"a {task.name} site cannot train"
    return None if architecture.trains else f"{architecture.name} models cannot be trained in the browser"
