// The steps of one run.
import type { StepReport, TrainOptions } from "../api.ts";
import type { Gpu } from "../gpu/gpu.ts";
import type { ForwardContext } from "../model/context.ts";
import type { Weights } from "../model/weights.ts";
import { Batches, seedFor } from "./batches.ts";
import type { Checkpoints } from "./checkpoints.ts";
import type { Factors } from "./factors.ts";
import type { Objective } from "./objective.ts";
import { Parameters } from "./parameters.ts";
import { TrainingPass } from "./pass.ts";
import { learningRateAt } from "./schedules.ts";
import type { Settings } from "./settings.ts";

/** A checkpoint is due after the steps or the seconds, unless checkpoints would then take much of the time. */
const BETWEEN_CHECKPOINTS = { steps: 5, seconds: 5, timesItsCost: 5 };
/** Of the budget. Above it, blocks are computed again in the backward pass. */
const SHARE_FOR_ACTIVATIONS = 0.5;
/** Between two measurements of the held-out examples, at least this many times their number are trained on. */
const TRAINED_PER_HELD_OUT = 2;
const MAX_MEASUREMENTS = 40;
/** Below this, a gradient may be too small for float32 because all has been learnt. */
const LARGEST_CONVERGED_LOSS = 0.01;

export interface Run extends Pick<TrainOptions, "signal" | "onStep" | "stopAfter"> {
  readonly gpu: Gpu;
  readonly weights: Weights;
  readonly objective: Objective;
  readonly settings: Settings;
  readonly start: Factors;
  readonly checkpoints: Checkpoints;
  /** It is for the tests, and is given each step's gradients before clipping. */
  readonly onGradients?: ((gradients: Factors) => void) | undefined;
}

export interface Outcome {
  readonly factors: Factors;
  readonly reports: readonly StepReport[];
  readonly problem: string | null;
}

class Loop {
  private readonly batches: Batches;
  private reports: StepReport[] = [];
  private saved = { steps: 0, at: performance.now(), took: 0 };
  private activationBudget: number;

  constructor(
    private readonly run: Run,
    private readonly parameters: Parameters,
  ) {
    this.batches = new Batches(run.objective.lossWeights.length, run.settings);
    this.activationBudget = SHARE_FOR_ACTIVATIONS * run.gpu.memory.budget;
  }

  async takeSteps(context: ForwardContext): Promise<Outcome> {
    const { objective, settings, checkpoints, onStep, stopAfter = Infinity } = this.run;
    const checkpoint = await checkpoints.find();
    if (checkpoint) this.parameters.restore(checkpoint.state);
    this.reports = [...(checkpoint?.reports ?? [])];
    this.saved.steps = this.reports.length;
    for (const [i, report] of this.reports.entries()) onStep?.(i + 1, settings.steps, report);

    const last = Math.min(settings.steps, stopAfter);
    if (this.reports.length < last) await objective.prepare?.(context);
    while (this.reports.length < last) {
      const report = await this.step(this.reports.length);
      if (typeof report === "string") return this.lastGoodStep(report, this.reports.length + 1);
      this.reports.push(report);
      onStep?.(this.reports.length, settings.steps, report);
      if (this.checkpointIsDue()) await this.save();
    }
    const factors = await this.parameters.factors("values");
    // No later step has tried the last update.
    const finite = [...factors.values()].every(
      ({ down, up }) => down.every(Number.isFinite) && up.every(Number.isFinite),
    );
    return finite
      ? { factors, reports: this.reports, problem: null }
      : this.lastGoodStep("The update overflowed", last);
  }

  async save(): Promise<void> {
    if (this.reports.length === this.saved.steps) return;
    const [began, { places }] = [performance.now(), this.parameters];
    await this.run.checkpoints.save({ reports: [...this.reports], places, state: await this.parameters.save() });
    this.saved = { steps: this.reports.length, at: performance.now(), took: performance.now() - began };
  }

  private checkpointIsDue(): boolean {
    const { steps, seconds, timesItsCost } = BETWEEN_CHECKPOINTS;
    const elapsed = performance.now() - this.saved.at;
    const enough = this.reports.length >= this.saved.steps + steps || elapsed >= 1000 * seconds;
    return enough && elapsed >= timesItsCost * this.saved.took;
  }

  /** If the numbers have overflowed, it changes nothing and says how. */
  private async step(index: number): Promise<StepReport | string> {
    const { settings, signal, onGradients } = this.run;
    signal?.throwIfAborted();
    const began = performance.now();
    const loss = await this.accumulate(index);
    const norm = await this.parameters.gradientNorm();
    if (!Number.isFinite(loss + norm)) return "The loss or its gradient was not finite";
    // RMSNorm turns activations whose squares overflow into zeros, which leaves a finite loss that can never fall.
    if (norm === 0 && loss > LARGEST_CONVERGED_LOSS) return "The activations overflowed and left no gradient";
    onGradients?.(await this.parameters.factors("gradients"));
    this.parameters.update(index + 1, learningRateAt(settings, index), norm);

    const { heldOut } = this.batches;
    const { steps, batchSize } = settings;
    const interval = Math.ceil(Math.max((TRAINED_PER_HELD_OUT * heldOut.length) / batchSize, steps / MAX_MEASUREMENTS));
    const measures = heldOut.length > 0 && (index % interval === 0 || index + 1 === steps);
    // The update has been made, so a pause must not leave the step uncounted.
    const heldOutLoss = measures
      ? await this.meanLoss(heldOut, false, -1).catch((error) => (signal?.aborted ? NaN : Promise.reject(error)))
      : NaN;
    return { loss, ...(Number.isFinite(heldOutLoss) && { heldOutLoss }), seconds: (performance.now() - began) / 1000 };
  }

  private async accumulate(index: number): Promise<number> {
    this.parameters.clearGradients();
    try {
      return await this.meanLoss(this.batches.at(index), true, index);
    } catch (error) {
      // The budget has run out, perhaps only because of the activations that were kept.
      if (!(error instanceof RangeError) || this.activationBudget === 0) throw error;
      this.activationBudget = 0;
      return this.accumulate(index);
    }
  }

  /** One example at a time, so that memory does not depend on the batch. */
  private async meanLoss(examples: readonly number[], needsGradients: boolean, index: number): Promise<number> {
    const { gpu, weights, objective, settings, signal } = this.run;
    const scale = 1 / examples.reduce((sum, example) => sum + (objective.lossWeights[example] as number), 0);
    let mean = 0;
    for (const example of examples) {
      // Idle buffers from examples of other lengths are then the first to go.
      gpu.keptFor = "training";
      const pass = new TrainingPass(gpu, {
        signal,
        needsGradients,
        activationBudget: this.activationBudget,
        trainedIn: this.parameters.trainedIn,
      });
      try {
        mean += await gpu.scopeAsync(async () => {
          const read = await objective.loss(pass, example, { scale, seed: seedFor(settings.seed, index, example) });
          await pass.backward();
          return read();
        });
      } finally {
        weights.release();
      }
    }
    return mean;
  }

  /** The last update led here, so it is undone. */
  private async lastGoodStep(cause: string, failed: number): Promise<Outcome> {
    const reports = this.reports.slice(0, -1);
    const advice =
      this.reports.length === 0 ? "Turn other adapters off, or lower their strengths." : "Lower the learning rate.";
    const problem = `${cause} at step ${failed}, so training stopped. ${advice}`;
    return { factors: await this.parameters.factors("previous"), reports, problem };
  }
}

/** Goes on from the run's checkpoint, if it has one. It is one job, which restores the GPU's tuning when it ends. */
export async function runSteps(run: Run, context: ForwardContext): Promise<Outcome> {
  const { gpu, weights, start, signal, checkpoints } = run;
  gpu.releaseKept();
  // Small gradients would vanish in float16.
  Object.assign(gpu.tuning, { precision: "float32", roundsBuffers: true });
  const parameters = new Parameters(gpu, weights.layers, start);
  const loop = new Loop(run, parameters);
  try {
    return await loop.takeSteps(context);
  } catch (error) {
    if (signal?.aborted) await loop.save();
    throw error;
  } finally {
    await checkpoints.settled();
    parameters.dispose();
    gpu.keptFor = undefined;
    gpu.releaseIdle();
  }
}
