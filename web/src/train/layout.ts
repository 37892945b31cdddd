// How all layers' factors lie in one array of floats. Browsers store checkpoints in this layout, so it must stay.
// A layer has A and then B transposed, each with its rows padded to a multiple of four.
import { restride, roundUp } from "../gpu/tensor.ts";
import type { Factors, LayerFactors } from "./factors.ts";

export interface ParameterSlot {
  readonly name: string;
  readonly rank: number;
  readonly alpha: number;
  readonly inputs: number;
  readonly outputs: number;
  readonly downAt: number;
  readonly upAt: number;
  readonly end: number;
}

export function placesOf(factors: Factors): ParameterSlot[] {
  let end = 0;
  return [...factors].map(([name, { rank, alpha, down, up }]) => {
    const [inputs, outputs] = [down.length / rank, up.length / rank];
    const [downAt, upAt] = [end, end + rank * roundUp(inputs, 4)];
    end = upAt + rank * roundUp(outputs, 4);
    return { name, rank, alpha, inputs, outputs, downAt, upAt, end };
  });
}

function transpose(values: Float32Array, rows: number): Float32Array {
  const cols = values.length / rows;
  return values.map((_, i) => values[(i % rows) * cols + Math.floor(i / rows)] as number);
}

export function flatten(places: readonly ParameterSlot[], factors: Factors): Float32Array {
  const all = new Float32Array(places.at(-1)?.end ?? 0);
  for (const { name, rank, inputs, outputs, downAt, upAt } of places) {
    const { down, up } = factors.get(name) as LayerFactors;
    all.set(restride(down, rank, inputs, inputs, roundUp(inputs, 4)), downAt);
    all.set(restride(transpose(up, outputs), rank, outputs, outputs, roundUp(outputs, 4)), upAt);
  }
  return all;
}

export function unflatten(places: readonly ParameterSlot[], all: Float32Array): Factors {
  return new Map(
    places.map(({ name, rank, alpha, inputs, outputs, downAt, upAt, end }) => {
      const rowsOf = (from: number, to: number, cols: number) =>
        restride(all.slice(from, to), rank, cols, roundUp(cols, 4), cols);
      return [
        name,
        { rank, alpha, down: rowsOf(downAt, upAt, inputs), up: transpose(rowsOf(upAt, end, outputs), rank) },
      ];
    }),
  );
}
