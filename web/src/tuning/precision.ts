// A variant that rounds its activations says so at the end of its name, as in `tiles-64-float16`.
import type { Precision } from "../api.ts";
import type { Tuning } from "../gpu/tuning.ts";

/** From the widest to the narrowest. */
export const PRECISIONS: readonly Precision[] = ["float32", "float16", "int8"];

/** int8 can cost over 1 dB or a KL of 0.005, so a site has to ask for it. docs/benchmarks.md has the figures. */
export const DEFAULT_PRECISION: Precision = "float16";

export const precisionOf = (variant: string): Precision =>
  PRECISIONS.find((precision) => variant.endsWith(precision)) ?? "float32";

export const withoutPrecision = (variant: string): string => variant.replace(`-${precisionOf(variant)}`, "");

export const isAllowed = (variant: string, { precision }: Pick<Tuning, "precision">): boolean =>
  PRECISIONS.indexOf(precisionOf(variant)) <= PRECISIONS.indexOf(precision);

/** Those of the variants that run now, from the widest. */
export function precisionsInUse(tuning: Tuning): Precision[] {
  const used = Object.values(tuning.variants).filter((variant) => isAllowed(variant, tuning));
  return PRECISIONS.filter((precision) => precision === "float32" || used.map(precisionOf).includes(precision));
}

export const usesFloat16 = (tuning: Tuning): boolean => precisionsInUse(tuning).includes("float16");
