// How many floating-point operations go into one submission. A driver resets the GPU if one takes seconds, but a
// large GPU stands partly idle if a matmul is cut into pieces of few workgroups.

/** Before a GPU has been timed: a third of a second at 100 GFLOP/s, which is a weak GPU, and at 6, which is two cores. */
export const USUAL_WORK = { hardware: 2 ** 35, software: 2 ** 31 };
/** A submission of this size keeps any GPU busy. */
const MOST_WORK = 2 ** 38;
const MILLISECONDS = 100;

const bounded = (work: number): number => Math.min(Math.max(work, USUAL_WORK.software), MOST_WORK);

export const submissionWorkAt = (workInAMillisecond: number): number => bounded(workInAMillisecond * MILLISECONDS);
export const isSubmissionWork = (value: unknown): boolean => typeof value === "number" && value === bounded(value);
