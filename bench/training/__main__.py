"""Measures training in the browser. On a software GPU, all of it takes 20 to 45 minutes."""

import argparse
import tempfile
from pathlib import Path

from webpack_lora.oracle.upstream import quietly

from .chat import exactness, habit, speed
from .pictures import demo, demo_speed, klein_speed

PARTS = {part.__name__: part for part in (speed, exactness, habit, demo, demo_speed, klein_speed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="only this one")
    chosen = parser.parse_args().part
    with tempfile.TemporaryDirectory() as scratch, quietly():
        for name in [chosen] if chosen else PARTS:
            PARTS[name](Path(scratch))


if __name__ == "__main__":
    main()
