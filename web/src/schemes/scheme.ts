/** One of a matrix's arrays that has a stretch for each row. */
export interface Plane {
  /** What follows the tensor's name in the manifest. */
  readonly suffix: string;
  /** The bytes that a row takes on the GPU, where it is padded with zeros. A vec4 is four of its weights. */
  rowBytes(vec4s: number): number;
}

/** How a matrix lies on the GPU, and how a kernel decodes it. A buffer holds each plane, then the scales and biases. */
export interface Scheme {
  /** As a manifest names it. */
  readonly name: string;
  readonly planes: readonly Plane[];
  /** Only quantised layers take adapters, or run in int8. Their decoded values lie within 2. */
  readonly quantised: boolean;
  /** What a row's scale is multiplied by, to undo any division in the decoding. */
  readonly scaleFactor: number;
  /**
   * WGSL that binds `w` and defines `weightRow`, `weightVec4`, `weightScale` and `weightBias`. It may read
   * `p.vec4s` and `p.partRows`. Under `wide` it also defines `weightSixteen`, and if it is quantised `weightIntegers`.
   */
  readonly source: string;
  /**
   * Where this many vec4s share a scale, the source also defines `weightGroup` and `weightInGroup`, and under `vector`
   * `prepareInputs` and `dotSixteen`.
   */
  readonly groupVec4s?: number;
}

/** `unpack4x8snorm` is the cheapest way to decode int8, and it divides by this. */
export const SNORM = 127;
