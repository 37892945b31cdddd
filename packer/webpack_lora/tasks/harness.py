"""How a task talks to the page that `run` and `verify` open."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..formats.tensor import Floats
from ..oracle.trace import Trace

OnMessage = Callable[[dict[str, str], bytes], bytes | None]
"""What it returns is the answer to the message."""


class Harness(Protocol):
    """A page that has loaded the site. web/src/harness has its functions."""

    def call(self, name: str, argument: object, on_message: OnMessage | None = None) -> Any: ...

    def give_file(self, path: Path, *more: Path) -> None:
        """Lets the next calls read files of any size."""


def without_none(options: Mapping[str, object]) -> dict[str, object]:
    """The runtime takes an absent option for its default, and would refuse a null."""
    return {key: value for key, value in options.items() if value is not None}


class Tracer:
    """Calls the harness with a probe, and gathers each block's output."""

    def __init__(
        self, harness: Harness, probe: Mapping[str, object], given: Mapping[str, Floats] | None = None
    ) -> None:
        """After each block that `given` names, the browser goes on from those values in place of its own."""
        self._harness, self._probe, self._given = harness, probe, given or {}
        self.trace = Trace()
        self.has_large_tiles = False

    def call(self, name: str, options: object, on_other: OnMessage | None = None, **probe: object) -> Any:
        def receive(query: dict[str, str], body: bytes) -> bytes | None:
            if query["kind"] == "output":
                self.trace.add(query["name"], np.frombuffer(body, "<f4").reshape(-1, int(query["cols"])))
                if query["name"] in self._given:
                    return self._given[query["name"]].astype("<f4").tobytes()
            elif query["kind"] == "large tiles":
                self.has_large_tiles = True
            elif on_other:
                on_other(query, body)
            return None

        return self._harness.call(name, {"options": options, "probe": {**self._probe, **probe}}, receive)
