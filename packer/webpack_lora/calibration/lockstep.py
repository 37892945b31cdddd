"""Takes many forward passes through a model together, a block at a time, with no knowledge of its architecture."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

from greenlet import getcurrent, greenlet

Call = Callable[[], Any]


@contextmanager
def intercepted(blocks: Mapping[str, Any], handle: Callable[[str, Call], Any]) -> Iterator[None]:
    """Each block's result comes from `handle`, which is given its name and a function that runs it."""

    def forward(name: str, own: Callable[..., Any], *given: Any, **named: Any) -> Any:
        return handle(name, partial(own, *given, **named))

    with ExitStack() as stack:
        for name, module in blocks.items():
            stack.enter_context(patch.object(module, "forward", partial(forward, name, module.forward)))
        yield


def in_lockstep(
    passes: Sequence[Call], blocks: Mapping[str, Any], prepare: Callable[[str, Mapping[int, Call]], None]
) -> None:
    """When all the passes have reached a block, `prepare` may run it for each of them. They then go through it."""
    scheduler = getcurrent()
    runners = [greenlet(partial(_run, each)) for each in passes]

    def wait(name: str, call: Call) -> Any:
        scheduler.switch(name, call)
        return call()

    with intercepted(blocks, wait):
        try:
            waiting = {number: runner.switch() for number, runner in enumerate(runners)}
            while waiting := {number: place for number, place in waiting.items() if place}:
                name = next(iter(waiting.values()))[0]
                here = [number for number, place in waiting.items() if place[0] == name]
                prepare(name, {number: waiting[number][1] for number in here})
                for number in here:
                    waiting[number] = runners[number].switch()
        finally:
            # Otherwise they would be unwound at some later time, and then restore PyTorch's modes.
            for runner in filter(None, runners):
                runner.throw()


def _run(forward_pass: Call) -> None:
    forward_pass()
