// The power spectrum of a frame of audio, by Stockham's FFT. The usual libraries take only powers of two.

export const FRAME = 400;
export const BINS = FRAME / 2 + 1;
/** A real frame is transformed as half as many complex values, each a real part and then an imaginary one. */
const POINTS = FRAME / 2;
const RADICES = [2, 2, 2, 5, 5];

export const COS = Float64Array.from({ length: FRAME }, (_, i) => Math.cos((2 * Math.PI * i) / FRAME));
const SIN = Float64Array.from({ length: FRAME }, (_, i) => Math.sin((2 * Math.PI * i) / FRAME));
const scratch = new Float64Array(FRAME);

const at = (values: Float64Array, i: number) => values[i] as number;

/** Stores a complex value, turned clockwise by angle / FRAME of a circle. */
function storeTurned(y: Float64Array, to: number, real: number, imaginary: number, angle: number): void {
  y[to] = real * at(COS, angle) + imaginary * at(SIN, angle);
  y[to + 1] = imaginary * at(COS, angle) - real * at(SIN, angle);
}

/** Transforms values that lie evenly over x, from `from` on. Result k goes to `to + k * step`, turned by `k * angle`. */
type Butterfly = (x: Float64Array, from: number, y: Float64Array, to: number, step: number, angle: number) => void;

const butterflyOfTwo: Butterfly = (x, from, y, to, step, angle) => {
  const other = from + FRAME / 2;
  y[to] = at(x, from) + at(x, other);
  y[to + 1] = at(x, from + 1) + at(x, other + 1);
  storeTurned(y, to + step, at(x, from) - at(x, other), at(x, from + 1) - at(x, other + 1), angle);
};

const FIFTH = FRAME / 5;
// Values j and 5 - j meet the same cosine and opposite sines, and so do results k and 5 - k.
const sum = (x: Float64Array, from: number, j: number) => at(x, from + j * FIFTH) + at(x, from + (5 - j) * FIFTH);
const difference = (x: Float64Array, from: number, j: number) =>
  at(x, from + j * FIFTH) - at(x, from + (5 - j) * FIFTH);
const withCosines = (x: Float64Array, from: number, k: number) =>
  at(x, from) + at(COS, k * FIFTH) * sum(x, from, 1) + at(COS, 2 * k * FIFTH) * sum(x, from, 2);
const withSines = (x: Float64Array, from: number, k: number) =>
  at(SIN, k * FIFTH) * difference(x, from, 1) + at(SIN, 2 * k * FIFTH) * difference(x, from, 2);

const butterflyOfFive: Butterfly = (x, from, y, to, step, angle) => {
  y[to] = withCosines(x, from, 0);
  y[to + 1] = withCosines(x, from + 1, 0);
  for (let k = 1; k <= 2; k++) {
    const real = withCosines(x, from, k);
    const imaginary = withCosines(x, from + 1, k);
    const oddReal = withSines(x, from + 1, k);
    const oddImaginary = withSines(x, from, k);
    storeTurned(y, to + k * step, real + oddReal, imaginary - oddImaginary, k * angle);
    storeTurned(y, to + (5 - k) * step, real - oddReal, imaginary + oddImaginary, (5 - k) * angle);
  }
};

/** It overwrites the frame. */
export function powerSpectrum(frame: Float64Array, power: Float64Array): void {
  let [x, y, step]: [Float64Array, Float64Array, number] = [frame, scratch, 2];
  for (const radix of RADICES) {
    for (let first = 0; first < FRAME / radix; first += step) {
      for (let i = 0; i < step; i += 2) {
        if (radix === 2) butterflyOfTwo(x, first + i, y, radix * first + i, step, first);
        else butterflyOfFive(x, first + i, y, radix * first + i, step, first);
      }
    }
    [x, y, step] = [y, x, step * radix];
  }
  // A value and its mirror image give the transforms of the even samples and of the odd ones.
  for (let bin = 0; bin < BINS; bin++) {
    const own = 2 * (bin % POINTS);
    const mirror = 2 * ((POINTS - bin) % POINTS);
    storeTurned(y, 0, at(x, own + 1) + at(x, mirror + 1), at(x, mirror) - at(x, own), bin);
    const real = at(x, own) + at(x, mirror) + at(y, 0);
    const imaginary = at(x, own + 1) - at(x, mirror + 1) + at(y, 1);
    power[bin] = (real * real + imaginary * imaginary) / 4;
  }
}
