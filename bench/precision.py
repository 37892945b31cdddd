"""What float16 and int8 cost, by `verify`. Chromium's software GPU has no float16, so lavapipe stands in."""

import base64
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from webpack_lora import build, verify
from webpack_lora.browser.chrome import Device
from webpack_lora.browser.drivers import Call, in_node
from webpack_lora.check.report import Report
from webpack_lora.formats.tensor import Floats
from webpack_lora.support.bundled import bundled
from webpack_lora.tasks.harness import Harness, Tracer

from . import drivers

FLOAT16 = {
    "reduction": "subgroup",
    "matmul": "tiles-64-float16",
    "attention": "tiles-32-float16",
    "convolution": "patches-float16",
}
INT8 = FLOAT16 | {"matmul": "tiles-64-int8"}


@contextmanager
def on_lavapipe() -> Iterator[Callable[..., Report]]:
    """Gives a `verify` that also takes the variants to use. Its calls share one process, and so their kernels."""
    module = drivers.WEB / "test" / "harness-in-node.mjs"
    with in_node(module, cwd=drivers.WEB, env=os.environ | drivers.lavapipe_settings()) as (runtime, node):
        yield partial(_verify, runtime, node)


@contextmanager
def _stand_in(
    runtime: str, node: Call, variants: dict[str, str], site: Path, _mirror: Path | None
) -> Iterator[SimpleNamespace]:
    tuning = {"tuning": {"variants": variants, "precision": "int8"}}

    def call(name: str, given: Any, on_message: Callable[..., None] = lambda query, body: None) -> Any:
        result = node("call", [name, given | tuning if name == "open" else given])
        for query, body in result["messages"]:
            on_message(query, base64.b64decode(body))
        return result["value"]

    with tempfile.TemporaryDirectory() as scratch:
        page = shutil.copytree(site, Path(scratch, "site")).parent
        (page / "package.json").write_text('{"type": "module"}')
        node("visit", Path(shutil.copy(bundled("harness.js"), page)).as_uri())
        yield SimpleNamespace(device=Device(runtime, "lavapipe", software=True), call=call)


def _answering_in_advance(harness: Harness, probe: dict[str, object], given: dict[str, Floats] | None = None) -> Tracer:
    """Node's messages arrive only after its call has ended."""
    answers = {name: base64.b64encode(values.tobytes()).decode() for name, values in (given or {}).items()}
    return Tracer(harness, probe | {"answers": answers})


def _verify(runtime: str, node: Call, site: Path, variants: dict[str, str], **options: Any) -> Report:
    """Node has no page to open."""
    with (
        patch.multiple(
            "webpack_lora.check.verify",
            Browser=partial(_stand_in, runtime, node, variants),
            check_page=lambda *_, works: [],
        ),
        patch("webpack_lora.check.browser_checks.Tracer", _answering_in_advance),
    ):
        return verify(site, **options)


def main() -> None:
    # LLVM would spend minutes optimising the unrolled kernels, and nothing here is timed.
    os.environ.setdefault("GALLIVM_PERF", "nopt")
    sites = drivers.WEB.parent / "site"
    failed = False
    with tempfile.TemporaryDirectory() as scratch, on_lavapipe() as verify_on_lavapipe:
        demo = build(config=sites / "demo" / "webpack-lora.toml", out=Path(scratch, "demo")).out
        pirate = build(sites / "pirate", out=Path(scratch, "pirate")).out
        jargon = build(sites / "jargon", out=Path(scratch, "jargon")).out
        chats = Path(__file__).with_name("precision-cases.json")
        for site, cases in ((demo, sites / "cases.json"), (pirate, chats), (jargon, None)):
            for variants in (FLOAT16, INT8):
                print(f"{site.name}, with {variants['matmul']}")
                for check in verify_on_lavapipe(site, variants, cases=cases).checks:
                    if check.kind in ("engine", "precision") or check.status == "failed":
                        print(f"  {check.status:7} {check.subject:44} {check.message}", flush=True)
                    # int8 is known to cost more than the rule allows, which is why a site has to ask for it.
                    expected = variants is INT8 and check.kind == "precision"
                    failed |= check.status == "failed" and not expected
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
