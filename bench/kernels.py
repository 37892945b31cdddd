"""Each kernel's speed at klein-4B's sizes: those of a 512-pixel picture on a GPU, and smaller on a software one."""

import argparse

from .drivers import DRIVERS, WEB, compile_module, driving

WIDTH, HEADS, HEAD_DIM, RANK = 3072, 24, 128, 64
MATRICES = ((WIDTH, WIDTH), (6 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--driver", choices=DRIVERS, default="chromium")
    with driving(parser.parse_args().driver, compile_module(WEB / "bench" / "kernels.ts")) as call:
        device = call("device", None)
        print(device["name"])
        tokens, side = (128, 64) if device["software"] else (1536, 512)

        def show(label: str, name: str, sizes: list[int], amount: int, unit: str) -> float:
            milliseconds: float = call("time", {"name": name, "sizes": sizes})
            print(f"  {label:44} {milliseconds:9.3f} ms {amount / milliseconds / 1e6:9.1f} {unit}", flush=True)
            return milliseconds

        for outputs, inputs in MATRICES:
            sizes, operations = [tokens, outputs, inputs], 2 * tokens * outputs * inputs
            plain = show(f"matmul {tokens} x {outputs} x {inputs}", "linear", [*sizes, 0], operations, "GFLOP/s")
            adapted = call("time", {"name": "linear", "sizes": [*sizes, RANK]})
            print(f"    with a rank-{RANK} adapter: {adapted / plain - 1:+.1%}")
        outputs, inputs = MATRICES[1]
        show(f"matmul 1 x {outputs} x {inputs}", "linear", [1, outputs, inputs, 0], outputs * inputs, "GB/s")
        for count, heads, head_dim in ((tokens, HEADS, HEAD_DIM), ((side // 8) ** 2, 1, 512)):
            label, operations = f"attention, {count} tokens, {heads} x {head_dim}", 4 * count**2 * heads * head_dim
            show(label, "attention", [count, heads, head_dim], operations, "GFLOP/s")
        for pixels, channels in ((side // 4, 512), (side, 128)):
            label, values = f"{pixels} x {pixels} x {channels}", pixels**2 * channels
            show(f"convolution {label}", "conv", [pixels, channels], 18 * values * channels, "GFLOP/s")
            show(f"group norm {label}", "groupNorm", [pixels, channels], 8 * values, "GB/s")
        show(f"layer norm {tokens} x {WIDTH}", "norm", [tokens, WIDTH], 8 * tokens * WIDTH, "GB/s")


if __name__ == "__main__":
    main()
