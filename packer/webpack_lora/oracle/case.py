"""One input that `verify` runs, in the browser and in the oracle."""

from dataclasses import dataclass, field
from typing import Any

from ..formats.update import Strength


@dataclass(frozen=True)
class Case:
    label: str
    stack: dict[str, Strength]
    options: dict[str, Any]
    """For the task's method in the runtime."""
    probe: dict[str, Any] = field(default_factory=dict)
    """What it changes of the site's settings."""
