// Our side. The picture and the reply go through the public API.

import { autoencoder } from "../src/families/diffusion/vae.ts";
import { chunksOf } from "../src/families/flux2/chunks.ts";
import { klein } from "../src/families/flux2/klein.ts";
import { positions, singleStream, transformer } from "../src/families/flux2/transformer.ts";
import { encode, layout, network } from "../src/families/whisper/network.ts";
import { describeAdapter, findAdapter } from "../src/gpu/adapter.ts";
import type { Gpu } from "../src/gpu/gpu.ts";
import { chunkCols, type SplitTensor, type Tensor } from "../src/gpu/tensor.ts";
import { load } from "../src/index.ts";
import { ForwardContext } from "../src/model/context.ts";
import { Weights } from "../src/model/weights.ts";
import { linear } from "../src/ops/matmul/linear.ts";
import { opsOn } from "../src/ops/ops.ts";
import { TUNABLE_OPS } from "../src/ops/tunables.ts";
import { INT8 } from "../src/schemes/int8.ts";
import { uploadMatrix } from "../src/schemes/matrix.ts";
import { sha256 } from "../src/support/checksums.ts";
import { openTunedGpu } from "../src/tuning/tune.ts";
import { Folder } from "../src/weights/folder.ts";
import { fetchSite } from "../src/weights/site.ts";
import { addressOf, entered, file, repeated, replying, type Side, type Task } from "./contest.ts";

type Work = () => Promise<Tensor | SplitTensor>;

async function onGpu({ feeds }: Task, begin: (gpu: Gpu, inputs: Record<string, Tensor>) => Promise<Work>) {
  const gpu = await openTunedGpu(await findAdapter(), TUNABLE_OPS);
  const inputs = {};
  for (const [name, { dims }] of Object.entries(feeds)) {
    const values = new Float32Array(await file(`${name}.bin`));
    inputs[name] = gpu.upload(values, values.length / dims.at(-1), dims.at(-1));
  }
  const work = await begin(gpu, inputs);
  return {
    output: () => gpu.scopeAsync(async () => gpu.read(await work())),
    time: repeated(
      () => gpu.scopeAsync(async () => void (await work())),
      () => gpu.finish(),
    ),
  };
}

async function packedKlein(gpu: Gpu) {
  const record = { folder: "weights", sha256: await sha256(new Uint8Array(await file("weights/manifest.json"))) };
  const folder = await Folder.open(addressOf(""), record, "web-weights");
  const config = folder.manifest.model;
  const weights = new Weights(gpu, folder, klein.layout(config));
  return { transformer: transformer(weights, config.transformer), vae: autoencoder(weights, config.vae) };
}

const SIDES: Record<Task["kind"], (task: Task) => Promise<Side>> = {
  matmul: (task) =>
    onGpu(task, async (gpu, { x }) => {
      const [values, scales] = [new Int8Array(await file("steps.bin")), new Float32Array(await file("scales.bin"))];
      const matrix = uploadMatrix(gpu, { scheme: INT8, planes: [values], scales, rows: scales.length, cols: x.cols });
      return async () => linear(gpu, x, { matrix });
    }),
  block: (task) =>
    onGpu(task, async (gpu, { x, modulation }) => {
      const { config, single } = (await packedKlein(gpu)).transformer;
      const weights = await single[0].weights(undefined);
      const ops = opsOn(gpu);
      const chunks = chunksOf(ops, x.cols + config.mlp_width, [x]);
      const angles = positions(ops, config, x.rows, []);
      const parts = chunks.map(({ input }) => input);
      return async () => singleStream(ops, config, weights, angles, { parts }, modulation);
    }),
  decoder: (task) =>
    onGpu(task, async (gpu, { x }) => {
      const [{ vae }, [height, width]] = [await packedKlein(gpu), task.feeds.x.dims];
      return () => vae.decode(new ForwardContext(gpu), x, { width, height });
    }),
  async picture({ prompt }) {
    const model = await load(addressOf("site/site.json"));
    let painted = 0;
    // A prompt that is the last one's would not be encoded again.
    const paint = () => model.generate({ prompt: prompt + " ".repeat(painted++ % 2) });
    return {
      output: async () => Float32Array.from((await paint()).data).filter((_, i) => i % 4 < 3),
      time: repeated(paint, async () => {}),
    };
  },
  async chat({ prompt, decoded, adapted }) {
    const model = await load(addressOf("site/site.json"));
    if (!adapted) await model.setAdapters({});
    const measuring = { onPrompt() {} };
    return replying(async (onToken) => {
      for await (const _ of model.stream({ prompt, maxNewTokens: decoded + 1, onToken, measuring }));
    });
  },
  "speech encoder": (task) =>
    onGpu(task, async (gpu, { features }) => {
      const site = addressOf("site/site.json");
      const folder = await Folder.open(site, (await fetchSite(site)).base, "web-weights");
      const config = folder.manifest.model;
      const [context, model] = [new ForwardContext(gpu), network(new Weights(gpu, folder, layout(config)), config)];
      const all = gpu.persistent(features.rows / 2, 2 * config.decoder_layers * config.width);
      return async () => {
        const given = context.ops.copy(features, gpu.empty(features.rows, features.cols));
        await encode(context, model, given, chunkCols(all, config.decoder_layers));
        return all;
      };
    }),
  async "speech decoder"({ decoded }) {
    const [model, audio] = [await load(addressOf("site/site.json")), new Float32Array(await file("samples.bin"))];
    await model.setAdapters({});
    const { output, time } = replying((onToken) =>
      model.transcribe({ audio, language: "en", maxNewTokens: decoded + 1, measuring: { onToken }, oneWindow: true }),
    );
    return { output, time: async () => ({ decoding: (await time()).decoding }) };
  },
};

export async function device() {
  const adapter = await findAdapter();
  return { ...describeAdapter(adapter), hasFloat16: adapter.features.has("shader-f16") };
}

export const { prepare, output, time } = entered((task: Task) => SIDES[task.kind](task));
