"""How a task talks to the page that `run` and `verify` open."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from ..oracle.trace import Trace

OnMessage = Callable[[dict[str, str], bytes], None]


class Harness(Protocol):
    """A page that has loaded the site. web/src/harness has its functions."""

    def call(self, name: str, argument: object, on_message: OnMessage | None = None) -> Any: ...


def without_none(options: Mapping[str, object]) -> dict[str, object]:
    """The runtime takes an absent option for its default, and would refuse a null."""
    return {key: value for key, value in options.items() if value is not None}


class Tracer:
    """Calls the harness with a probe, and gathers each block's output."""

    def __init__(self, harness: Harness, probe: Mapping[str, object]) -> None:
        self._harness, self._probe = harness, probe
        self.trace = Trace()
        self.has_large_tiles = False

    def call(self, name: str, options: object, on_other: OnMessage | None = None, **probe: object) -> Any:
        def receive(query: dict[str, str], body: bytes) -> None:
            if query["kind"] == "output":
                self.trace.add(query["name"], np.frombuffer(body, "<f4").reshape(-1, int(query["cols"])))
            elif query["kind"] == "large tiles":
                self.has_large_tiles = True
            elif on_other:
                on_other(query, body)

        return self._harness.call(name, {"options": options, "probe": {**self._probe, **probe}}, receive)
