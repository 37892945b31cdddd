// Which examples each step takes. It follows from the step's number alone, so a run can resume anywhere.
import { TorchGenerator } from "../support/torch-random.ts";
import type { Settings } from "./settings.ts";

/** A seed for one use of the run's own. */
export const seedFor = (seed: number, ...place: number[]): number =>
  place.reduce((mixed, each) => (Math.imul(mixed ^ (mixed >>> 15), 0x9e3779b1) + each + 1) >>> 0, seed % 2 ** 32);

function shuffled(items: readonly number[], seed: number): number[] {
  const generator = new TorchGenerator(seed);
  const drawn = items.map((item) => ({ item, draw: generator.uniform() }));
  return drawn.sort((a, b) => a.draw - b.draw).map(({ item }) => item);
}

export class Batches {
  readonly heldOut: readonly number[];
  private readonly trained: readonly number[];
  private epoch = { number: -1, order: [] as readonly number[] };

  /** Without shuffling, the last examples are the ones held out. */
  constructor(
    examples: number,
    private readonly settings: Settings,
  ) {
    const all = this.ordered([...Array(examples).keys()], -1);
    this.trained = all.slice(0, examples - settings.heldOut);
    this.heldOut = all.slice(examples - settings.heldOut);
  }

  /** `index` counts from 0. An epoch's last batch may be smaller. */
  at(index: number): readonly number[] {
    const { batchSize } = this.settings;
    const perEpoch = Math.ceil(this.trained.length / batchSize);
    const number = Math.floor(index / perEpoch);
    if (this.epoch.number !== number) this.epoch = { number, order: this.ordered(this.trained, number) };
    const first = (index % perEpoch) * batchSize;
    return this.epoch.order.slice(first, first + batchSize);
  }

  private ordered(items: readonly number[], epoch: number): readonly number[] {
    return this.settings.shuffle ? shuffled(items, seedFor(this.settings.seed, epoch)) : items;
  }
}
