// How a device's convolution is checked and chosen.
import { precisionOf } from "../../tuning/precision.ts";
import { dot, evenlySpaced, sampleFloats, worstError } from "../../tuning/sample-values.ts";
import { chosenVariant, type TrialSetup, type Tunable } from "../../tuning/tunable.ts";
import { MATMUL } from "../matmul/variants.ts";
import { asFeatureMap, type PixelTransform } from "../shared/feature-map.ts";
import { avoidsBarriers } from "../shared/reduction.ts";
import { copy } from "../weighted-sum/weighted-sum.ts";
import { conv, uploadConv } from "./conv.ts";
import { CONVOLUTION, type ConvolutionVariant, PATCH } from "./variants.ts";

/** The host checks this many pixels, evenly spaced, so that a large trial does not take it long. */
const MAX_CHECKED = 200;

function convolutionTrial(width: number, height: number, inputs: number, outputs: number): TrialSetup {
  return (gpu, temporary) => {
    const x = sampleFloats(width * height * inputs, 1);
    const weight = sampleFloats(outputs * inputs * 9, 2);
    const matrix = temporary(() => uploadConv(gpu, weight, new Float32Array(outputs)));
    const uploaded = () => asFeatureMap(gpu.upload(x, width * height, inputs), { width, height });
    const features = uploaded();
    // It stands for a group norm, after which an input may be narrowed.
    const norm: PixelTransform = (from, into) => void copy(gpu, from, into);

    function expectedPixel(pixel: number): Float64Array {
      const around = Float64Array.from({ length: inputs * 9 }, (_, i) => {
        const [col, line] = [(pixel % width) + (i % 3) - 1, Math.floor(pixel / width) + Math.floor((i % 9) / 3) - 1];
        return col < 0 || col >= width ? 0 : (x[(line * width + col) * inputs + Math.floor(i / 9)] ?? 0);
      });
      return Float64Array.from({ length: outputs }, (_, output) => dot(around, weight, output * around.length));
    }
    const checked = evenlySpaced(width * height, MAX_CHECKED).map((pixel) => ({
      start: pixel * outputs,
      expected: expectedPixel(pixel),
    }));

    return {
      run: () => conv(gpu, features, matrix, { norm }),
      async error() {
        const result = await gpu.scopeAsync(() => gpu.read(conv(gpu, uploaded(), matrix, { norm })));
        // Otherwise the next variant would get this one's result in its buffer, and could pass by writing nothing.
        gpu.releaseIdle();
        return worstError(result, checked);
      },
    };
  };
}

/** Every variant has whole tiles and partial ones at this size. */
const UNEVEN = convolutionTrial(19, 10, 12, 67);
const SIZES = [
  convolutionTrial(16, 16, 32, 64),
  convolutionTrial(64, 64, 64, 128),
  convolutionTrial(128, 128, 128, 128),
];

export const convolutionTuning: Tunable<ConvolutionVariant> = {
  ...CONVOLUTION,
  definition: PATCH,
  candidates: ({ float16 }) => [
    "gather",
    "patches",
    ...(float16 ? (["gather-float16", "patches-float16"] as const) : []),
  ],
  fallback: () => "gather",
  async choose(race, candidates) {
    // The patches need barriers, and the matmul has been checked.
    if (avoidsBarriers(race.gpu)) return "gather";
    const matmulInFloat16 = precisionOf(chosenVariant(race.gpu, MATMUL)) === "float16";
    const distinct = candidates.filter((variant) => variant !== "gather-float16" || matmulInFloat16);
    return race.fastest(await race.timeAtSuitableSize(SIZES, await race.check(UNEVEN, distinct)));
  },
};
