// What both sides of `python -m bench.peer` share. That writes the files that they read.

export interface Task {
  readonly kind: "matmul" | "picture" | "block" | "decoder" | "chat" | "speech encoder" | "speech decoder";
  readonly feeds: Record<string, { type: "float32" | "int32"; dims: number[] }>;
  readonly prompt: string;
  /** The prompt's tokens, and how many to decode after the one that follows them. */
  readonly ids: number[];
  readonly decoded: number;
  /** Whether the reply is with the site's adapter. */
  readonly adapted?: boolean;
}

export interface Side {
  /** Does the work once. */
  output(): Promise<Float32Array>;
  /** Milliseconds, for each part of the work. */
  time(): Promise<Record<string, number>>;
}

export const addressOf = (name: string): URL => new URL(`contest/${name}`, import.meta.url);
export const file = async (name: string): Promise<ArrayBuffer> => (await fetch(addressOf(name))).arrayBuffer();

/** Milliseconds a call, from a batch long enough that waiting for the GPU does not count. */
async function timePerCall(work: () => unknown, finish: () => Promise<unknown>): Promise<number> {
  for (let calls = 1; ; calls *= 4) {
    const start = performance.now();
    for (let i = 0; i < calls; i++) await work();
    await finish();
    const elapsed = performance.now() - start;
    if (elapsed >= 200) return elapsed / calls;
  }
}

export const repeated = (work: () => unknown, finish: () => Promise<unknown>) => async () => ({
  all: await timePerCall(work, finish),
});

/** `reply` calls back with each token. */
export function replying(reply: (onToken: (id: number) => void) => Promise<void>): Side {
  return {
    async output() {
      const tokens: number[] = [];
      await reply((id) => tokens.push(id));
      return Float32Array.from(tokens);
    },
    async time() {
      const [start, marks] = [performance.now(), [] as number[]];
      await reply(() => marks.push(performance.now()));
      return { prefill: marks[0] - start, decoding: marks.at(-1) - marks[0] };
    },
  };
}

/** The functions that Python calls. The output goes as base64. */
export function entered<T extends Task>(open: (task: T) => Promise<Side>) {
  let side: Side;
  return {
    async prepare(task: T): Promise<void> {
      side = await open(task);
    },
    async output(): Promise<string> {
      const bytes = new Uint8Array((await side.output()).buffer);
      return globalThis.Buffer?.from(bytes).toString("base64") ?? bytes.toBase64();
    },
    time: () => side.time(),
  };
}
