"""Runs each case in the browser, and makes its engine and loss checks."""

from collections.abc import Mapping, Sequence

from ..browser.chrome import Browser, PageError
from ..browser.session import open_site
from ..formats.site import Site
from ..oracle.case import Case
from ..oracle.trace import Expectations
from ..support.progress import Progress
from ..tasks.harness import Tracer
from ..tasks.registry import LossLimits, task_of
from ..tasks.task import Finding, Sample
from .compare import check_engine, check_loss
from .report import Check

# What follows a case's label, and what the probe asks for. Each runs only where the device has such kernels.
_KERNEL_RUNS = {"": {}, " in small tiles": {"smallTiles": True}, " in float16": {"float16": True}}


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
    task, checks, samples, float16 = task_of(site), [], {}, False
    for done, (case, expected) in enumerate(zip(cases, expectations.cases, strict=True)):
        progress("Running the browser", done, len(cases))
        label = case.label
        try:
            # The first case runs the site as loading leaves it.
            if done == 0:
                float16 = open_site(browser, loading)
            else:
                browser.call("setAdapters", case.stack)
            # float16's wider limit would hide a fault, so float32 is always run too.
            large_tiles = False
            for suffix, probe in _KERNEL_RUNS.items():
                if ("smallTiles" in probe and not large_tiles) or ("float16" in probe and not float16):
                    continue
                label, tracer = case.label + suffix, Tracer(browser, case.probe | probe)
                trace, large_tiles = task.trace(tracer, case, expected.packed.reply), tracer.has_large_tiles
                checks.append(check_engine(task, label, trace, expected.packed, float16="float16" in probe))
                samples[label] = task.sample(case, trace, expected)
            # Neither depends on the adapters, so one case is enough. A wrong engine would only fail them too.
            if done == 0:
                findings = task.check_text(site, browser, expectations.text)
                if all(check.status == "passed" for check in checks):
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
    progress("Running the browser", len(cases), len(cases))
    return checks, samples


def _as_check(finding: Finding) -> Check:
    where = finding.subject if finding.status == "failed" else None
    return Check("site", finding.subject, finding.status, finding.message, where)
