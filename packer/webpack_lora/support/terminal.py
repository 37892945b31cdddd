"""Notes and progress bars on standard error, so that standard output can be piped."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from .progress import Progress, log
from .units import show_duration

_SECONDS_BETWEEN_LINES = 20
# A bar shows the time left only if two steps fall within this, and a step of calibration can take minutes.
_SECONDS_OF_HISTORY = 20 * 60


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """The work goes on in silence. Rich would exit, from whichever thread had written."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


_console = _Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _console.print(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def show_notes() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A pipe on Windows would otherwise get the code page's bytes, and fail on any other character.
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    log.addHandler(_Notes())
    log.setLevel(logging.INFO)
    log.propagate = False


@contextmanager
def progress_bars() -> Iterator[Progress]:
    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TaskProgressColumn())
    display = bars.Progress(
        *columns,
        bars.TimeRemainingColumn(),
        console=_console,
        speed_estimate_period=_SECONDS_OF_HISTORY,
        transient=True,
        redirect_stdout=False,
        disable=not _console.is_terminal,
    )
    tasks: dict[str, bars.TaskID] = {}

    def advance(task: str, done: int, total: int) -> None:
        if task not in tasks:
            tasks[task] = display.add_task(task)
        display.update(tasks[task], completed=done, total=total, visible=done < total)

    with display:
        yield advance if _console.is_terminal else _occasional_lines()


def _occasional_lines() -> Progress:
    """For a log, which cannot show a bar."""
    starts: dict[str, tuple[float, int]] = {}
    last = time.monotonic()

    def advance(task: str, done: int, total: int) -> None:
        nonlocal last
        now = time.monotonic()
        began, first = starts.setdefault(task, (now, done))
        # A task's first moments say little about its speed.
        if first < done < total and now - max(last, began) >= _SECONDS_BETWEEN_LINES:
            last = now
            left = (now - began) * (total - done) / (done - first)
            log.info("%s: %d%%, about %s left.", task, 100 * done / total, show_duration(left))

    return advance
