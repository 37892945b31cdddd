"""Runs each case in the browser, and makes its engine, loss and precision checks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..browser.chrome import Browser
from ..browser.session import open_site
from ..formats.precision import PRECISIONS
from ..formats.site import Site
from ..oracle.case import Case
from ..oracle.trace import Expectations, Trace
from ..support.errors import InputError
from ..support.progress import Progress, log
from ..tasks.harness import PageError, Tracer
from ..tasks.registry import LossLimits, task_of
from ..tasks.task import Finding, Sample, Task
from .compare import check_engine, check_loss, check_precision
from .report import Check

_MAX_GROWN_ERROR = 1e-2
# What follows a case's label, and what the probe asks for. Each runs only where the device has such kernels.
_KERNEL_RUNS = {
    "": {},
    " in small tiles": {"smallTiles": True},
    " in float16": {"float16": True},
    " in int8": {"int8": True},
}


class UnreadableCase(InputError):
    """Either the case's file or the site's script that reads it is at fault."""


def decode_cases(task: Task, browser: Browser, cases: Sequence[Case]) -> list[Case]:
    try:
        return [task.decoded(browser, case) for case in cases]
    except PageError as error:
        raise UnreadableCase(f"The site cannot read the input of a case: {error}") from error


def check_cases(
    site: Site,
    browser: Browser,
    loading: Mapping[str, object],
    cases: Sequence[Case],
    expectations: Expectations,
    limits: LossLimits,
    why_no_loss: str,
    progress: Progress,
) -> tuple[list[Check], dict[str, Sample]]:
    task, checks, samples, narrower = task_of(site), [], {}, list[str]()
    for done, (case, expected) in enumerate(zip(cases, expectations.cases, strict=True)):
        progress("Running the browser", done, len(cases))
        label = case.label
        try:
            # The first case runs the site as loading leaves it.
            if done == 0:
                narrower = open_site(browser, loading)
            else:
                browser.call("setAdapters", case.stack)
            # float16's wider limit would hide a fault, so float32 is always run too.
            large_tiles, traces = False, dict[str, Trace]()
            for suffix, probe in _KERNEL_RUNS.items():
                precision = next((name for name in PRECISIONS if name in probe), "float32")
                if ("smallTiles" in probe and not large_tiles) or precision not in ("float32", *narrower):
                    continue
                run = replace(case, label=case.label + suffix, probe=case.probe | probe)
                label, tracer = run.label, Tracer(browser, run.probe)
                trace, large_tiles = task.trace(tracer, case, expected.packed.reply), tracer.has_large_tiles
                traces.setdefault(precision, trace)
                # int8 rounds as coarsely as the packer does, so only its loss can be judged.
                if precision != "int8":
                    checks.append(_check_blocks(task, browser, run, trace, expected.packed))
                samples[label] = task.sample(case, trace, expected)
            # Neither depends on the adapters, so one case is enough. A wrong engine would only fail them too.
            if done == 0:
                findings = task.check_text(site, browser, expectations.text)
                if all(check.status != "failed" for check in checks):
                    findings += task.check_unforced(site, browser, case, trace, expected.packed)
                checks += [_as_check(finding) for finding in findings]
        except PageError as error:
            checks.append(Check("engine", label, "failed", f"The site failed in the browser: {error}"))
            checks.append(Check("loss", case.label, "unchecked", "The browser gave no result."))
            continue
        if expected.original:
            checks.append(check_loss(task, case.label, trace, expected.original, limits))
        else:
            checks.append(Check("loss", case.label, "unchecked", why_no_loss))
        for precision in narrower:
            subject = f"{case.label} in {precision}"
            if expected.original:
                both = (traces[precision], traces["float32"])
                checks.append(check_precision(task, subject, precision, *both, expected.original))
            else:
                checks.append(Check("precision", subject, "unchecked", why_no_loss))
    progress("Running the browser", len(cases), len(cases))
    if samples and "float16" not in narrower and site.config.text("precision", "float16") != "float32":
        log.info(
            "This GPU does not use float16, so that is not checked. "
            "Visitors' GPUs may, unless you build with --precision float32."
        )
    return checks, samples


def _check_blocks(task: Task, browser: Browser, case: Case, trace: Trace, oracle: Trace) -> Check:
    """Where rounding may have grown from block to block, each is judged again, on the oracle's own input."""
    float16 = "float16" in case.probe
    whole = check_engine(task, case.label, trace, oracle, float16=float16)
    if whole.status == "passed" or whole.where not in (sensitive := task.sensitive_blocks(oracle)):
        return whole
    grown = whole.figures.get("error", math.nan)
    # More than rounding explains would be a fault between the blocks. The run in float32 shows that for float16 too.
    if not (float16 or grown <= _MAX_GROWN_ERROR):
        return whole
    tracer = Tracer(browser, case.probe, {name: oracle.outputs[name][0] for name in sensitive})
    apart = check_engine(task, case.label, task.trace(tracer, case, oracle.reply), oracle, float16=float16)
    note = f"Each of the encoder's blocks was given the oracle's input. In one run, the error grows to {grown:.1e}."
    return replace(apart, message=f"{apart.message} {note}")


def _as_check(finding: Finding) -> Check:
    where = finding.subject if finding.status == "failed" else None
    return Check("site", finding.subject, finding.status, finding.message, where)
