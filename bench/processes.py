"""Runs a command, and prints its time and memory."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil


def _memory(process: psutil.Process) -> int:
    """Of the process and all below it, with pages that they share counted once where the system can tell."""
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                info = each.memory_full_info()
                total += getattr(info, "pss", info.rss)
    return total


def measured(label: str, *arguments: object) -> None:
    start, peak = time.perf_counter(), 0
    with psutil.Popen([sys.executable, "-m", "webpack_lora", *map(str, arguments)]) as process:
        while process.poll() is None:
            peak = max(peak, _memory(process))
            time.sleep(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, label)
    print(f"== {label}: {time.perf_counter() - start:.0f} s, {peak / 2**20:,.0f} MiB at most\n", flush=True)
