"""What a visitor waits for on the demo's page: the first picture, and the conversion of a klein-shaped adapter."""

import json
import statistics
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import torch
from playwright.sync_api import Page, sync_playwright
from safetensors.torch import save_file
from webpack_lora import build, pack
from webpack_lora.browser.find import find_browser
from webpack_lora.formats.manifest import MANIFEST, file_sha256
from webpack_lora.support.bundled import bundled

from .pack import klein_shapes, random_factors

RUNS = 3


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def new_visitor(site: Path, handler: type[Quiet] = Quiet) -> Iterator[tuple[Page, str]]:
    """A browser that has cached nothing, and the site's address. Its profile is on disk, as a visitor's is."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=site))
    Thread(target=server.serve_forever, daemon=True).start()
    with server, sync_playwright() as playwright, tempfile.TemporaryDirectory() as profile:
        program, flags = find_browser(playwright.chromium.executable_path), ["--enable-unsafe-webgpu"]
        with playwright.chromium.launch_persistent_context(profile, executable_path=program, args=flags) as browser:
            browser.set_default_timeout(600_000)
            yield browser.new_page(), f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def first_picture(site: Path) -> float:
    with new_visitor(site) as (page, address):
        start = time.perf_counter()
        page.goto(address)
        page.get_by_role("link", name="Save as PNG").wait_for()
        return time.perf_counter() - start


def claim_kleins_shapes(site: Path) -> None:
    """The converter reads only the base's manifest, so 7 GB of weights need not be behind it."""
    path = site / "web_weights" / MANIFEST
    manifest, record = json.loads(path.read_bytes()), json.loads((site / "site.json").read_bytes())
    manifest["entries"] = [
        {"name": f"transformer.{name}.weight.{part}", "kind": kind, "shape": shape, "shard": 0, "off": 0, "bytes": size}
        for name, (rows, cols) in klein_shapes().items()
        for part, kind, shape, size in (("q", "i8", [rows, cols], rows * cols), ("s", "f32", [rows], 4 * rows))
    ]
    path.write_text(json.dumps(manifest), "utf-8")
    record["base"]["sha256"] = file_sha256(path)
    (site / "site.json").write_text(json.dumps(record), "utf-8")


def conversion(site: Path, file: Path, expected: Path) -> float:
    with new_visitor(site) as (page, address):
        # With no GPU the page tries no picture, which that base could not paint.
        page.add_init_script("delete Navigator.prototype.gpu")
        page.goto(address)
        picker = page.locator("#own [type=file]:enabled")
        picker.wait_for()
        start = time.perf_counter()
        picker.set_input_files(file)
        outcome = page.locator("#own [role=alert]:not(:empty), #own :text('Added')").inner_text()
        seconds = time.perf_counter() - start
        if outcome != f"Added {file.stem}.":
            raise SystemExit(outcome)
        with page.expect_download() as download:
            page.get_by_role("button", name="as zip").click()
        with zipfile.ZipFile(download.value.path()) as archive:
            if any(archive.read(shard.name) != shard.read_bytes() for shard in expected.glob("*.bin")):
                raise SystemExit("The shards differ from the command line's.")
        return seconds


def main() -> None:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        site = build(config=bundled("demo/webpack-lora.toml"), out=Path(scratch, "site")).out
        print(f"The demo's first picture: {statistics.median(first_picture(site) for _ in range(RUNS)):.1f} s")
        claim_kleins_shapes(site)
        for rank in (1, 64, 256):
            file = Path(scratch, "style.safetensors")
            save_file(random_factors("transformer.", klein_shapes(), rank, torch.bfloat16), file)
            expected = pack(file, out=Path(scratch, "packed")).out
            seconds = statistics.median(conversion(site, file, expected) for _ in range(RUNS))
            print(f"Converting rank {rank}, {file.stat().st_size / 2**20:.0f} MiB: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
