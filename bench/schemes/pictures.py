"""The demo, with its adapter for two steps."""

from itertools import product
from pathlib import Path

import numpy as np
from webpack_lora.bases.base import CheckpointBase
from webpack_lora.check.expect import SiteOracles
from webpack_lora.families.opening import open_base
from webpack_lora.formats.site import Site
from webpack_lora.oracle.case import Case
from webpack_lora.oracle.upstream import quietly
from webpack_lora.sources.source import open_source
from webpack_lora.tasks.registry import task_of

from .sites import sites

DEMO = Path(__file__).parents[2] / "site" / "demo"
SUBJECTS = ("a fox", "a panda", "an octopus", "a rocket", "a strawberry", "a ghost", "a whale", "a pig")
COLOURS = ("blue", "pink", "yellow", "black", "green", "purple")
OPTIONS = {"steps": 2, "width": 64, "height": 64, "guidance": 1}
CASES = [
    Case("", {"2step": 1.0}, {"prompt": f"{subject} on {colour}", "seed": seed, **OPTIONS})
    for seed, (subject, colour) in enumerate(product(SUBJECTS, COLOURS), 1000)
]


def main() -> None:
    print(f"The demo, {len(CASES)} pictures\n| Scheme | MB | Mean PSNR, dB |\n|---|---|---|")
    base, expected = open_base(open_source(DEMO / "emoji-painter"), {"text_layers": [1, 2]}), None
    assert isinstance(base, CheckpointBase)
    for row, path in sites(config=DEMO / "webpack-lora.toml"):
        with quietly():
            oracles = SiteOracles(Site(path))
            expected = expected or [
                oracles.run(oracle, case) for oracle in [oracles.make(base.checkpoint)] for case in CASES
            ]
            packed, task = oracles.make(None), task_of(oracles.site)
            losses = [
                task.packing_loss(oracles.run(packed, case), each, {})
                for case, each in zip(CASES, expected, strict=True)
            ]
        print(f"{row} | {np.mean([loss.figures['psnr'] for loss in losses]):.1f} |", flush=True)
