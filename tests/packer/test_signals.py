"""A command that is told to stop cleans up first."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows ends a process with no signal")

SIGNALLED_TWICE = """
import signal, sys, time
from webpack_lora.support.signals import stopping_as_on_ctrl_c

number = signal.Signals[sys.argv[1]]
signal.signal(number, signal.Handlers[sys.argv[2]])
with stopping_as_on_ctrl_c():
    try:
        signal.raise_signal(number)
        print("went on", flush=True)
    finally:
        time.monotonic = lambda now=time.monotonic(): now + float(sys.argv[3])
        signal.raise_signal(number)
        print("cleaned", flush=True)
"""


def outcome(name, inherited, seconds_between=0):
    done = subprocess.run(
        [sys.executable, "-c", SIGNALLED_TWICE, name, inherited, str(seconds_between)],
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    return done.returncode, done.stdout.splitlines(), done.stderr


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_it_cleans_up_through_a_second_signal_and_then_dies_of_it(name):
    assert outcome(name, "SIG_DFL") == (-signal.Signals[name], ["cleaned"], "")


def test_a_later_signal_ends_a_cleaning_that_hangs():
    assert outcome("SIGTERM", "SIG_DFL", seconds_between=60) == (-signal.SIGTERM, [], "")


def test_under_nohup_it_goes_on():
    assert outcome("SIGHUP", "SIG_IGN") == (0, ["went on", "cleaned"], "")
