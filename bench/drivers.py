"""Calls the functions of a TypeScript module in Chromium or under Node, for benchmarks and kernel tests."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

WEB = Path(__file__).parent.parent / "web"
# Tests that run side by side each have their own.
DIST = WEB / "dist" / os.environ.get("PYTEST_XDIST_WORKER", "main")
DRIVERS = ("chromium", "node")
# Node takes a minute to optimise the peer's WebAssembly. It only issues commands, so large shapes are not slowed.
_QUICK_WASM = ("--liftoff", "--no-wasm-tier-up", "--no-wasm-dynamic-tiering")

Call = Callable[[str, Any], Any]


def node(*arguments: str | Path) -> list[str]:
    return [shutil.which("node") or "node", *map(str, arguments)]


def compile_module(source: Path) -> str:
    """Bundles a module into web/dist, and returns its name there."""
    subprocess.run(node(WEB / "test" / "compile.mjs", source, DIST), check=True)
    return f"{source.stem}.js"


@contextmanager
def driving(driver: str, module: str) -> Iterator[Call]:
    if driver == "chromium":
        from webpack_lora.check.browser import Browser

        with Browser(DIST) as browser:
            script = "async ([module, name, argument]) => (await import('/site/' + module))[name](JSON.parse(argument))"
            yield lambda name, argument: browser.evaluate(script, [module, name, json.dumps(argument)])
        return

    command = node(*_QUICK_WASM, WEB / "test" / "node-driver.mjs", DIST / module)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:

        def call(name: str, argument: Any) -> Any:
            assert process.stdin and process.stdout
            print(json.dumps([name, argument]), file=process.stdin, flush=True)
            outcome = json.loads(next(line for line in process.stdout if line.startswith('{"outcome"')))["outcome"]
            if "error" in outcome:
                raise RuntimeError(outcome["error"])
            return outcome.get("value")

        yield call
