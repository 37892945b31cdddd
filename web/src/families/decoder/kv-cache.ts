// What a language model's layers keep of the tokens so far: keys and values, or a recurrent state.
import type { Gpu } from "../../gpu/gpu.ts";
import { type ElementType, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { KeysAndValues, Ops, State } from "../../ops/ops.ts";
import { MAX_TOKENS_AT_ONCE } from "../language-model.ts";
import type { AttentionSettings } from "./config.ts";

/** RoPE's angles are written this many positions ahead, so that a step of decoding seldom uploads anything. */
const ANGLES_AHEAD = 256;

/** Where some tokens stand in their text. */
export interface CachePosition {
  /** Of the first. */
  readonly position: number;
  /** Only this many of the text's first tokens are attended to. */
  readonly visible: number;
  /** A row for each of the tokens, unless nothing turns. */
  angles(settings: AttentionSettings): Tensor | undefined;
  /** Under a window it is a ring, in which position i has row i % rows. By default its type is attention's usual one. */
  cache(layer: number, settings: AttentionSettings, type?: ElementType): KeysAndValues;
  state(name: string): State;
}

/** The place of the same tokens without the first `count`. */
export const skipping = (at: CachePosition, count: number): CachePosition => ({
  ...at,
  position: at.position + count,
  angles(settings) {
    const all = at.angles(settings);
    return all && sliceRows(all, count, all.rows - count);
  },
});

/** For a text of at most `length` tokens. `table` has a row for each position from `first` on. */
function writeAngles(ops: Ops, table: Tensor, settings: AttentionSettings, first: number, length: number): Tensor {
  const { long_rope: long, rope_scale } = settings;
  const frequencies = long && length > long.after ? long.frequencies : settings.rope_frequencies;
  // transformers rounds the angle to float32, which shows at late positions.
  const angle = (token: number, pair: number) => Math.fround((first + token) * (frequencies[pair] as number));
  return ops.writeAngles(table, angle, rope_scale);
}

/** A layer for each set of frequencies. Those that differ only in other ways share a table of angles. */
function rotations(layers: readonly AttentionSettings[]): AttentionSettings[] {
  const turning = layers.filter(({ rope_frequencies }) => rope_frequencies.length);
  return [...new Map(turning.map((settings) => [settings.rope_frequencies, settings])).values()];
}

const tableCols = (settings: AttentionSettings): number => 2 * settings.rope_frequencies.length;

/** For a text that is read at once. What a layer asks for lasts only as long as its block. */
export function wholeText(ops: Ops, layers: readonly AttentionSettings[], tokens: number): CachePosition {
  const tableFor = (each: AttentionSettings) => writeAngles(ops, ops.empty(tokens, tableCols(each)), each, 0, tokens);
  const tables = new Map(rotations(layers).map((each) => [each.rope_frequencies, tableFor(each)]));
  return {
    position: 0,
    visible: tokens,
    angles: (settings) => tables.get(settings.rope_frequencies),
    cache(_, { kv_heads, head_dim }, type = ops.attentionType()) {
      const scratch = () => ops.empty(tokens, kv_heads * head_dim, { type });
      return { keys: scratch(), values: scratch() };
    },
    state: () => ({ tensor: ops.empty, continues: false }),
  };
}

/** For a text that is continued, up to `capacity` tokens. */
export class KvCache {
  private readonly tensors = new Map<unknown, Tensor>();
  private readonly rotations: readonly AttentionSettings[];
  private position = 0;
  private anglesWritten = 0;
  /** It cannot go back to before this position, since what it knew there is overwritten. */
  private earliest = 0;
  /** The names of the recurrent states, and how many tokens have gone into them. */
  private readonly states = new Set<string>();
  private statesAt = 0;
  /** The position of each copy of the states. */
  private readonly checkpoints = new Map<string, number>();

  constructor(
    private readonly gpu: Gpu,
    layers: readonly AttentionSettings[],
    private capacity: number,
  ) {
    this.rotations = rotations(layers);
  }

  /** The place of the next tokens. */
  advance(ops: Ops, tokens: number): CachePosition {
    const { position, capacity } = this;
    const tableOf = (settings: AttentionSettings) =>
      this.kept(settings.rope_frequencies, capacity, tableCols(settings));
    const end = position + tokens;
    if (end > this.anglesWritten) {
      const [first, last] = [this.anglesWritten, Math.min(end + ANGLES_AHEAD, capacity)];
      for (const each of this.rotations) {
        writeAngles(ops, sliceRows(tableOf(each), first, last - first), each, first, capacity);
      }
      this.anglesWritten = last;
    }
    this.position = end;
    return {
      position,
      visible: end,
      angles: (settings) => (tableCols(settings) ? sliceRows(tableOf(settings), position, tokens) : undefined),
      cache: (layer, { kv_heads, head_dim, window = capacity }, type = ops.attentionType()) => {
        // The first of the new tokens still needs its whole window once the last has been written.
        const rows = Math.min(capacity, window - 1 + MAX_TOKENS_AT_ONCE);
        if (end > rows) this.earliest = Math.max(this.earliest, end - MAX_TOKENS_AT_ONCE);
        const kept = (name: string) => this.kept(`${name} ${layer}`, rows, kv_heads * head_dim, type);
        return { keys: kept("keys"), values: kept("values") };
      },
      state: (name) => {
        this.states.add(name);
        this.statesAt = end;
        return { tensor: (rows, cols) => this.kept(name, rows, cols), continues: position > 0 };
      },
    };
  }

  truncate(length: number): boolean {
    this.position = length;
    return length >= this.earliest && length >= this.statesAt;
  }

  checkpoint(ops: Ops, name: string): void {
    this.checkpoints.delete(name);
    for (const [state, copy] of this.copiesOfStates(name)) ops.copy(state, copy);
    this.checkpoints.set(name, this.position);
  }

  resume(ops: Ops, length: number, capacity: number): number {
    this.capacity = Math.max(this.capacity, capacity);
    for (const [name, position] of this.checkpoints) if (position > length) this.checkpoints.delete(name);
    if (this.truncate(length)) return length;
    const [latest] = [...this.checkpoints].sort(([, a], [, b]) => b - a);
    if (!latest) return 0;
    const [name, position] = latest;
    for (const [state, copy] of this.copiesOfStates(name)) ops.copy(copy, state);
    this.statesAt = position;
    return this.truncate(position) ? position : 0;
  }

  dispose(): void {
    this.gpu.destroyBuffers([...this.tensors.values()].map(({ buffer }) => buffer));
  }

  private copiesOfStates(checkpoint: string): [Tensor, Tensor][] {
    return [...this.states].map((name) => {
      const state = this.tensors.get(name) as Tensor;
      return [state, this.kept(`${name} at ${checkpoint}`, state.rows, state.cols)];
    });
  }

  /** One that an earlier and shorter text made grows, and keeps its rows. */
  private kept(key: unknown, rows: number, cols: number, type?: ElementType): Tensor {
    const { gpu, tensors } = this;
    const earlier = tensors.get(key);
    if (earlier && earlier.rows >= rows) return earlier;
    const tensor = gpu.persistent(rows, cols, type);
    tensors.set(key, tensor);
    if (earlier) {
      gpu.copyBuffer(earlier.buffer, tensor.buffer);
      gpu.destroyBuffers([earlier.buffer]);
    }
    return tensor;
  }
}
