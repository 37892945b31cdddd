"""Calls the functions of a JavaScript module that uses WebGPU, in a browser or under Node."""

import json
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..support.bundled import bundled
from ..support.errors import InputError
from ..tasks.harness import PageError
from .chrome import Browser

Call = Callable[[str, Any], Any]
_CALL = "async ([module, name, argument]) => (await import('/module/' + module))[name](JSON.parse(argument))"


@contextmanager
def in_browser(
    module: Path, site: Path | None = None, start: Callable[..., Browser] = Browser
) -> Iterator[tuple[str, Call]]:
    """Gives the browser's name too."""
    with start(site, module=module.parent) as browser:
        yield (
            browser.device.browser,
            lambda name, given: browser.evaluate(_CALL, [module.name, name, json.dumps(given)]),
        )


@contextmanager
def in_node(module: Path, **process_options: Any) -> Iterator[tuple[str, Call]]:
    node = shutil.which("node")
    if not node:
        raise InputError("Node was not found.\nInstall Node 20 or later, and run `npm install webgpu` in this folder.")
    version = subprocess.run([node, "--version"], capture_output=True, encoding="utf-8", check=False).stdout
    command = [node, str(bundled("bench/node-driver.mjs")), str(module)]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8", **process_options
    )

    def call(name: str, argument: Any) -> Any:
        assert process.stdin and process.stdout
        with suppress(OSError):
            print(json.dumps([name, argument]), file=process.stdin, flush=True)
        # A graphics driver may print lines of its own.
        answer = next((line for line in process.stdout if line.startswith('{"outcome"')), None)
        if answer is None:
            raise InputError(f"Node stopped with status {process.wait()}.\nUpdate the GPU's driver, or use a browser.")
        outcome = json.loads(answer)["outcome"]
        if outcome.get("code") == "MODULE_NOT_FOUND":
            raise InputError("Node has no WebGPU of its own.\nRun `npm install webgpu` in this folder.")
        if "error" in outcome:
            raise PageError(outcome["error"])
        return outcome.get("value")

    try:
        yield f"Node {version.strip().removeprefix('v')}", call
    finally:
        process.kill()
        process.communicate()
