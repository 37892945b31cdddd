"""Watches what a page asks of WebGPU, from outside the runtime."""

from webpack_lora.check.browser import Browser

GAUGES = """
globalThis.gauges ??= (() => {
  const gauges = { held: 0, peak: 0, largest: 0, submissions: 0, uploaded: 0 };
  const watch = ({ prototype }, name, note) => {
    const usual = prototype[name];
    prototype[name] = function (...given) { return note.apply(this, given), usual.apply(this, given); };
  };
  watch(GPUDevice, "createBuffer", ({ size, usage }) => {
    gauges.peak = Math.max(gauges.peak, (gauges.held += size));
    if (usage & GPUBufferUsage.STORAGE) gauges.largest = Math.max(gauges.largest, size);
  });
  watch(GPUBuffer, "destroy", function () { gauges.held -= this.size; });
  watch(GPUDevice, "destroy", () => Object.assign(gauges, { held: 0, peak: 0 }));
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
        result = call(self, name, given | {"tuning": tuning} if name == "open" else given, *rest)
        seen.update(self.evaluate("() => gauges"))
        return result

    monkeypatch.setattr(Browser, "call", watched)
    return seen
