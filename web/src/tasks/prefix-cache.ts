// What the model keeps of the last conversation, so that the next turn reads only what is new.
import type { Sequence } from "../families/language-model.ts";
import type { Gpu } from "../gpu/gpu.ts";
import type { Ops } from "../ops/ops.ts";

interface Kept {
  readonly sequence: Sequence;
  /** Those that it has been given. */
  readonly tokens: readonly number[];
  /** Stands for all else that its keys and values depend on, such as the adapters. */
  readonly conditions: string;
}

export class PrefixCache {
  private kept: Kept | undefined;

  constructor(gpu: Gpu) {
    // It only saves time, so it gives way before any weights do.
    gpu.memory.reclaimers.unshift(() => this.drop());
  }

  /** The kept sequence, cut to what it shares with `tokens`. It is the caller's until it is kept again. */
  take(ops: Ops, { tokens, conditions }: Omit<Kept, "sequence">, capacity: number) {
    const { kept } = this;
    if (!kept) return undefined;
    this.kept = undefined;
    const parting = tokens.findIndex((token, i) => token !== kept.tokens[i]);
    const shared = parting < 0 ? tokens.length : parting;
    const length = kept.conditions === conditions && kept.sequence.resume?.(ops, shared, capacity);
    if (length) return { sequence: kept.sequence, length };
    kept.sequence.dispose();
    return undefined;
  }

  keep(kept: Kept): void {
    this.drop();
    this.kept = kept;
  }

  private drop(): boolean {
    const { kept } = this;
    this.kept = undefined;
    kept?.sequence.dispose();
    return kept !== undefined;
  }
}
