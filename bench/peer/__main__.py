"""Times each piece of work in the runtime and in a peer, on one device, once their outputs agree."""

import argparse
import logging
import shutil

from webpack_lora.oracle.upstream import quietly

from ..drivers import DRIVERS, driving
from . import chat, klein, libraries, matmul, whisper, wllama
from .contest import FILES, hold

AGAINST_ONNXRUNTIME = {
    "matmul": matmul.works,
    "picture": klein.picture,
    "block": klein.block,
    "decoder": klein.decoder,
    "chat": chat.works,
    "whisper": whisper.works,
}
WORKS = [*AGAINST_ONNXRUNTIME, "wllama"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=WORKS, help=f"any of {', '.join(WORKS)}")
    parser.add_argument("--driver", choices=DRIVERS, default="chromium")
    arguments = parser.parse_args()
    if unknown := set(arguments.works) - set(WORKS):
        parser.error(f"there is no work named {unknown.pop()}")
    versions = libraries.install()
    with driving(arguments.driver, "ours.js") as call:
        device = call("device", None)
    print(f"{device['name']}, through {arguments.driver}; {versions}")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        for name in arguments.works:
            shutil.rmtree(FILES, ignore_errors=True)
            FILES.mkdir()
            with quietly():
                if name in AGAINST_ONNXRUNTIME:
                    for work in AGAINST_ONNXRUNTIME[name](device["software"]):
                        hold(work, arguments.driver, device["hasFloat16"])
                elif device["hasFloat16"]:
                    wllama.hold(arguments.driver)
                else:
                    print("wllama needs float16, which this device lacks. Try --driver lavapipe.")
    finally:
        shutil.rmtree(FILES)


if __name__ == "__main__":
    main()
