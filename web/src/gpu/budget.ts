const GIBIBYTE = 2 ** 30;
/** It holds klein-4B's transformer. More system memory says nothing of a separate GPU's. */
const LARGEST_GIBIBYTES = 5;

/** The first guess at how much GPU memory there is, which WebGPU does not say. Only Chrome reports `deviceMemory`. */
export function defaultBudget({ deviceMemory, userAgent = "" }: { deviceMemory?: number; userAgent?: string }): number {
  // A phone closes a tab that takes too much, so there would be no error to step down from.
  if (/Android|iPhone|iPad|Mobile/.test(userAgent)) return (Math.min(deviceMemory ?? 4, 8) / 4) * GIBIBYTE;
  return Math.min(deviceMemory === undefined ? 3 : (5 / 8) * deviceMemory, LARGEST_GIBIBYTES) * GIBIBYTE;
}
