"""`verify` on a device that uses float16. Chromium's software GPU has none, so lavapipe stands in."""

import base64
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from webpack_lora import build, verify
from webpack_lora.browser.chrome import Device
from webpack_lora.browser.drivers import in_node
from webpack_lora.check.report import Report
from webpack_lora.support.bundled import bundled

from . import drivers

TUNING = {"variants": {"reduction": "subgroup", "matmul": "tiles-64-float16", "attention": "tiled"}}


@contextmanager
def _stand_in(site: Path, _mirror: Path | None) -> Iterator[SimpleNamespace]:
    with tempfile.TemporaryDirectory() as scratch:
        page = shutil.copytree(site, Path(scratch, "site")).parent
        shutil.copy(bundled("harness.js"), page)
        (page / "package.json").write_text('{"type": "module"}')
        module = Path(shutil.copy(drivers.WEB / "test" / "harness-in-node.mjs", page))
        with in_node(module, cwd=drivers.WEB, env=os.environ | drivers.lavapipe_settings()) as (runtime, node):

            def call(name: str, given: Any, on_message: Callable[..., None] = lambda query, body: None) -> Any:
                result = node("call", [name, given | {"tuning": TUNING} if name == "open" else given])
                for query, body in result["messages"]:
                    on_message(query, base64.b64decode(body))
                return result["value"]

            yield SimpleNamespace(device=Device(runtime, "lavapipe", software=True), call=call)


def verify_on_lavapipe(site: Path, **options: Any) -> Report:
    """Node has no page to open."""
    with patch.multiple("webpack_lora.check.verify", Browser=_stand_in, check_page=lambda *_, works: []):
        return verify(site, **options)


def main() -> None:
    # LLVM would spend minutes optimising the unrolled kernels, and nothing here is timed.
    os.environ.setdefault("GALLIVM_PERF", "nopt")
    with tempfile.TemporaryDirectory() as scratch:
        site = build(drivers.WEB.parent / "site" / "pirate", out=Path(scratch, "site")).out
        report = verify_on_lavapipe(site, cases=Path(__file__).with_name("float16-cases.json"))
    for check in report.checks:
        if check.kind == "engine":
            print(f"{check.subject:40} {check.figures['error']:.1e}, limit {check.limit:.0e}")
    raise SystemExit(not report.passed)


if __name__ == "__main__":
    main()
