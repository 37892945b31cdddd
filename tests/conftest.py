import gc
import os
import signal
from contextlib import ExitStack
from functools import cache
from unittest.mock import patch

import jinja2
import pytest
import typer
from hypothesis import HealthCheck, settings
from support.browsers import SharedBrowser, find_quickest_browser
from support.flags import LEAN, LEAN_WITH_BOUNDS_CHECKS
from support.tools import missing
from webpack_lora.browser import chrome as browser
from webpack_lora.browser.find import find_browser
from webpack_lora.check.page_check import check_page

from bench import drivers

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Tests run side by side, and threads that spin while they wait would starve the others.
for threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(threads, "1")
# LLVM would spend ten minutes optimising the unrolled kernels for lavapipe.
os.environ.setdefault("GALLIVM_PERF", "nopt")
# The narrowest compiles fastest. One test tries the others.
drivers.LAVAPIPE_SUBGROUP_WIDTH = 4
drivers.SOFTWARE_SETTINGS["NODE_OPTIONS"] = f"--import={(drivers.WEB / 'test' / 'poll-slowly.mjs').as_uri()}"
# A background job starts with Ctrl-C ignored, and so would every command that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Commands that run in a process of their own keep the flags and the browser that users get.
USERS_FLAGS = browser._COMMON_FLAGS
browser._COMMON_FLAGS = USERS_FLAGS + LEAN
browser.find_browser = find_quickest_browser

# PyTorch and transformers import a million objects, and each full collection of garbage would go through them all.
gc.set_threshold(1_000_000)

# Each group's tests share a browser and its compiled kernels, so they stay on one worker. The first match counts.
GROUPS = {
    "kernels": (
        "kernels/",
        "browser/test_precision",
        "speech/test_kernels",
        "training/test_examples",
        "training/test_loss_masks",
        "training/test_picture_files",
    ),
    "pages": ("page/",),
    "installs": ("browser/test_install",),
    "models": (
        "browser/",
        "completions/",
        "delivery/test_hosting",
        "delivery/test_on_demand",
        "formats/",
        "scale/",
        "speech/",
        "training/",
    ),
}
LONGEST_FIRST = ("models", "kernels", "pages", "installs")
BROWSER_USERS = ("webpack_lora.check.verify.Browser", "webpack_lora.browser.session.Browser")
PAGE_CHECK = "webpack_lora.check.verify.check_page"


def group_of(item):
    name = f"{item.path.parent.name}/{item.path.stem}"
    return next((group for group, starts in GROUPS.items() if name.startswith(starts)), name)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    # Single files go last, so that all workers end together.
    places = {group: place for place, group in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(group_of(item), len(places)))


def pytest_collection_finish():
    gc.freeze()


def pytest_addoption(parser):
    parser.addoption("--driver", choices=drivers.DRIVERS, default="chromium", help="What runs the kernel tests.")


@pytest.fixture(scope="session")
def lavapipe():
    if not drivers.LAVAPIPE.is_dir():
        missing("`make test` installs lavapipe on Linux, where there is micromamba.")
    return drivers.lavapipe_settings()


@pytest.fixture(scope="session")
def units_module():
    return drivers.compile_module(drivers.WEB / "test" / "units.ts")


@pytest.fixture(scope="session")
def units_on(units_module):
    @cache
    def started(driver, width=None):
        with patch.object(browser, "_COMMON_FLAGS", USERS_FLAGS + LEAN_WITH_BOUNDS_CHECKS):
            return stack.enter_context(drivers.driving(driver, units_module, width))

    with ExitStack() as stack:
        yield started


@pytest.fixture(scope="session")
def driver(request):
    return request.config.getoption("driver")


@pytest.fixture(scope="session")
def units(driver, units_on):
    """Calls a function of web/test/units.ts."""
    return units_on(driver)


@pytest.fixture
def units_for(request, driver, units_on):
    """The same, on a driver that can run a variant. Chromium's software GPU has no float16."""

    def units(variant):
        if "float16" in variant and driver not in ("node", "firefox"):
            request.getfixturevalue("lavapipe")
            # Its narrowest subgroups have no matrices.
            return units_on("lavapipe", 8) if "subgroup-matrix" in variant else units_on("lavapipe")
        return units_on(driver)

    return units


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WEBPACK_LORA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def quick_libraries():
    """Each of these builds the same thing at every call: the commands' parser, or the template of a model card."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.main, "get_command", cache(typer.main.get_command))
        patch.setattr(jinja2, "Template", cache(jinja2.Template))
        yield


@pytest.fixture(scope="session", autouse=True)
def shared_browser(tmp_path_factory):
    with SharedBrowser(tmp_path_factory.mktemp("served")) as shared, pytest.MonkeyPatch.context() as patch:
        for name in BROWSER_USERS:
            patch.setattr(name, shared)
        # A page has its own device, and would compile every kernel again.
        patch.setattr(PAGE_CHECK, lambda *_, works: [])
        yield shared


@pytest.fixture
def real_page(monkeypatch):
    """Lets `verify` open the site's page, as it does for users."""
    monkeypatch.setattr(PAGE_CHECK, check_page)


@pytest.fixture
def own_browser(monkeypatch, real_page):
    """Makes each command start its own browser, as it does for users."""
    monkeypatch.setattr(browser, "find_browser", find_browser)
    for name in BROWSER_USERS:
        monkeypatch.setattr(name, browser.Browser)


@pytest.fixture
def real_converter():
    """Has `build` write Pyodide, as it does for users."""


@pytest.fixture(autouse=True)
def small_converter(request, monkeypatch):
    """Writing and hashing the real one's 18 MB is most of a small site's build, and only a page runs it."""
    if request.path.parent.name != "page" and "real_converter" not in request.fixturenames:
        folder = "assets/converter.small"
        monkeypatch.setattr("webpack_lora.site.build.converter_files", lambda: (folder, {f"{folder}/worker.js": b"//"}))


@pytest.fixture
def real_probe():
    """Has `verify` compare as many tokens as it does for users."""


@pytest.fixture(autouse=True)
def short_probe(request, monkeypatch):
    """Every token after the prompt takes the same path, and costs upstream and the browser a whole pass."""
    if "real_probe" not in request.fixturenames:
        for task in ("chat", "speech_to_text"):
            monkeypatch.setattr(f"webpack_lora.tasks.{task}.task._PROBE_TOKENS", 4)


@pytest.fixture(scope="session")
def zoo(tmp_path_factory):
    from support.zoo import Zoo

    return Zoo(tmp_path_factory.mktemp("zoo"))


@pytest.fixture
def shared():
    folder = drivers.WEB.parent.parent / "shared"
    if not folder.is_dir():
        pytest.skip("The example files are not beside this checkout.")
    return folder


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command line in this process, in an empty folder."""
    from support.commands import run_in_process

    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return lambda *arguments: run_in_process(arguments, monkeypatch, capsys)
