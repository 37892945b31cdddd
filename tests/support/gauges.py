"""Watches what a page asks of WebGPU, from outside the runtime."""

from webpack_lora.browser.chrome import Browser

GAUGES = """
globalThis.gauges ??= (() => {
  const gauges = { held: 0, peak: 0, largest: 0, submissions: 0, uploaded: 0 };
  Object.assign(gauges, { buffers: 0, bindGroups: 0, pipelines: 0, readBacks: 0, bytesRead: 0, dispatches: 0 });
  globalThis.alive = new Set();
  const watch = ({ prototype }, name, note) => {
    const usual = prototype[name];
    prototype[name] = function (...given) {
      const result = usual.apply(this, given);
      if (result instanceof GPUBuffer) alive.add(result);
      return note.apply(this, given), result;
    };
  };
  watch(GPUDevice, "createBuffer", ({ size, usage }) => {
    gauges.buffers++;
    gauges.peak = Math.max(gauges.peak, (gauges.held += size));
    if (usage & GPUBufferUsage.STORAGE) gauges.largest = Math.max(gauges.largest, size);
  });
  watch(GPUBuffer, "destroy", function () { if (alive.delete(this)) gauges.held -= this.size; });
  watch(GPUDevice, "destroy", () => (alive.clear(), Object.assign(gauges, { held: 0, peak: 0 })));
  watch(GPUDevice, "createBindGroup", () => gauges.bindGroups++);
  for (const end of ["", "Async"]) watch(GPUDevice, `createComputePipeline${end}`, () => gauges.pipelines++);
  watch(GPUBuffer, "mapAsync", function (_mode, _at, size = this.size) {
    gauges.readBacks++;
    gauges.bytesRead += size;
  });
  watch(GPUComputePassEncoder, "dispatchWorkgroups", () => gauges.dispatches++);
  watch(GPUQueue, "submit", () => gauges.submissions++);
  watch(GPUQueue, "writeBuffer", (_buffer, _at, _data, _from, size) => { gauges.uploaded += size; });
  return gauges;
})();
"""


def tuned(monkeypatch, **tuning):
    """Makes `verify` load its site with this tuning. Returns the gauges, as they were after its last call."""
    call, seen = Browser.call, {}

    def watched(self, name, given, *rest):
        self.evaluate(f"() => {{ {GAUGES} }}")
        if name == "open":
            self.evaluate("() => { gauges.largest = gauges.submissions = 0; }")
        result = call(self, name, given | {"tuning": tuning} if name == "open" else given, *rest)
        if name != "close":
            seen.update(self.evaluate("() => gauges"))
        return result

    monkeypatch.setattr(Browser, "call", watched)
    return seen
