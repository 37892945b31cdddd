/** Lends buffers to nested scopes, so that model code never frees anything and each step reuses the last one's. */
export class Pool {
  /** By size, in order of creation: the same requests then get the same buffers, and so the same bind groups. */
  private readonly buffers = new Map<number, GPUBuffer[]>();
  /** The depth of the scope that holds each lent buffer. */
  private readonly lent = new Map<GPUBuffer, number>();
  private depth = 0;

  constructor(private readonly create: (bytes: number) => GPUBuffer) {}

  take(bytes: number): GPUBuffer {
    let buffer = this.buffers.get(bytes)?.find((candidate) => !this.lent.has(candidate));
    if (!buffer) {
      buffer = this.create(bytes);
      // Looked up again, since making room for it may have drained the pool.
      this.buffers.set(bytes, [...(this.buffers.get(bytes) ?? []), buffer]);
    }
    this.lent.set(buffer, this.depth);
    return buffer;
  }

  enter(): void {
    this.depth++;
  }

  /** Takes back the scope's buffers, except `kept`, which pass to the scope around it. */
  leave(kept: readonly GPUBuffer[]): void {
    for (const [buffer, depth] of this.lent) {
      if (depth < this.depth) continue;
      if (kept.includes(buffer)) this.lent.set(buffer, this.depth - 1);
      else this.lent.delete(buffer);
    }
    this.depth--;
  }

  giveBack(buffer: GPUBuffer): void {
    this.lent.delete(buffer);
  }

  get idleBytes(): number {
    return [...this.buffers.values()].flat().reduce((sum, each) => sum + (this.lent.has(each) ? 0 : each.size), 0);
  }

  /** Forgets the buffers that are not lent, and returns them to be destroyed. */
  drain(): GPUBuffer[] {
    const idle: GPUBuffer[] = [];
    for (const [bytes, sized] of this.buffers) {
      idle.push(...sized.filter((buffer) => !this.lent.has(buffer)));
      this.buffers.set(
        bytes,
        sized.filter((buffer) => this.lent.has(buffer)),
      );
    }
    return idle;
  }
}
