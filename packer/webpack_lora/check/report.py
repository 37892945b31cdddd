"""What `verify` found."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Check:
    kind: Literal["pack", "site", "engine", "loss", "precision", "expect"]
    subject: str
    status: Literal["passed", "failed", "unchecked"]
    message: str
    where: str | None = None
    """The first file, layer or block that is at fault."""
    figures: dict[str, float] = field(default_factory=dict)
    blocks: dict[str, float] = field(default_factory=dict)
    """For an engine check, the worst token's error at each block."""
    limit: float | None = None
    """For an engine check, the most that any of those may be."""


@dataclass(frozen=True)
class Report:
    checks: list[Check]
    device: str | None
    """The browser and GPU. None where the site was too damaged to run."""

    @property
    def passed(self) -> bool:
        """Whether nothing failed. Some checks may still be unchecked."""
        return all(check.status != "failed" for check in self.checks)

    def to_json(self) -> dict[str, Any]:
        """A figure that is not finite, which JSON cannot hold, is null."""
        checks = [
            asdict(check) | {key: _finite(getattr(check, key)) for key in ("figures", "blocks")}
            for check in self.checks
        ]
        return {"passed": self.passed, "device": self.device, "checks": checks}


def _finite(figures: dict[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in figures.items()}
