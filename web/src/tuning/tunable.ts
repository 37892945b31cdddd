// What an op tells the tuner, so that the tuner need know no op.
import type { Capabilities } from "../gpu/capabilities.ts";
import type { Gpu } from "../gpu/gpu.ts";
import type { Tensor } from "../gpu/tensor.ts";
import { isAllowed, withoutPrecision } from "./precision.ts";
import type { Race } from "./race.ts";

/** The variants of an op. */
export interface VariantSet<V extends string> {
  readonly name: string;
  /** It needs no feature, no workgroup memory and no barrier. It runs where nothing was chosen. */
  readonly portable: V;
  /** What runs in place of a variant whose precision is not allowed. Default: the one of that name without it. */
  float32Twin?(variant: V): V;
}

export interface Tunable<V extends string = string> extends VariantSet<V> {
  /** The kernels and their sizes. A stored choice is dropped when this changes. */
  readonly definition: unknown;
  /** The variants that a device can run. An earlier one wins a close race. */
  candidates(capabilities: Capabilities): readonly V[];
  /** The variant whose kernel runs for the shapes that do not suit this one. */
  fallback?(variant: V): V;
  /** Checks or races the candidates. The ops that were tuned before this one already run their chosen variants. */
  choose(race: Race<V>, candidates: readonly V[]): Promise<V>;
}

/** One call of an op on made-up operands, whose result the host can check. */
export interface Trial {
  /** Its floating-point operations. */
  readonly work?: number;
  run(): unknown;
  /** Runs it, and measures the result's relative error. */
  error(): Promise<number>;
}

/** Uploads a trial's operands. Weights are made inside `temporary`, which destroys them after the trial. */
export type TrialSetup = (gpu: Gpu, temporary: <T>(upload: () => T) => T) => Trial;

/** Reads what `run` writes into a blank tensor. In a reused one, a variant that wrote nothing could pass. */
export function readResult(gpu: Gpu, rows: number, cols: number, run: (into: Tensor) => Tensor): Promise<Float32Array> {
  return gpu.scopeAsync(() => gpu.read(run(gpu.upload(new Float32Array(rows * cols), rows, cols))));
}

export const float32TwinOf = <V extends string>(op: VariantSet<V>, variant: V): V =>
  op.float32Twin?.(variant) ?? (withoutPrecision(variant) as V);

export function chosenVariant<V extends string>({ tuning }: Gpu, op: VariantSet<V>): V {
  const variant = (tuning.variants[op.name] as V | undefined) ?? op.portable;
  return isAllowed(variant, tuning) ? variant : float32TwinOf(op, variant);
}
