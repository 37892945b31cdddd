"""How a task talks to the page that `run` and `verify` open."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..formats.tensor import Floats
from ..oracle.trace import Trace

OnMessage = Callable[[dict[str, str], bytes], bytes | None]
"""What it returns is the answer to the message."""


class PageError(Exception):
    """The page's own code threw."""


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
            if query["kind"] == "outputs":
                return self._add_outputs(body)
            if query["kind"] == "large tiles":
                self.has_large_tiles = True
            elif on_other:
                on_other(query, body)
            return None

        call = {"options": options, "probe": {**self._probe, **probe}, "replaced": list(self._given)}
        return self._harness.call(name, call, receive)

    def _add_outputs(self, body: bytes) -> bytes | None:
        """A block whose output is replaced ends its batch, so only the last can need an answer."""
        index, _, data = body.partition(b"\n")
        values = np.frombuffer(data, "<f4")
        for name, cols, count in json.loads(index):
            self.trace.add(name, values[:count].reshape(-1, cols))
            values = values[count:]
        return self._given[name].astype("<f4").tobytes() if name in self._given else None
