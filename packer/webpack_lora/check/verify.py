"""`verify`: the pack, the engine's error and the packing loss."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..bases.merge import merged
from ..browser.chrome import Browser, PageError
from ..browser.session import load_options, mirror_of, open_site
from ..formats.site import DEFAULT_SITE, Site, SiteAdapter
from ..formats.update import Update
from ..oracle.case import Case
from ..oracle.installed import missing_reference
from ..oracle.trace import DECODED, PICTURE, Expected, Trace
from ..sources.source import Location
from ..support.errors import InputError, explained_os_errors
from ..support.progress import Progress, ignore_progress, log
from .cases import plan_cases
from .compare import check_engine, check_loss
from .originals import Originals, find_originals
from .pack_check import check_adapter, check_base, check_files
from .publish import Sample, check_replaceable, sample, write_html, write_junit
from .record import read_record, write_record
from .report import Check, Report

DEFAULT_EXPECTED = "expected"
_QUICK_GPU_MEMORY = "2GiB"
_SLOW_IN_SOFTWARE_BYTES = 2 * 10**9
_NOT_WHEN_QUICK = "--quick reads no sources."
# Each is run where the device has such kernels.
_WAYS = {"": {}, " in small tiles": {"smallTiles": True}, " in float16": {"float16": True}}

Layers = Mapping[str, Update]


def verify(
    site: Location = DEFAULT_SITE,
    *,
    quick: bool = False,
    gpu_memory: int | str | None = None,
    record: bool = False,
    expected: Location | None = None,
    cases: Location | None = None,
    min_psnr: float | None = None,
    max_kl: float | None = None,
    base: Location | None = None,
    adapters: Mapping[str, Location] | None = None,
    junit: Location | None = None,
    report: Location | None = None,
    progress: Progress = ignore_progress,
) -> Report:
    """Checks a site in a headless browser. A failed check is in the report; only unusable input raises."""
    with explained_os_errors():
        opened = Site(site)
        if (min_psnr if opened.pipeline == "chat" else max_kl) is not None:
            raise InputError("--min-psnr is for a site that paints, and --max-kl for one that chats.")
        if quick and (base, min_psnr, max_kl, adapters or None) != (None,) * 4:
            raise InputError(f"{_NOT_WHEN_QUICK}\nLeave it out to use --base, --adapter, --min-psnr or --max-kl.")
        loading = load_options(opened, _QUICK_GPU_MEMORY if quick and gpu_memory is None else gpu_memory)
        store = Path(DEFAULT_EXPECTED if expected is None else expected)
        recorded = not record and (expected is not None or (bool(missing_reference()) and store.is_dir()))
        if not recorded and missing_reference():
            raise InputError(
                f"There is nothing to compare with: {', '.join(missing_reference())} not installed, and no record.\n"
                "Install webpack-lora with its [reference] extra, or give a record's folder with --expected."
            )
        if record and store.resolve().is_relative_to(opened.root.resolve()):
            raise InputError(f"{store} is inside the site, and would be published with it.\nChoose another --expected.")
        for file in filter(None, (junit, report)):
            check_replaceable(Path(file))

        folders = (opened.base, *opened.adapters, *(each.merged for each in opened.adapters if each.merged))
        checks = [check_files(opened, folder) for folder in folders]
        samples: dict[str, Sample] = {}
        if any(check.status == "failed" for check in checks):
            skipped = "The site's files are damaged, so it was not run."
            found = Report([*checks, *(Check(kind, "all", "unchecked", skipped) for kind in ("engine", "loss"))], None)
        else:
            planned = plan_cases(opened, None if cases is None else Path(cases), quick=quick)
            results = read_record(store, opened, planned) if recorded else []
            if quick:
                unread = {adapter.name: _NOT_WHEN_QUICK for adapter in opened.adapters}
                originals = Originals(base_absent=_NOT_WHEN_QUICK, adapters_absent=unread)
            else:
                originals = find_originals(opened, base, adapters or {})
            with Browser(opened.root, mirror_of(opened, progress)) as browser:
                log.info("Running in %s.", browser.device)
                large = opened.config.section("base").integer("shard_bytes", most=2**50) > _SLOW_IN_SOFTWARE_BYTES
                if large and browser.device.software and not quick:
                    log.warning("A model of this size can take an hour or more here. --quick takes minutes.")
                layers: dict[str, tuple[Layers, str]]
                if recorded:
                    layers = {name: (source.updates(), "webpack-lora") for name, source in originals.adapters.items()}
                else:
                    layers, results = _consult_oracle(opened, planned, originals, progress)
                no_loss = _why_no_loss(originals, recorded)
                if (min_psnr, max_kl) != (None, None) and any(result.original is None for result in results):
                    raise InputError(f"The limit on packing loss cannot be checked. {no_loss}")
                checks += _check_sources(opened, originals, layers)
                ran, samples = _check_cases(browser, loading, planned, results, (min_psnr, max_kl), no_loss, progress)
            in_order = sorted(checks + ran, key=lambda check: ("pack", "engine", "loss").index(check.kind))
            found = Report(in_order, str(browser.device))
            if record and found.passed:
                write_record(store, opened, planned, results)
                log.info("Recorded the oracle's results in %s.", store)

        if junit:
            write_junit(Path(junit), found)
        if report:
            write_html(Path(report), found, opened.config.text("title", opened.root.name), samples)
        return found


def _check_cases(
    browser: Browser,
    loading: Mapping[str, object],
    cases: list[Case],
    results: list[Expected],
    limits: tuple[float | None, float | None],
    no_loss: str,
    progress: Progress,
) -> tuple[list[Check], dict[str, Sample]]:
    checks, samples, float16 = [], {}, False
    for done, (case, result) in enumerate(zip(cases, results, strict=True)):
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
            for way, probe in _WAYS.items():
                if ("smallTiles" in probe and not large_tiles) or ("float16" in probe and not float16):
                    continue
                label = case.label + way
                trace, large_tiles = _trace_browser(browser, case, result.packed.reply, probe)
                checks.append(check_engine(label, trace, result.packed, float16="float16" in probe))
                samples[label] = sample(case, trace, result)
        except PageError as error:
            checks.append(Check("engine", label, "failed", f"The site failed in the browser: {error}"))
            checks.append(Check("loss", case.label, "unchecked", "The browser gave no result."))
            continue
        if result.original:
            checks.append(check_loss(case.label, trace, result.original, *limits))
        else:
            checks.append(Check("loss", case.label, "unchecked", no_loss))
    progress("Running the browser", len(cases), len(cases))
    return checks, samples


def _consult_oracle(
    site: Site, cases: list[Case], originals: Originals, progress: Progress
) -> tuple[dict[str, tuple[Layers, str]], list[Expected]]:
    """Each source adapter's layers with who read them, and the results of each case."""
    # Imported here because PyTorch is optional, and slow to load.
    from ..oracle.upstream import quietly
    from .expect import expect
    from .upstream_adapters import read_upstream, upstream_reader

    layers: dict[str, tuple[Layers, str]] = {}
    with quietly(), tempfile.TemporaryDirectory() as scratch:
        for number, (name, source) in enumerate(originals.adapters.items()):
            reader = upstream_reader(source)
            read = read_upstream(site, source, Path(scratch, str(number))) if reader else source.updates()
            layers[name] = (read, reader or "webpack-lora")
        source_layers = {name: read for name, (read, _) in layers.items()}
        return layers, expect(site, cases, originals, source_layers, Path(scratch), progress)


def _check_sources(site: Site, originals: Originals, layers: Mapping[str, tuple[Layers, str]]) -> list[Check]:
    if originals.base:
        checks = [check_base("base", site.open(site.base), originals.base.contents())]
    else:
        checks = [Check("pack", "base", "unchecked", originals.base_absent)]
    for adapter in site.adapters:
        if adapter.name in layers:
            checks.append(check_adapter(adapter.name, site.open(adapter), *layers[adapter.name]))
        else:
            checks.append(Check("pack", adapter.name, "unchecked", originals.adapters_absent[adapter.name]))
        if adapter.merged:
            checks.append(_check_merged(site, adapter, originals, layers.get(adapter.name, ({}, ""))[0]))
    return checks


def _check_merged(site: Site, adapter: SiteAdapter, originals: Originals, layers: Layers) -> Check:
    subject = f"{adapter.name} merged"
    if not (adapter.merged and originals.base and layers):
        return Check("pack", subject, "unchecked", _why_no_loss(originals, recorded=False))
    wanted = merged(originals.base, layers, lambda layer: layers[layer].weighted(adapter.strength))
    return check_base(subject, site.open(adapter.merged), wanted, slack=1e-5)


def _why_no_loss(originals: Originals, recorded: bool) -> str:
    if recorded:
        return "The record was made without the sources."
    reasons = [*([] if originals.base else [originals.base_absent]), *originals.adapters_absent.values()]
    return " ".join(dict.fromkeys(reasons))


def _trace_browser(browser: Browser, case: Case, forced: list[int], way: Mapping[str, bool]) -> tuple[Trace, bool]:
    """Also says whether the device has tiles other than the small ones."""
    trace, probe, heard = Trace(), {**case.probe, **way}, set()

    def receive(query: dict[str, str], body: bytes) -> None:
        heard.add(query["kind"])
        if query["kind"] == "output":
            trace.add(query["name"], np.frombuffer(body, "<f4").reshape(-1, int(query["cols"])))
        elif query["kind"] == "picture":
            pixels = np.frombuffer(body, np.uint8).reshape(int(query["height"]), -1, 4)
            trace.add(PICTURE, pixels[..., :3].astype(np.float32).reshape(len(pixels), -1))

    if "maxNewTokens" in case.options:
        call = {"options": case.options, "probe": probe | {"forced": forced}}
        trace.text = browser.call("reply", call, receive)["text"]
        return trace.joined(), "large tiles" in heard
    browser.call("paint", {"options": case.options, "probe": probe}, receive)
    lines = case.options["height"]
    trace.outputs[DECODED] = [values.reshape(lines, -1) for values in trace.outputs.get(DECODED, [])]
    return trace, "large tiles" in heard
