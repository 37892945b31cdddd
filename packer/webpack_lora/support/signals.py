"""Lets a command clean up when it is told to stop."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Windows has no SIGHUP, which a terminal sends when it is closed.
STOP_SIGNALS = tuple(each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP"))
# `timeout` sends its signal twice, which must not cut the cleaning short. A later one means that it has hung.
_SECONDS_TO_IGNORE_REPEATS = 5


@contextmanager
def stopping_as_on_ctrl_c() -> Iterator[None]:
    """The block unwinds as it does on Ctrl-C, and the process then dies of the signal, as its parent expects."""
    received: list[int] = []
    first_at = 0.0

    def interrupt(number: int, _: object) -> None:
        nonlocal first_at
        received.append(number)
        if len(received) == 1:
            first_at = time.monotonic()
            raise KeyboardInterrupt
        if time.monotonic() - first_at > _SECONDS_TO_IGNORE_REPEATS:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    # One that is ignored, as under `nohup`, stays so.
    handled = [number for number in STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
