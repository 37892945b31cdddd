"""How long jobs speak: notes go to the `webpack_lora` logger, and counts to a callback."""

import logging
from collections.abc import Callable

log = logging.getLogger("webpack_lora")

Progress = Callable[[str, int, int], None]
"""Is given a task's name, how much of it is done, and how much there is."""


def ignore_progress(task: str, done: int, total: int) -> None:
    pass
