"""Lets a command clean up when it is told to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

# Windows has no SIGHUP, which a terminal sends when it is closed.
STOP_SIGNALS = tuple(each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP"))


@contextmanager
def stopping_as_on_ctrl_c() -> Iterator[None]:
    """The block unwinds as it does on Ctrl-C, and the process then dies of the signal, as its parent expects."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        # `timeout` sends its signal twice, and the second must not cut the cleaning short.
        if len(received) == 1:
            raise KeyboardInterrupt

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
