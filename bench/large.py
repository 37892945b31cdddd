"""Builds and verifies picture models at full size, with random weights, and prints time and memory."""

import argparse
import os
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from safetensors.torch import save_file
from webpack_lora.formats.folder import PackedFolder
from webpack_lora.formats.lora_i8 import BASE_FOLDER
from webpack_lora.formats.manifest import MANIFEST
from webpack_lora.support.files import LocalFiles

from .configs import MODELS, write_configs
from .pack import klein_shapes, random_factors, repeated
from .page import Quiet, new_visitor
from .processes import measured
from .random_pipeline import fill

PARTS = ("int8", "int4", "download", "calibration", "9B", "z-image-int8", "z-image-int4")
DEFAULT_PROMPT = "A red fox sleeping in a snowy birch forest at dawn, soft golden light, watercolour, highly detailed"


def visit(site: Path, picture: Path) -> None:
    """The page, streaming from the browser's storage, must paint what `run` painted."""
    with new_visitor(site) as (page, address):
        page.goto(address)
        page.get_by_label("Prompt", exact=True).fill("a fox")
        page.get_by_label("GPU memory").select_option(label="2 GB")
        # Otherwise the prompt's pieces would be fetched after the network has gone.
        page.get_by_role("switch", name="Download the whole model").check()
        start = time.perf_counter()
        page.get_by_role("button", name="and paint").click()
        page.locator("#status:has-text('Painting'), #problem:not(:empty)").wait_for()
        loaded = time.perf_counter() - start
        page.context.set_offline(True)
        outcome = page.locator("#status:has-text('Done'), #problem:not(:empty)").inner_text()
        if outcome != "Done":
            raise SystemExit(outcome)
        with page.expect_download() as download:
            page.get_by_role("link", name="Save as PNG").first.click()
        if Image.open(download.value.path()).convert("RGB").tobytes() != Image.open(picture).tobytes():
            raise SystemExit("The page's picture differs from the command line's.")
    print(f"== the page: {loaded:.0f} s to store the weights, {time.perf_counter() - start:.0f} s in all\n", flush=True)


def count_download(site: Path) -> None:
    """All that the server sends a new visitor, with no compression, up to the first picture."""
    sent: list[tuple[Path, int]] = []

    class Counting(Quiet):
        def copyfile(self, source: Any, sink: Any) -> None:
            super().copyfile(source, sink)
            sent.append((Path(source.name), source.tell()))

    base = PackedFolder(LocalFiles(site / BASE_FOLDER))
    kinds = dict.fromkeys(base.shards, "base") | {MANIFEST: "manifest"}
    kinds |= {base.shards[index]: part for part in base.on_demand for index in base.shards_of(part)}
    with new_visitor(site, Counting) as (page, address):
        page.goto(address)
        page.get_by_label("Prompt", exact=True).fill(DEFAULT_PROMPT)
        page.get_by_label("GPU memory").select_option(label="2 GB")
        label = page.get_by_role("button", name="and paint").inner_text()
        page.get_by_role("button", name=label).click()
        if (outcome := page.locator("#status:has-text('Done'), #problem:not(:empty)").inner_text()) != "Done":
            raise SystemExit(outcome)
        sizes, requests = Counter[str](), Counter[str]()
        for path, size in sent:
            inside = kinds.get(path.name, "tokenizer") if path.is_relative_to(site / BASE_FOLDER) else "page"
            kind = "adapter" if path.parent.name.startswith(f"{BASE_FOLDER}_") else inside
            sizes[kind] += size
            requests[kind] += 1
    print(f'== the first picture, after the button "{label}"')
    for kind, size in sizes.most_common():
        print(f"{kind}: {size:,} bytes in {requests[kind]} requests")
    print(
        f"in all: {sizes.total():,} bytes, and {sizes.total() - sizes['adapter']:,} without the adapter\n", flush=True
    )


def _adapter(path: Path, shapes: dict[str, tuple[int, int]]) -> Path:
    save_file(random_factors("transformer.", shapes, 64, torch.bfloat16), path)
    return path


def _copy(source: Path, target: Path) -> Path:
    """Without the source's permissions, which may be read-only."""
    for path in filter(Path.is_file, source.rglob("*")):
        (target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target / path.relative_to(source))
    return target


def shallow(model: str, published: Path, scratch: Path) -> Path:
    """A klein with every kind of block at its full width, once."""
    configs = dict(MODELS[model])
    configs["transformer/config.json"] = configs["transformer/config.json"] | {"num_layers": 1, "num_single_layers": 1}
    configs["text_encoder/config.json"] = configs["text_encoder/config.json"] | {"num_hidden_layers": 4}
    return fill(write_configs(_copy(published, scratch / f"shallow-{model}"), configs))


def klein_4b(published: Path, scratch: Path, quants: list[str]) -> None:
    base = fill(_copy(published, scratch / "klein-4b"))
    first, second = (_adapter(scratch / f"{name}.safetensors", klein_shapes()) for name in ("first", "second"))
    for quant in quants:
        flags = ["--base", base, "--quant", quant, "--rank", 64, "--alpha", 64, "--no-measure"]
        flags += ["--size", "64x64", "--prompt-length", 16, "--steps", 1]
        measured(f"build, {quant}", "build", first, *flags, "--out", scratch / "sites" / "first")
        measured(f"build with another adapter, {quant}", "build", second, *flags, "--out", scratch / "sites" / "second")
        measured(f"verify --quick, {quant}", "verify", scratch / "sites" / "second", "--quick")
        if quant == "int8":
            site, picture = scratch / "sites" / "second", scratch / "fox.png"
            measured("run, within 4 GiB", "run", site, "--prompt", "a fox", "--gpu-memory", "4GiB", "--out", picture)
            visit(site, picture)
        for folder in ("sites", "cache"):
            shutil.rmtree(scratch / folder)
    shutil.rmtree(base)


def klein_download(published: Path, scratch: Path) -> None:
    base = fill(_copy(published, scratch / "klein-4b"))
    adapter, site = _adapter(scratch / "style.safetensors", klein_shapes()), scratch / "site"
    # The length has room for all of the prompt and its template. A longer one would only add pads.
    flags = ["--quant", "int4", "--rank", 64, "--alpha", 64, "--size", "64x64", "--prompt-length", 40, "--steps", 1]
    measured("build, int4", "build", adapter, "--base", base, *flags, "--no-measure", "--out", site)
    shutil.rmtree(base)
    count_download(site)
    for folder in (site, scratch / "cache"):
        shutil.rmtree(folder)


def klein_calibration(published: Path, scratch: Path) -> None:
    base, site = fill(_copy(published, scratch / "klein-4b")), scratch / "site"
    measured("build --calibrate", "build", "--base", base, "--quant", "int4", "--calibrate", "--out", site)
    shutil.rmtree(base)
    measured("verify --quick, calibrated", "verify", site, "--quick")
    for folder in (site, scratch / "cache"):
        shutil.rmtree(folder)


def klein_9b(published: Path, scratch: Path) -> None:
    base = shallow("klein-9B", published, scratch)
    shapes = {name: shape for name, shape in klein_shapes(4096).items() if "blocks.0." in name}
    adapter = _adapter(scratch / "wide.safetensors", shapes)
    measured("build, 9B's widths", "build", adapter, "--base", base, "--alpha", 64, "--out", scratch / "wide")
    measured("verify --quick, 9B's widths", "verify", scratch / "wide", "--quick")


def z_image(published: Path, scratch: Path, quant: str) -> None:
    """Its text encoder and its tokenizer are Qwen3-4B's, like klein-4B's."""
    configs = {name: config for name, config in MODELS["Z-Image-Turbo"].items() if "text_encoder" not in name}
    base = fill(write_configs(_copy(published, scratch / "z-image"), configs))
    layer = {f"attention.to_{name}": (3840, 3840) for name in ("q", "k", "v", "out.0")}
    layer |= {"feed_forward.w1": (10240, 3840), "feed_forward.w3": (10240, 3840), "feed_forward.w2": (3840, 10240)}
    layer["adaLN_modulation.0"] = (15360, 256)
    # As ai-toolkit writes it by default.
    save_file(
        random_factors("diffusion_model.", repeated("layers", 30, layer), 32, torch.bfloat16),
        adapter := scratch / "style.safetensors",
    )
    site, flags = scratch / "z-image-site", ["--base", base, "--quant", quant, "--size", "64x64", "--steps", 1]
    measured(f"Z-Image: build, {quant}", "build", adapter, *flags, "--no-measure", "--out", site)
    shutil.rmtree(base)
    measured(f"Z-Image: verify --quick, {quant}", "verify", site, "--quick", "--gpu-memory", "3GiB")
    for folder in (site, scratch / "cache"):
        shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("published", type=Path, help="FLUX.2-klein-4B's configs and tokenizer, without its weights.")
    parser.add_argument("--only", choices=PARTS, action="append")
    options = parser.parse_args()
    if not (options.published / "model_index.json").is_file():
        parser.error(f"{options.published} has no model_index.json. docs/benchmarks.md says how to get it.")
    parts = options.only or PARTS
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WEBPACK_LORA_CACHE"] = str(Path(scratch, "cache"))
        if quants := [part for part in parts if part in ("int8", "int4")]:
            klein_4b(options.published, Path(scratch), quants)
        if "download" in parts:
            klein_download(options.published, Path(scratch))
        if "calibration" in parts:
            klein_calibration(options.published, Path(scratch))
        if "9B" in parts:
            klein_9b(options.published, Path(scratch))
        for part in parts:
            if part.startswith("z-image-"):
                z_image(options.published, Path(scratch), part.removeprefix("z-image-"))


if __name__ == "__main__":
    main()
