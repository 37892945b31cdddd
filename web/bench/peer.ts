// onnxruntime-web's side. Inputs, outputs and caches stay on the GPU, as they would in a tuned application.
import { addressOf, entered, file, repeated, replying, type Side, type Task } from "./contest.ts";

interface Setting extends Task {
  readonly graph: string;
  readonly layout: string;
  readonly capture?: boolean;
}

// Dawn for Node refuses to upload from shared memory, which is where the peer keeps everything.
if (typeof process !== "undefined") {
  const { writeBuffer } = GPUQueue.prototype;
  GPUQueue.prototype.writeBuffer = function (buffer, offset, data, start = 0, size = undefined) {
    const view = ArrayBuffer.isView(data) ? data : new Uint8Array(data);
    if (!(view.buffer instanceof SharedArrayBuffer)) return writeBuffer.call(this, buffer, offset, data, start, size);
    return writeBuffer.call(this, buffer, offset, view.slice(start, size === undefined ? size : start + size));
  };
}

// The peer counts a buffer's users in a property of it, and lets the buffer go after each run, though a captured graph
// still needs it. It keeps one whose count is NaN.
const keepingBuffers: ProxyHandler<object> = {
  set: (target, key, [handle], buffer) => Reflect.set(target, key, [handle, Number.NaN], buffer),
};
Object.setPrototypeOf(GPUBuffer.prototype, new Proxy({}, keepingBuffers));

const ort = await import(new URL("ort/ort.webgpu.min.mjs", import.meta.url).href);
ort.env.wasm.numThreads = 1;
ort.env.logLevel = "error";
ort.env.webgpu.powerPreference = "high-performance";

async function open({ graph, layout }: Setting, capture: boolean, more = {}) {
  const data = graph.replace(/onnx$/, "data");
  const session = await ort.InferenceSession.create(new Uint8Array(await file(graph)), {
    executionProviders: [{ name: "webgpu", preferredLayout: layout, validationMode: "disabled" }],
    externalData: [{ path: data, data: new Uint8Array(await (await fetch(addressOf(data))).arrayBuffer()) }],
    graphOptimizationLevel: "all",
    preferredOutputLocation: "gpu-buffer",
    enableGraphCapture: capture,
    logSeverityLevel: 3,
    ...more,
  });
  return { session, device: (await ort.env.webgpu.device) as GPUDevice };
}

function blank(device: GPUDevice, dataType: string, dims: number[]) {
  const size = Math.ceil(dims.reduce((product, each) => product * each, 1) / 4) * 16;
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  return ort.Tensor.fromGpuBuffer(device.createBuffer({ size, usage }), { dataType, dims });
}

function reader(device: GPUDevice, { gpuBuffer, size }): () => Promise<ArrayBuffer> {
  const readBack = device.createBuffer({ size: size * 4, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  return async () => {
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(gpuBuffer, 0, readBack, 0, readBack.size);
    device.queue.submit([encoder.finish()]);
    await readBack.mapAsync(GPUMapMode.READ);
    const bytes = readBack.getMappedRange().slice(0);
    readBack.unmap();
    return bytes;
  };
}

async function oneGraph(setting: Setting): Promise<Side> {
  const { session, device } = await open(setting, setting.capture ?? false);
  const feeds = {};
  for (const [name, { type, dims }] of Object.entries(setting.feeds)) {
    feeds[name] = blank(device, type, dims);
    device.queue.writeBuffer(feeds[name].gpuBuffer, 0, await file(`${name}.bin`));
  }
  const y = blank(device, "float32", session.outputMetadata[0].shape);
  const [run, read] = [() => session.run(feeds, { y }), reader(device, y)];
  const output = async () => new Float32Array(await run().then(read));
  return {
    output,
    time: repeated(setting.kind === "picture" ? output : run, () => device.queue.onSubmittedWorkDone()),
  };
}

/** Only decoding can be captured, since a captured graph has one shape. */
async function chat(setting: Setting): Promise<Side> {
  const { ids, decoded, capture = false } = setting;
  const { session: first, device } = await open(setting, false, { freeDimensionOverrides: { tokens: ids.length } });
  const { session: later } = await open(setting, capture, { freeDimensionOverrides: { tokens: 1 } });
  const caches = first.inputMetadata
    .filter(({ name }) => name.startsWith("cache"))
    .map(({ name, type, shape }) => [name, blank(device, type, shape)]);
  const token = blank(device, "int32", [1, 1, 1]);
  const outputs = { token, ...Object.fromEntries(caches.map(([name, tensor]) => [`next.${name}`, tensor])) };
  const read = reader(device, token);

  function stepper(session, count: number, captured: boolean) {
    const [given, last, total] = [[1, count], [1], []].map((dims) => blank(device, "int32", dims));
    return async (tokens: number[], length: number): Promise<number> => {
      device.queue.writeBuffer(given.gpuBuffer, 0, Int32Array.from(tokens));
      device.queue.writeBuffer(last.gpuBuffer, 0, Int32Array.of(length - 1));
      device.queue.writeBuffer(total.gpuBuffer, 0, Int32Array.of(length));
      const counted = captured ? total : new ort.Tensor("int32", Int32Array.of(length), []);
      await session.run({ ids: given, last, total: counted, ...Object.fromEntries(caches) }, outputs);
      return new Int32Array(await read())[0];
    };
  }
  const [prefill, decode] = [stepper(first, ids.length, false), stepper(later, 1, capture)];
  return replying(async (onToken) => {
    let next = await prefill(ids, ids.length);
    onToken(next);
    for (let made = 1; made <= decoded; made++) {
      next = await decode([next], ids.length + made);
      onToken(next);
    }
  });
}

export const { prepare, output, time } = entered((setting: Setting) => (setting.ids ? chat : oneGraph)(setting));
