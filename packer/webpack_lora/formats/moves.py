"""Moves staged files into a folder, in an order that leaves it usable if the process is killed at any point."""

import shutil
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..support.signals import STOP_SIGNALS


@dataclass(frozen=True)
class Move:
    staged: Path
    name: str
    sha256: str


def move_all(moves: Sequence[Move], out: Path, backup: Path) -> None:
    """If one fails, those before it are undone."""
    backup.mkdir()
    with ExitStack() as undo:
        for number, move in enumerate(moves):
            target, kept = out / move.name, backup / str(number)
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.exists():
                shutil.copyfile(target, kept)
            move.staged.replace(target)
            if kept.exists():
                undo.callback(kept.replace, target)
            else:
                undo.callback(remove, out, move.name)
        undo.pop_all()


def remove(out: Path, name: str) -> None:
    """Any folders that this empties go too."""
    (out / name).unlink()
    with suppress(OSError):
        for folder in Path(name).parents[:-1]:
            (out / folder).rmdir()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C and `kill` until the block ends. Only the main thread can be interrupted."""
    held: list[int] = []
    signals = (signal.SIGINT, *STOP_SIGNALS) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: held.append(number)) for number in signals}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for received in held:
            signal.raise_signal(received)
