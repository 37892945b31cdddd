/**
 * Gives a function that reads the next value, or undefined at the end. From its first call on, it keeps `count` more
 * values on their way, so that the caller's work on one overlaps the making of the next.
 */
export function readingAhead<T>(values: AsyncGenerator<T, void>, count: number): () => Promise<T | undefined> {
  const coming: Promise<IteratorResult<T, void>>[] = [];
  return async () => {
    while (coming.length <= count) {
      const next = values.next();
      // The read that reaches an error throws it. After a cancel no read comes, and it must not count as unhandled.
      next.catch(() => {});
      coming.push(next);
    }
    return (await coming.shift())?.value ?? undefined;
  };
}
