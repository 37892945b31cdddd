"""Reading `verify`'s reports."""

import json
from pathlib import Path

from webpack_lora import verify


def write_cases(path, *cases):
    Path(path).write_text(json.dumps({"cases": cases}), "utf-8")
    return path


def proven(site, **options):
    """Verifies a site, which must leave nothing unchecked. Returns the worst figure of each kind."""
    report = verify(site, **options)
    unproven = [check.message for check in report.checks if check.status != "passed"]
    assert not unproven, unproven
    figures = [item for check in report.checks if check.kind != "pack" for item in check.figures.items()]
    worst = {
        name: (min if name in ("psnr", "top1") else max)(v for n, v in figures if n == name) for name, _ in figures
    }
    assert 0 < worst["error"] <= 1e-4
    return worst


def failures(report):
    return [(check.kind, check.where) for check in report.checks if check.status == "failed"]
