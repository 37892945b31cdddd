// Firefox looks for finished work only every 100 ms, and at each submission: https://bugzil.la/1870699

const POLL_MILLISECONDS = 100;
/** A wait ends late by at most this share of its length, and a long one queues few submissions behind its work. */
const LATENESS = 1 / 32;

export const isFirefox = (): boolean => globalThis.navigator?.userAgent?.includes("Firefox/") ?? false;

/** Waits for the GPU. In Firefox it submits nothing, again and again, so that the end is noticed sooner. */
export async function promptly<T>(device: GPUDevice, wait: Promise<T>): Promise<T> {
  if (!isFirefox() || !globalThis.scheduler) return wait;
  const began = performance.now();
  let isWaiting = true;
  const ask = () => {
    const delay = Math.max(1, Math.round((performance.now() - began) * LATENESS));
    if (!isWaiting || delay >= POLL_MILLISECONDS) return;
    device.queue.submit([]);
    // A chain of timeouts would be held to 4 ms each.
    void scheduler.postTask(ask, { delay });
  };
  ask();
  try {
    return await wait;
  } finally {
    isWaiting = false;
  }
}

/** Returns the function that says whether the tab has been hidden since, which slows the timers above. A worker's are not. */
export function watchThrottling(): () => boolean {
  const page = isFirefox() ? globalThis.document : undefined;
  let wasHidden = page?.hidden ?? false;
  page?.addEventListener("visibilitychange", () => (wasHidden = true), { once: true });
  return () => wasHidden;
}
