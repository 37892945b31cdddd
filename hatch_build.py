"""Compiles web/ into the wheel, so that installing one needs no Node."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def prepare_wheels(web: Path, node: str) -> None:
    """Downloads and precompiles those that run under Pyodide, for the release in web/package.json."""
    platform = ["--only-binary=:all:", "--python-version=3.14", "--platform=pyemscripten_2026_0_wasm32"]
    shutil.rmtree(web / "wheels", ignore_errors=True)
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--require-hashes", *platform]
    subprocess.run([*download, "--requirement=wheels.txt", "--dest=wheels"], cwd=web, check=True)
    subprocess.run([node, "precompile.mjs"], cwd=web, check=True)


class BundleHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if self.target_name != "wheel":
            return
        npm, node = shutil.which("npm"), shutil.which("node")
        if not npm or not node:
            raise RuntimeError("Building webpack-lora from source needs Node 20 or later. Install it, or use a wheel.")
        root = Path(self.root)
        # In a copy, so that the build neither trusts nor disturbs a checkout's own node_modules.
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copytree(
                root / "web", Path(scratch, "web"), ignore=shutil.ignore_patterns("node_modules", "dist", "wheels")
            )
            install = [npm, "ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run(install, cwd=Path(scratch, "web"), check=True)
            prepare_wheels(Path(scratch, "web"), node)
            subprocess.run([node, "build.mjs", root], cwd=Path(scratch, "web"), check=True)


if __name__ == "__main__":
    prepare_wheels(Path(__file__).parent / "web", "node")
