/** Rejects as soon as the signal is aborted, and leaves the work to end by itself. */
export async function unlessAborted<T>(signal: AbortSignal | undefined, work: Promise<T>): Promise<T> {
  const ended = new AbortController();
  try {
    return await new Promise<T>((resolve, reject) => {
      if (signal?.aborted) reject(signal.reason);
      signal?.addEventListener("abort", () => reject(signal.reason), { signal: ended.signal });
      work.then(resolve, reject);
    });
  } finally {
    ended.abort();
  }
}
