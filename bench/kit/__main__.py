"""Packs the benchmarks for a Linux machine that has a GPU and no network. There, `sh FOLDER/run.sh` runs them."""

import argparse
import json
import logging
import lzma
import platform
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from webpack_lora.benchmark.measure import ADAPTER_RANK, HARDWARE, SOFTWARE
from webpack_lora.formats.manifest import file_sha256
from webpack_lora.oracle.upstream import quietly
from webpack_lora.support.bundled import bundled

from ..configs import MODELS, described, shorten
from ..drivers import DIST, LAVAPIPE, WEB, compile_module
from ..peer import libraries
from .contests import write_contests

_FILTERS: dict[str, list[dict[str, int]]] = {
    "programs": [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 9}],
    "models": [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 2**23, "nice_len": 273}],
}


def _write_programs(folder: Path) -> None:
    compile_module(WEB / "bench" / "full-size.ts")
    dawn = f"node_modules/webgpu/dist/linux-{'x64' if platform.machine() == 'x86_64' else 'arm64'}/dawn.node"
    sources = {name: DIST / name for name in ("full-size.js", *libraries.FILES)}
    sources |= {name: WEB / name for name in (dawn, "node_modules/webgpu/index.js", "node_modules/webgpu/package.json")}
    sources |= {
        "node": libraries.NODE,
        "node-driver.mjs": bundled("bench/node-driver.mjs"),
        "lib/libvulkan.so.1": LAVAPIPE / "lib" / "libvulkan.so.1",
    }
    sources |= {f"kit/{file.name}": file for file in (WEB / "bench" / "kit").iterdir()}
    for name, source in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / name)
    (folder / "package.json").write_text('{"type": "module"}')
    subprocess.run(["strip", folder / "node", folder / dawn], check=True)


def _link_duplicates(folder: Path) -> None:
    """An archive holds linked files once. The tokenizers lie too far apart in it for compression to do that."""
    first_with: dict[str, Path] = {}
    for file in [path for path in folder.rglob("*") if path.is_file()]:
        if (first := first_with.setdefault(file_sha256(file), file)) != file:
            file.unlink()
            file.hardlink_to(first)


def _own_items(software: bool) -> list[dict[str, Any]]:
    sizes = SOFTWARE if software else HARDWARE
    items: list[dict[str, Any]] = [
        {"label": "The device", "share": 6, "kind": "device", "argument": {"precision": "float16"}}
    ]
    for op, name, shape in (
        ("matmul", "matmul", (sizes.tokens, sizes.width, sizes.width)),
        ("reduction", "matrix-vector", (6 * sizes.width, sizes.width)),
        ("attention", "attention", (sizes.tokens, sizes.width // 128, 128)),
        ("convolution", "convolution", (sizes.side, sizes.side, sizes.channels)),
    ):
        argument: dict[str, Any] = {"op": op, "name": name, "sizes": [*shape, ADAPTER_RANK]}
        items.append({"label": f"Each {name} at {shape}", "share": 3, "kind": "variants", "argument": argument})
    for name in ("klein-4B", "Yi-6B"):
        model = described(MODELS[name])
        side = 32 if software else 512
        model["settings"] |= {"width": side, "height": side, **({"prompt_length": 8, "steps": 2} if software else {})}
        if software:
            shorten(model)
        argument = {"described": model, "promptTokens": 8 if software else 256}
        items.append({"label": f"{name}, with made-up weights", "share": 8, "kind": "model", "argument": argument})
    for name, share in (("SmolLM2-135M", 2), ("Yi-6B", 6)):
        models = {scheme: described(MODELS[name], scheme) for scheme in ("int8", "int6", "int4")}
        for model in models.values() if software else ():
            shorten(model)
        label = f"{name} in each scheme, with made-up weights"
        items.append({"label": label, "share": share, "kind": "schemes", "argument": {"models": models}})
    return items


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--software", action="store_true", help="use sizes that a software GPU can run, to try the kit")
    arguments = parser.parse_args()
    print(f"Packing {libraries.install()}", flush=True)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    arguments.folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, quietly():
        programs, models = (Path(scratch, name) for name in _FILTERS)
        _write_programs(programs)
        models.mkdir()
        plan = [*_own_items(arguments.software), *write_contests(models, arguments.software)]
        (models / "plan.json").write_text(json.dumps(plan), "utf-8")
        _link_duplicates(models)
        for name, filters in _FILTERS.items():
            path = arguments.folder / f"{name}.tar.xz"
            with lzma.open(path, "wb", filters=filters) as file, tarfile.open(fileobj=file, mode="w") as archive:
                archive.add(Path(scratch, name), ".")
            print(f"{path}: {path.stat().st_size / 1e6:.1f} MB", flush=True)
    shutil.copy(Path(__file__).with_name("run.sh"), arguments.folder)


if __name__ == "__main__":
    main()
