/**
 * How `webpack-lora verify` looks inside. It is not public, but verify must still drive sites that earlier releases
 * built, so its fields may only grow.
 */
export interface Probe {
  /** Is given the prompt's tokens, then the output of each block. The pass goes on from any values that it returns. */
  record(name: string, values: Float32Array, cols: number): Promise<Float32Array | undefined> | undefined;
  /** Tokens that a language model must follow in place of its own choices. */
  readonly forced?: readonly number[];
  /** In place of the site's. */
  readonly promptLength?: number;
  /** Allows float16 where the device uses it. */
  readonly float16?: boolean;
  /** Allows int8 too. */
  readonly int8?: boolean;
  /** A GPU's choice of tiles is for large products, and a probe takes it for all. This asks for the small ones' instead. */
  readonly smallTiles?: boolean;
  /** Is called where those would be other tiles. */
  onLargeTiles?(): Promise<void>;
}
