// Web Locks, which a browser may deny even where it allows storage. Firefox does in another site's frame.

/** Where locks are denied, `work` runs without one. */
export function withLock<T>(name: string, options: LockOptions, work: () => Promise<T>): Promise<T> {
  let isGranted = false;
  const whenGranted = () => {
    isGranted = true;
    return work();
  };
  return navigator.locks
    .request(name, options, whenGranted)
    .catch((error) => (isGranted || options.signal?.aborted ? Promise.reject(error) : work()));
}

/** The names of the locks that any tab holds, as far as the browser tells. */
export async function heldLocks(): Promise<string[]> {
  const { held = [] } = await navigator.locks.query().catch((): LockManagerSnapshot => ({}));
  return held.map(({ name = "" }) => name);
}
