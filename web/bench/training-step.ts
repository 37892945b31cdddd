// A picture model's training step against its denoising step, with made-up weights.
import { findAdapter } from "../src/gpu/adapter.ts";
import { TUNABLE_OPS } from "../src/ops/tunables.ts";
import { openTunedGpu } from "../src/tuning/tune.ts";
import { madeUpBytes, madeUpModel } from "./made-up-model.ts";

const STEPS = 4;

/** The seconds of each step but the first, which compiles the kernels. */
export async function timeSteps({ described, side, budget }) {
  const gpu = await openTunedGpu(
    await findAdapter(),
    TUNABLE_OPS,
    { memoryBudget: budget, precision: "float32" },
    undefined,
  );
  const { method, train } = await madeUpModel(gpu, described, described.settings.prompt_length, madeUpBytes);
  const [ends, steps] = [[], []];
  const onStep = () => ends.push(performance.now() / 1000);
  await method("generate")({ prompt: "", width: side, height: side, steps: STEPS, onStep });
  await train({ steps: STEPS, side }, (_step, _steps, { seconds }) => steps.push(seconds));
  return { steps: steps.slice(1), forwards: ends.slice(1).map((end, i) => end - ends[i]) };
}
