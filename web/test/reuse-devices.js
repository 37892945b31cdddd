// Makes a destroyed device serve the next request for one like it, with the pipelines that it has compiled.
// Compiling is most of what a small model costs on a software GPU, and no cache outlives a real device.
(() => {
  const idle = new Map();
  const states = new Map();

  function around({ prototype }, name, replacement) {
    const usual = prototype[name];
    prototype[name] = function (...given) {
      return replacement(usual.bind(this), this, ...given);
    };
  }

  function once(made, key, make) {
    if (!made.has(key)) made.set(key, make());
    return made.get(key);
  }

  around(GPUAdapter, "requestDevice", async (usual, _adapter, descriptor) => {
    const pool = once(idle, JSON.stringify(descriptor), () => []);
    const device = pool.pop() ?? (await usual(descriptor));
    if (!states.has(device)) states.set(device, { pool, compiled: new Map(), buffers: new Set() });
    return device;
  });
  around(GPUDevice, "createShaderModule", (usual, device, descriptor) =>
    once(states.get(device).compiled, descriptor.code, () => usual(descriptor)),
  );
  // A kernel's source fixes its layout, so its module is enough of a key.
  around(GPUDevice, "createComputePipeline", (usual, device, descriptor) =>
    once(states.get(device).compiled, descriptor.compute.module, () => usual(descriptor)),
  );
  around(GPUDevice, "createBuffer", (usual, device, descriptor) => {
    const buffer = usual(descriptor);
    states.get(device).buffers.add(buffer);
    return buffer;
  });
  around(GPUDevice, "destroy", (_usual, device) => {
    const { pool, buffers } = states.get(device);
    for (const buffer of buffers) buffer.destroy();
    buffers.clear();
    if (!pool.includes(device)) pool.push(device);
  });
  // The first has compiled the most, and so goes where the next request will find it.
  globalThis.releaseDevices = () => {
    for (const pool of idle.values()) pool.length = 0;
    for (const device of [...states.keys()].reverse()) device.destroy();
  };
})();
