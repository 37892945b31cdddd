"""Our int8 matmul against onnxruntime-web's 8-bit MatMulNBits, on the same device in the same run."""

import argparse
import itertools
import json
import shutil
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from .drivers import DIST, DRIVERS, WEB, Call, compile_module, driving

PEER = WEB / "bench" / "node_modules" / "onnxruntime-web"
# Its native WebGPU back end. The older JavaScript one has no 8-bit MatMulNBits.
PEER_FILES = ("ort.webgpu.min.mjs", "ort-wasm-simd-threaded.asyncify.mjs", "ort-wasm-simd-threaded.asyncify.wasm")
# Block size and accuracy level. Level 4 rounds the activations to int8 too, which is far less exact. At level 0, only
# blocks of 32 reach its fast kernel: blocks of 128 take thirty times as long.
SETTINGS = ((32, 0), (32, 4), (128, 4))
LARGEST_ERROR = {0: 1e-4, 4: 2e-2}


def write_peer_model(rows: int, steps: NDArray[np.int8], scales: NDArray[np.float32], block: int, level: int) -> None:
    outputs, inputs = steps.shape
    weights = (steps.astype(np.int16) + 128).astype(np.uint8).reshape(outputs, -1, block)
    settings = {"K": inputs, "N": outputs, "bits": 8, "block_size": block, "accuracy_level": level}
    graph = helper.make_graph(
        [helper.make_node("MatMulNBits", ["x", "w", "s"], ["y"], None, None, "com.microsoft", None, **settings)],
        "matmul",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [rows, inputs])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [rows, outputs])],
        [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(np.repeat(scales, inputs // block), "s")],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    (DIST / "peer.onnx").write_bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def compare(call: Call, captures: tuple[bool, ...], rows: int, outputs: int, inputs: int) -> None:
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, inputs), np.float32)
    steps = random.integers(-127, 128, (outputs, inputs), np.int8)
    scales = (random.random(outputs, np.float32) + 0.5) / 1000
    y = (x.astype(np.float64) @ steps.T.astype(np.float64) * scales).astype(np.float32)
    for name, array in {"x": x, "w": steps, "scales": scales, "y": y}.items():
        (DIST / f"{name}.bin").write_bytes(array.tobytes())
    problem = {"rows": rows, "outputs": outputs, "inputs": inputs}

    def show(name: str, result: dict[str, float]) -> None:
        rate = 2 * rows * outputs * inputs / result["milliseconds"] / 1e6
        print(
            f"  {name:42} {result['milliseconds']:9.3f} ms {rate:9.2f} GFLOP/s  error {result['error']:.0e}", flush=True
        )

    print(f"{rows} x {outputs} x {inputs}")
    ours = call("ours", problem)
    show("webpack-lora", ours)
    if not ours["error"] < 1e-4:
        raise SystemExit("Our result is wrong.")
    times = []
    for (block, level), capture in itertools.product(SETTINGS, captures):
        name = f"peer, blocks of {block}, accuracy {level}{', captured' if capture else ''}"
        write_peer_model(rows, steps, scales, block, level)
        try:
            result = call("peer", {**problem, "capture": capture})
        except Exception as error:
            print(f"  {name:42} failed: {str(error).splitlines()[0][:70]}")
            continue
        show(name, result)
        if result["error"] < LARGEST_ERROR[level]:
            times.append(result["milliseconds"])
    print(f"  {min(times) / ours['milliseconds']:.2f} times as fast as the peer's best correct setting")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["256x1024x1024"], help="tokens x outputs x inputs")
    parser.add_argument("--driver", choices=DRIVERS, default="chromium")
    arguments = parser.parse_args()
    module = compile_module(WEB / "bench" / "matmul.ts")
    (DIST / "ort").mkdir(exist_ok=True)
    for name in PEER_FILES:
        shutil.copy(PEER / "dist" / name, DIST / "ort")

    def call(name: str, argument: object) -> Any:
        # Each in a fresh process, because one of the peer's sessions can break or slow the next.
        with driving(arguments.driver, module) as fresh:
            return fresh(name, argument)

    version = json.loads((PEER / "package.json").read_bytes())["version"]
    print(f"{call('device', None)['name']}, through {arguments.driver}; onnxruntime-web {version}")
    # The peer's graph capture fails under Node.
    captures = (False,) if arguments.driver == "node" else (False, True)
    for shape in arguments.shapes:
        compare(call, captures, *map(int, shape.split("x")))


if __name__ == "__main__":
    main()
