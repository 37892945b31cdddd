"""Times each piece of work in the runtime and in onnxruntime-web, on one device, once their outputs agree."""

import argparse
import json
import logging
import shutil

from webpack_lora.oracle.upstream import quietly

from ..drivers import DIST, DRIVERS, WEB, compile_module, driving
from . import chat, klein, matmul
from .contest import FILES, hold

PEER = WEB / "bench" / "node_modules" / "onnxruntime-web"
# Its native WebGPU back end. The older JavaScript one has no 8-bit MatMulNBits.
PEER_FILES = ("ort.webgpu.min.mjs", "ort-wasm-simd-threaded.asyncify.mjs", "ort-wasm-simd-threaded.asyncify.wasm")
WORKS = {
    "matmul": matmul.works,
    "picture": klein.picture,
    "block": klein.block,
    "decoder": klein.decoder,
    "chat": chat.works,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=list(WORKS), help=f"any of {', '.join(WORKS)}")
    parser.add_argument("--driver", choices=DRIVERS, default="chromium")
    arguments = parser.parse_args()
    if unknown := set(arguments.works) - WORKS.keys():
        parser.error(f"there is no work named {unknown.pop()}")
    ours, _ = (compile_module(WEB / "bench" / name) for name in ("ours.ts", "peer.ts"))
    (DIST / "ort").mkdir(exist_ok=True)
    for name in PEER_FILES:
        shutil.copy(PEER / "dist" / name, DIST / "ort")
    with driving(arguments.driver, ours) as call:
        device = call("device", None)
    version = json.loads((PEER / "package.json").read_bytes())["version"]
    print(f"{device['name']}, through {arguments.driver}; onnxruntime-web {version}")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        for name in arguments.works:
            shutil.rmtree(FILES, ignore_errors=True)
            FILES.mkdir()
            with quietly():
                for work in WORKS[name](device["software"]):
                    hold(work, arguments.driver, device["hasFloat16"])
    finally:
        shutil.rmtree(FILES)


if __name__ == "__main__":
    main()
