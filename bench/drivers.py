"""Runs a TypeScript module on one of several WebGPU drivers, for benchmarks and kernel tests."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from webpack_lora.browser.drivers import Call, in_browser, in_node

WEB = Path(__file__).parent.parent / "web"
# Tests that run side by side each have their own.
DIST = WEB / "dist" / os.environ.get("PYTEST_XDIST_WORKER", "main")
LAVAPIPE = WEB.parent / ".venv" / "lavapipe"
LAVAPIPE_SUBGROUP_WIDTH = 8
# What else Node is given on a software driver. Only the tests, which time nothing, add to it.
SOFTWARE_SETTINGS: dict[str, str] = {}
# "node" takes the machine's own GPU.
DRIVERS = ("chromium", "lavapipe", "node")


def node(*arguments: str | Path) -> list[str]:
    return [shutil.which("node") or "node", *map(str, arguments)]


def lavapipe_settings(subgroup_width: int | None = None) -> dict[str, str]:
    """The environment in which Dawn finds Mesa's software driver."""
    return SOFTWARE_SETTINGS | {
        "VK_DRIVER_FILES": str(LAVAPIPE / "share" / "vulkan" / "icd.d" / f"lvp_icd.{platform.machine()}.json"),
        "LD_LIBRARY_PATH": str(LAVAPIPE / "lib"),
        "LP_NATIVE_VECTOR_WIDTH": str(32 * (subgroup_width or LAVAPIPE_SUBGROUP_WIDTH)),
    }


def compile_module(source: Path) -> str:
    """Bundles a module into web/dist, and returns its name there."""
    subprocess.run(node(WEB / "test" / "compile.mjs", source, DIST), check=True)
    return f"{source.stem}.js"


@contextmanager
def driving(driver: str, module: str, subgroup_width: int | None = None) -> Iterator[Call]:
    settings = os.environ | (lavapipe_settings(subgroup_width) if driver == "lavapipe" else {})
    path = DIST / module
    with in_browser(path) if driver == "chromium" else in_node(path, cwd=WEB, env=settings) as (_, call):
        yield call
