"""Finds the peer's fastest setting that agrees with us, then times the two in turns."""

import base64
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from statistics import median
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from webpack_lora.browser.drivers import Call
from webpack_lora.support.errors import InputError
from webpack_lora.tasks.harness import PageError

from ..drivers import DIST, driving
from .graphs import Weights, in_float16, save_graph

FILES = DIST / "contest"
# Relative L2. It is what verify allows half precision, and admits the peer's rounding of activations to int8.
LARGEST_DIFFERENCE = 2e-2
_FEWEST_ROUNDS, _MAX_ROUNDS, _SECONDS_FOR_ROUNDS = 3, 7, 120
# A first run that takes this long is good enough to rank a setting. The rounds are always of later runs.
_COMPILING_IS_LOST_IN_MILLISECONDS = 30_000


@dataclass(frozen=True)
class Work:
    label: str
    task: Mapping[str, object]
    """For both sides' `prepare`. Each reads its operands from FILES."""
    graphs: Mapping[str, Callable[[], onnx.ModelProto]]
    """The peer's forms of it, with float32 weights."""
    weights: Sequence[Weights]
    layouts: Sequence[str] = ("",)


@dataclass(frozen=True)
class Setting:
    weights: Weights
    form: str
    layout: str
    half: bool
    capture: bool

    def __str__(self) -> str:
        words = [str(self.weights), self.form, self.layout, "float16" * self.half, "captured" * self.capture]
        return ", ".join(filter(None, words))


def save(**arrays: NDArray[Any]) -> dict[str, dict[str, object]]:
    """Writes operands, and returns their descriptions."""
    for name, array in arrays.items():
        (FILES / f"{name}.bin").write_bytes(array.tobytes())
    return {name: {"type": array.dtype.name, "dims": array.shape} for name, array in arrays.items()}


@contextmanager
def prepared(driver: str, module: str, task: Mapping[str, object]) -> Iterator[Call]:
    # Each in a fresh process, because one of the peer's sessions can break or slow the next.
    with driving(driver, module) as call:
        call("prepare", task)
        yield call


def output_of(side: Call) -> NDArray[np.float32]:
    return np.frombuffer(base64.b64decode(side("output", None)), "<f4")


def written(work: Work, setting: Setting) -> dict[str, object]:
    """The peer's task."""
    name = f"{replace(setting, layout='', capture=False)}.onnx"
    if not (FILES / name).exists():
        graph = setting.weights.applied(work.graphs[setting.form]())
        save_graph(in_float16(graph) if setting.half else graph, FILES / name)
    return {**work.task, "graph": name, "layout": setting.layout or "NHWC", "capture": setting.capture}


def _difference(work: Work, actual: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    """Relative L2, or for a reply the share of its tokens that differ, since a near id is no nearer a word."""
    if "decoded" in work.task:
        return float(np.mean(actual != expected))
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def _best_setting(work: Work, driver: str, has_float16: bool, expected: NDArray[np.float32]) -> Setting:
    """Varies one thing at a time, and keeps what is fastest."""

    @cache
    def milliseconds(setting: Setting) -> float:
        task = written(work, setting)
        try:
            with prepared(driver, "peer.js", task) as peer:
                start = time.perf_counter()
                actual, taken = output_of(peer), 1000 * (time.perf_counter() - start)
                if taken < _COMPILING_IS_LOST_IN_MILLISECONDS:
                    taken = sum(peer("time", None).values())
        except (PageError, InputError) as error:
            print(f"  {setting!s:62} failed: {str(error).splitlines()[0][:200]}", flush=True)
            return math.inf
        difference = _difference(work, actual, expected)
        print(f"  {setting!s:62} {taken:10.2f} ms, {difference:.0e} from ours", flush=True)
        return taken if difference < LARGEST_DIFFERENCE else math.inf

    choices: dict[str, Sequence[Any]] = {
        "weights": work.weights,
        "form": list(work.graphs),
        "layout": work.layouts,
        "half": (False, has_float16),
        "capture": (False, True),
    }
    best = Setting(**{name: values[0] for name, values in choices.items()})
    for name, values in choices.items():
        best = min((replace(best, **{name: value}) for value in values), key=milliseconds)
    if milliseconds(best) == math.inf:
        raise SystemExit("No setting of the peer agrees with us.")
    return best


def first_output(driver: str, module: str, task: Mapping[str, object]) -> NDArray[np.float32]:
    with prepared(driver, module, task) as side:
        return output_of(side)


def _time_in_new_process(driver: str, module: str, task: Mapping[str, object]) -> dict[str, float]:
    with prepared(driver, module, task) as side:
        output_of(side)
        times: dict[str, float] = side("time", None)
    return times


def in_turns(driver: str, tasks: Mapping[str, Mapping[str, object]]) -> Iterator[str]:
    """Times two modules on their tasks, ours first, and gives a line for each part of the work.

    Every round has new processes, because a kernel can be much slower than usual for the whole life of one.
    """
    rounds: list[list[dict[str, float]]] = []
    deadline = time.monotonic() + _SECONDS_FOR_ROUNDS
    while len(rounds) < _FEWEST_ROUNDS or (len(rounds) < _MAX_ROUNDS and time.monotonic() < deadline):
        rounds.append([_time_in_new_process(driver, module, task) for module, task in tasks.items()])
    for part in rounds[0][0]:
        mine, theirs = (median(times[side][part] for times in rounds) for side in (0, 1))
        ratios = [times[1][part] / times[0][part] for times in rounds]
        spread = f"{len(rounds)} rounds gave {min(ratios):.1f} to {max(ratios):.1f}"
        yield f"  {part}: {mine:.2f} ms against {theirs:.2f}, {theirs / mine:.2f} times as fast; {spread}"


def hold(work: Work, driver: str, has_float16: bool) -> None:
    print(work.label, flush=True)
    best = _best_setting(work, driver, has_float16, first_output(driver, "ours.js", work.task))
    lines = in_turns(driver, {"ours.js": work.task, "peer.js": written(work, best)})
    print(f"  The peer's best: {best}", *lines, sep="\n", flush=True)
    for graph in FILES.glob("*.onnx"):
        graph.unlink()
