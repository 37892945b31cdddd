// Our int8 matmul and onnxruntime-web's MatMulNBits, on one problem. bench/matmul.py writes the files that this reads.
import { describeAdapter, findAdapter } from "../src/gpu/adapter.ts";
import { openGpu } from "../src/gpu/device.ts";
import { linear } from "../src/kernels/linear.ts";
import { uploadMatrix } from "../src/kernels/matrix.ts";
import { medianTime } from "./timing.ts";

interface Problem {
  readonly rows: number;
  readonly outputs: number;
  readonly inputs: number;
}

interface Result {
  readonly milliseconds: number;
  /** Relative L2 against NumPy in float64. */
  readonly error: number;
}

async function file(name: string): Promise<ArrayBuffer> {
  const url = new URL(name, import.meta.url);
  if (url.protocol !== "file:") return (await fetch(url)).arrayBuffer();
  const fs = "node:fs/promises";
  return new Uint8Array(await (await import(fs)).readFile(url)).buffer;
}

async function errorOf(actual: Float32Array): Promise<number> {
  const expected = new Float32Array(await file("y.bin"));
  const off = expected.reduce((sum, value, i) => sum + (value - (actual[i] as number)) ** 2, 0);
  return Math.sqrt(off / expected.reduce((sum, value) => sum + value ** 2, 0));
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

export const device = async () => describeAdapter(await findAdapter());

export async function ours({ rows, outputs, inputs }: Problem): Promise<Result> {
  const gpu = await openGpu(await findAdapter());
  const [values, scales] = [new Int8Array(await file("w.bin")), new Float32Array(await file("scales.bin"))];
  const matrix = uploadMatrix(gpu, { values, scales, rows: outputs, cols: inputs });
  const x = gpu.upload(new Float32Array(await file("x.bin")), rows, inputs);
  const into = gpu.empty(rows, outputs);
  const milliseconds = await medianTime(
    () => linear(gpu, x, { matrix }, { into }),
    () => gpu.finish(),
  );
  const error = await errorOf(await gpu.read(into));
  gpu.destroy();
  return { milliseconds, error };
}

/** Input and output stay on the GPU, as they would be in a tuned application. */
export async function peer({ rows, outputs, inputs, capture }: Problem & { capture: boolean }): Promise<Result> {
  const ort = await import(new URL("ort/ort.webgpu.min.mjs", import.meta.url).href);
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "error";
  ort.env.webgpu.powerPreference = "high-performance";
  const session = await ort.InferenceSession.create(new Uint8Array(await file("peer.onnx")), {
    executionProviders: ["webgpu"],
    preferredOutputLocation: "gpu-buffer",
    enableGraphCapture: capture,
  });
  const device: GPUDevice = await ort.env.webgpu.device;
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const [x, y] = [inputs, outputs].map((cols) => {
    const buffer = device.createBuffer({ size: rows * cols * 4, usage });
    return ort.Tensor.fromGpuBuffer(buffer, { dataType: "float32", dims: [rows, cols] });
  });
  device.queue.writeBuffer(x.gpuBuffer, 0, await file("x.bin"));
  const milliseconds = await medianTime(
    () => session.run({ x }, { y }),
    () => device.queue.onSubmittedWorkDone(),
  );

  const readBack = device.createBuffer({
    size: y.gpuBuffer.size,
    usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST,
  });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(y.gpuBuffer, 0, readBack, 0, readBack.size);
  device.queue.submit([encoder.finish()]);
  await readBack.mapAsync(GPUMapMode.READ);
  const error = await errorOf(new Float32Array(readBack.getMappedRange()));
  for (const buffer of [readBack, x.gpuBuffer, y.gpuBuffer]) buffer.destroy();
  await session.release();
  return { milliseconds, error };
}
