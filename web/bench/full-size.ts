// The kit's own measurements: every variant at klein's shapes, and whole models with made-up weights.
import { device, time } from "../src/bench/main.ts";
import type { Peaks } from "../src/bench/peaks.ts";
import { TimestampProfiler } from "../src/bench/profiler.ts";
import { findAdapter } from "../src/gpu/adapter.ts";
import { capabilitiesOf } from "../src/gpu/capabilities.ts";
import { openGpu } from "../src/gpu/device.ts";
import { TUNABLE_OPS } from "../src/ops/tunables.ts";
import { TASKS } from "../src/tasks/registry.ts";
import { median } from "./kit/rounds.mjs";
import { type Described, madeUpBytes, madeUpModel } from "./made-up-model.ts";

const ROUNDS = 7;
const round = (value: number) => Number(value.toPrecision(3));
const percent = (share: number) => `${round(100 * share)}%`;

export { device };

export const candidates = async ({ op }) =>
  TUNABLE_OPS.find((each) => each.name === op).candidates(capabilitiesOf(await findAdapter()));

/** One variant on a piece of the bench's work, while the other ops keep the tuner's choice. */
export async function timeVariant({ op, variant, name, sizes, chosen }) {
  const { variants } = chosen.tuning;
  const request = {
    name,
    sizes,
    rounds: ROUNDS,
    tuning: { ...chosen.tuning, variants: { ...variants, [op]: variant } },
  };
  const line = await time(request).then(({ plain, adapted, operations, bytes }) => {
    const [milliseconds, cost] = [median(plain), median(adapted) / median(plain) - 1];
    const rates = `${round(operations / milliseconds / 1e6)} GFLOP/s, ${round(bytes / milliseconds / 1e6)} GB/s`;
    return `${round(milliseconds)} ms, ${rates}${adapted.length ? `; an adapter adds ${percent(cost)}` : ""}`;
  }, String);
  return `${variant}${variant === variants[op] ? ", chosen" : ""}: ${line}`;
}

let decoder: { model: object; profiler: TimestampProfiler; peaks: Peaks };

/** Loads a model that has a short prompt, for the next two. */
export async function openDecoder({ described, chosen }: { described: Described; chosen }) {
  const profiler = new TimestampProfiler();
  const gpu = await openGpu(await findAdapter(), { ...chosen.tuning, memoryBudget: 2 ** 35, profiler });
  const { method } = await madeUpModel(gpu, described, 8, madeUpBytes);
  decoder = { model: { device: chosen, stream: method("stream") }, profiler, peaks: chosen.peaks };
  await decodingSpeed();
}

/** In tokens a second. */
export const decodingSpeed = async () => (await TASKS.chat.measure(decoder.model, () => {})).tokens_a_second;

/** The GPU's milliseconds a token in the matrix-vector products. Profiling slows all that follows it. */
export async function productsTime() {
  const { model, profiler, peaks } = decoder;
  const { tokens } = await TASKS.chat.measure(model, () => profiler.start());
  const { kernels } = await profiler.finish(peaks);
  return kernels.find(({ name }) => name === "matmul-vector").milliseconds / tokens;
}

/** Counts the arithmetic too, whether it is timing or not. */
class CountingProfiler extends TimestampProfiler {
  operations = 0;
  override passFor(...given: Parameters<TimestampProfiler["passFor"]>) {
    this.operations += given[1].work * given[2];
    return super.passFor(...given);
  }
}

export async function wholeModel({
  described,
  promptTokens,
  chosen,
}: {
  described: Described;
  promptTokens: number;
  chosen;
}) {
  const [task, profiler, { peaks }] = [TASKS[described.pipeline], new CountingProfiler(), chosen];
  const tuning = { ...chosen.tuning, memoryBudget: 2 ** 35, profiler };
  const gpu = await openGpu(await findAdapter(), tuning);
  const { method, train, useAdapter } = await madeUpModel(gpu, described, promptTokens, madeUpBytes);
  const atSteps: number[] = [];
  const model = {
    device: chosen,
    stream: (options) => method("stream")(options),
    generate: ({ onStep, ...options }) =>
      method("generate")({ ...options, onStep: () => atSteps.push(profiler.operations) && onStep() }),
  };
  const perToken = described.entries
    .filter(({ name }) => !name.includes("embed_tokens"))
    .reduce((sum, { bytes }) => sum + bytes, 0);

  const lines = [];
  for (const adapted of [false, true]) {
    useAdapter(adapted);
    const figures = await task.measure(model, () => {});
    const share = figures.seconds_a_step
      ? `a step reaches ${percent((atSteps.at(-1) - atSteps.at(-2)) / figures.seconds_a_step / 1e9 / peaks.matmul_gflops)} of the matmul's peak`
      : `decoding reaches ${percent((perToken * figures.tokens_a_second) / 1e9 / peaks.gb_per_second)} of the bandwidth`;
    const listed = Object.entries(figures).map(([name, value]) => `${name} ${round(value)}`);
    lines.push(`${adapted ? "With" : "Without"} the adapter: ${listed.join(", ")}; ${share}`);
  }
  const seconds: number[] = [];
  useAdapter(false);
  const training = train({ steps: 4, side: described.settings.width }, (_step, _steps, report) =>
    seconds.push(report.seconds),
  );
  lines.push(await training.then(() => `A training step takes ${round(median(seconds.slice(1)))} s`, String));
  useAdapter(true);
  await task.measure(model, () => profiler.start());
  const { kernels, host_milliseconds, milliseconds } = await profiler.finish(peaks);
  const shares = kernels.map(({ name, share }) => `${name} ${percent(share)}`);
  return [...lines, `Profile: ${shares.join(", ")}, the host ${percent(host_milliseconds / milliseconds)}`];
}
