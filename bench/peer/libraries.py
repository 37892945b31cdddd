"""The scripts that the contests run: each side's own, and the peers' libraries."""

import json
import os
import shutil
from pathlib import Path

import playwright

from ..drivers import DIST, WEB, compile_module

_PACKAGES = WEB / "bench" / "node_modules"
_LIBRARIES = {
    # Its native WebGPU back end. The older JavaScript one has no 8-bit MatMulNBits.
    "onnxruntime-web": {
        f"ort/{name}": f"dist/{name}"
        for name in (
            "ort.webgpu.min.mjs",
            "ort-wasm-simd-threaded.asyncify.mjs",
            "ort-wasm-simd-threaded.asyncify.wasm",
        )
    },
    "@wllama/wllama": {"wllama/index.min.mjs": "esm/index.min.js", "wllama/wllama.wasm": "esm/wasm/wllama.wasm"},
}
_SIDES = ("ours", "peer", "wllama")
FILES = [*(f"{side}.js" for side in _SIDES), *(name for files in _LIBRARIES.values() for name in files)]
NODE = Path(playwright.__path__[0], "driver", "node")
"""Playwright's own, since wllama needs the WebAssembly of Node 25 or later."""


def install() -> str:
    """Puts them in web/dist, and returns the peers' versions."""
    os.environ["PATH"] = os.pathsep.join([str(NODE.parent), os.environ["PATH"]])
    for side in _SIDES:
        compile_module(WEB / "bench" / f"{side}.ts")
    for package, files in _LIBRARIES.items():
        for name, source in files.items():
            (DIST / name).parent.mkdir(exist_ok=True)
            shutil.copy(_PACKAGES / package / source, DIST / name)
    return ", ".join(
        f"{name} {json.loads((_PACKAGES / name / 'package.json').read_bytes())['version']}" for name in _LIBRARIES
    )
