"""Runs a script beside a site's loaded model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from webpack_lora.browser.chrome import Browser

Script = Callable[..., Any]

# It counts the buffers itself, and does not take the runtime's word for them.
_PRELUDE = """
if (!globalThis.memory) {
  const memory = (globalThis.memory = { held: 0, peak: 0 });
  const [create, destroy] = [GPUDevice.prototype.createBuffer, GPUBuffer.prototype.destroy];
  GPUDevice.prototype.createBuffer = function (about) {
    memory.peak = Math.max(memory.peak, (memory.held += about.size));
    return create.call(this, about);
  };
  GPUBuffer.prototype.destroy = function () { memory.held -= this.size; destroy.call(this); };
}
Object.assign(memory, { held: 0, peak: 0 });
const runtime = await import("/site/assets/webpack-lora.js");
const model = await runtime.load("/site/site.json", { gpuMemory: given.budget, precision: "float32" });
await model.setAdapters({});
const base64 = (values) => new Uint8Array(values.buffer, values.byteOffset, values.byteLength).toBase64();
const files = [...document.querySelector("input").files];
"""


@contextmanager
def scripts_on(site: Path, *files: Path) -> Iterator[Script]:
    """Each script is a function's body. It has `model`, these `files`, and its keywords as `given`."""
    with Browser(site) as browser:
        print(f"In {browser.device}", flush=True)
        if files:
            browser.give_file(*files)
        yield lambda body, **given: browser.evaluate(
            f"async (given) => {{ {_PRELUDE} try {{ {body} }} finally {{ model.dispose(); }} }}", given
        )
