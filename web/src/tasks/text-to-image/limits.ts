// The packer has the same limits, and a test compares the two.
export const MAX_STEPS = 1000;
export const LONGEST_SIDE = 4096;

/** diffusers' limits on a reference image. */
export const REFERENCE_LIMITS = { largestArea: 1024 * 1024, shortestSide: 64, maxElongation: 8 };
