"""`verify`: the pack, the engine's error and the packing loss."""

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from ..adapters.source import AdapterSource
from ..browser.chrome import Browser
from ..browser.session import load_options, mirror_of
from ..formats.site import DEFAULT_SITE, Site
from ..formats.weight_deltas import Adaptation
from ..oracle.case import Case
from ..oracle.installed import missing_reference
from ..oracle.trace import Expectations
from ..sources.origins import noted_origins
from ..sources.source import Location
from ..support.errors import InputError, explained_os_errors
from ..support.options import declared, refuse_inapplicable, takes_options
from ..support.progress import Progress, ignore_progress, log
from ..tasks.registry import LossLimits, task_of
from ..tasks.task import Sample
from .browser_checks import UnreadableCase, check_cases, decode_cases
from .cases import plan_cases
from .expected_text import check_expected_texts, read_expected_texts
from .originals import Originals, find_originals
from .pack_check import check_files
from .page_check import check_page
from .publish import append_summary, check_destinations, write_html, write_junit
from .record import read_record, write_record
from .report import Check, Report
from .site_check import check_assets, check_site_file, check_tokenizer
from .source_checks import check_sources

DEFAULT_EXPECTED = "expected"
_QUICK_GPU_MEMORY = "2GiB"
_SLOW_IN_SOFTWARE_BYTES = 2 * 10**9
_NOT_WHEN_QUICK = "--quick reads no sources."


@takes_options(LossLimits)
def verify(
    site: Location = DEFAULT_SITE,
    *,
    quick: bool = False,
    gpu_memory: int | str | None = None,
    record: bool = False,
    expected: Location | None = None,
    cases: Location | None = None,
    base: Location | None = None,
    adapters: Mapping[str, Location] | None = None,
    junit: Location | None = None,
    report: Location | None = None,
    summary: Location | None = None,
    progress: Progress = ignore_progress,
    **limits: Unpack[LossLimits],
) -> Report:
    """Checks a site in a headless browser. A failed check is in the report; only unusable input raises."""
    with explained_os_errors():
        opened = Site(site)
        task = task_of(opened)
        refuse_inapplicable(limits, LossLimits, task.loss_limits, f"{opened.root}, which is a {task.name} site")
        if quick and (base is not None or adapters or limits):
            flags = " or ".join(option.flag for option in declared(task.loss_limits).values())
            raise InputError(f"{_NOT_WHEN_QUICK}\nLeave it out to use --base, --adapter or {flags}.")
        loading = load_options(opened, _QUICK_GPU_MEMORY if quick and gpu_memory is None else gpu_memory)
        store = Path(DEFAULT_EXPECTED if expected is None else expected)
        recorded = not record and (expected is not None or (bool(missing_reference()) and store.is_dir()))
        if record and missing_reference():
            raise InputError(
                f"--record needs {', '.join(missing_reference())}.\nInstall webpack-lora with its [reference] extra."
            )
        if not recorded and missing_reference():
            raise InputError(
                f"There is nothing to compare with: {', '.join(missing_reference())} not installed, and no record.\n"
                "Install webpack-lora with its [reference] extra, or give a record's folder with --expected."
            )
        if record and store.resolve().is_relative_to(opened.root.resolve()):
            raise InputError(f"{store} is inside the site, and would be published with it.\nChoose another --expected.")
        check_destinations(opened.root, replaced=(junit, report), appended=summary)

        folders = (opened.base, *opened.adapters, *(each.merged for each in opened.adapters if each.merged))
        noted = noted_origins(opened.id, opened.root)
        site_file, assets = check_site_file(opened, noted), check_assets(opened)
        checks = [site_file, assets]
        # Otherwise even the folders that it names may be wrong.
        if whole := site_file.status == "passed":
            checks += [check_files(opened, folder) for folder in folders]
        samples: dict[str, Sample] = {}
        skipped = "The site's files are damaged, so it was not run."
        found = _report([*checks, *(Check(kind, "all", "unchecked", skipped) for kind in ("engine", "loss"))], None)
        # A damaged script is still run, to show what it gets wrong. If it cannot read a case, the case is not to blame.
        excused = (UnreadableCase,) if assets.status == "failed" else ()
        if whole and all(check.status != "failed" for check in checks if check.kind == "pack"):
            planned = plan_cases(opened, None if cases is None else Path(cases), quick=quick)
            wanted = read_expected_texts(opened, None if cases is None else Path(cases))
            results = read_record(store, opened, planned) if recorded else None
            if quick:
                unread = {adapter.name: _NOT_WHEN_QUICK for adapter in opened.adapters}
                originals = Originals(base_absent=_NOT_WHEN_QUICK, adapters_absent=unread)
            else:
                originals = find_originals(opened, noted, base, adapters or {})
            checks.append(check_tokenizer(opened, task, originals))
            with Browser(opened.root, mirror_of(opened, progress)) as browser, suppress(*excused):
                log.info("Running in %s.", browser.device)
                large = opened.config.section("base").integer("shard_bytes", most=2**50) > _SLOW_IN_SOFTWARE_BYTES
                if large and browser.device.software and not quick:
                    log.warning("A model of this size can take an hour or more here. --quick takes minutes.")
                runnable = decode_cases(task, browser, planned)
                layers: dict[str, tuple[Adaptation, str]]
                if results:
                    layers = {
                        name: (source.adaptation(), "webpack-lora") for name, source in originals.adapters.items()
                    }
                else:
                    layers, results = _consult_oracle(opened, runnable, originals, progress)
                no_loss = "The record was made without the sources." if recorded else originals.why_incomplete
                if limits and any(result.original is None for result in results.cases):
                    raise InputError(f"The limit on packing loss cannot be checked. {no_loss}")
                checks += check_sources(opened, originals, layers)
                ran, samples = check_cases(opened, browser, loading, runnable, results, limits, no_loss, progress)
                ran += check_expected_texts(opened, task, browser, wanted, progress)
                ran += check_page(opened, task, browser, loading, works=not (large or "gpuMemory" in loading))
                found = _report(checks + ran, str(browser.device))
                if record and found.passed:
                    write_record(store, opened, planned, results, originals.local_paths)
                    log.info("Recorded the oracle's results in %s.", store)

        if record and not found.passed:
            log.warning("Nothing was recorded in %s, since a check failed.", store)
        if junit:
            write_junit(Path(junit), found)
        if report:
            write_html(Path(report), found, opened.config.text("title", opened.root.name), samples)
        if summary:
            append_summary(Path(summary), found, opened.config.text("title", opened.root.name))
        return found


def _report(checks: list[Check], device: str | None) -> Report:
    return Report(
        sorted(checks, key=lambda check: ("pack", "engine", "site", "loss", "precision", "expect").index(check.kind)),
        device,
    )


def _consult_oracle(
    site: Site, cases: list[Case], originals: Originals, progress: Progress
) -> tuple[dict[str, tuple[Adaptation, str]], Expectations]:
    """Each source adapter's layers with who read them, and the results of each case."""
    # Imported here because PyTorch is optional, and slow to load.
    from ..oracle.upstream import quietly
    from .expect import expect
    from .upstream_adapters import read_upstream, upstream_reader

    with quietly(), tempfile.TemporaryDirectory() as scratch:

        def read(source: AdapterSource) -> tuple[Adaptation, str]:
            if reader := upstream_reader(source, originals.base):
                return read_upstream(site, source, originals.base, Path(tempfile.mkdtemp(dir=scratch))), reader
            return source.adaptation(), "webpack-lora"

        layers = {name: read(source) for name, source in originals.adapters.items()}
        on_original = {name: read(source) for name, source in originals.on_original.items()}
        source_layers = {name: adaptation for name, (adaptation, _) in (layers | on_original).items()}
        return layers, expect(site, cases, originals, source_layers, Path(scratch), progress)
