"""Runs a TypeScript module on one of several WebGPU drivers, for benchmarks and kernel tests."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from webpack_lora.browser.chrome import Browser
from webpack_lora.browser.drivers import Call, in_browser, in_node

from .firefox import Firefox

WEB = Path(__file__).parent.parent / "web"
# Tests that run side by side each have their own.
DIST = WEB / "dist" / os.environ.get("PYTEST_XDIST_WORKER", "main")
LAVAPIPE = WEB.parent / ".venv" / "lavapipe"
LAVAPIPE_SUBGROUP_WIDTH = 8
# What else Node is given on a software driver. Only the tests, which time nothing, add to it.
SOFTWARE_SETTINGS: dict[str, str] = {}
# "firefox" is on lavapipe. "node" takes the machine's own GPU.
DRIVERS = ("chromium", "firefox", "lavapipe", "node")


def node(*arguments: str | Path) -> list[str]:
    return [shutil.which("node") or "node", *map(str, arguments)]


def lavapipe_settings(subgroup_width: int | None = None) -> dict[str, str]:
    """The environment in which Dawn finds Mesa's software driver."""
    return SOFTWARE_SETTINGS | {
        "VK_DRIVER_FILES": str(LAVAPIPE / "share" / "vulkan" / "icd.d" / f"lvp_icd.{platform.machine()}.json"),
        "LD_LIBRARY_PATH": str(LAVAPIPE / "lib"),
        "LP_NATIVE_VECTOR_WIDTH": str(32 * (subgroup_width or LAVAPIPE_SUBGROUP_WIDTH)),
    }


def firefox(site: Path | None = None, mirror: Path | None = None, module: Path | None = None) -> Firefox:
    return Firefox(lavapipe_settings(), site, mirror, module)


def compile_module(source: Path) -> str:
    """Bundles a module into web/dist, and returns its name there."""
    subprocess.run(node(WEB / "test" / "compile.mjs", source, DIST), check=True)
    return f"{source.stem}.js"


@contextmanager
def driving(driver: str, module: str, subgroup_width: int | None = None) -> Iterator[Call]:
    settings = os.environ | (lavapipe_settings(subgroup_width) if driver == "lavapipe" else {})
    path = DIST / module
    browser = Browser if driver == "chromium" else firefox if driver == "firefox" else None
    with in_browser(path, start=browser) if browser else in_node(path, cwd=WEB, env=settings) as (_, call):
        yield call
