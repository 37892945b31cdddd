// Whisper's log-mel spectrogram. It is made on the host in float64, since it spans 80 dB and WGSL's `sin` is coarse.
import { SAMPLE_RATE } from "../../audio/recording.ts";

export const HOP = 160;
/** A frame is a square of this side, and its transform is done along the columns and then along the rows. */
const SIDE = 20;
const FRAME = SIDE * SIDE;
const BINS = FRAME / 2 + 1;
const LEAST_POWER = 1e-10;
/** In powers of ten, below the loudest. */
const DYNAMIC_RANGE = 8;

const COS = Float64Array.from({ length: FRAME }, (_, i) => Math.cos((2 * Math.PI * i) / FRAME));
const SIN = Float64Array.from({ length: FRAME }, (_, i) => Math.sin((2 * Math.PI * i) / FRAME));
const HANN = COS.map((cos) => 0.5 - 0.5 * cos);

/** Slaney's scale, which is linear up to 1 kHz. */
const LOG_STEP = Math.log(6.4) / 27;
const toHertz = (mel: number) => (mel < 15 ? (200 * mel) / 3 : 1000 * Math.exp(LOG_STEP * (mel - 15)));
const HIGHEST_MEL = 15 + Math.log(SAMPLE_RATE / 2 / 1000) / LOG_STEP;

/** Triangles of equal area, each as its first bin and its weights from there. */
function melFilters(bands: number): { first: number; weights: number[] }[] {
  return Array.from({ length: bands }, (_, band) => {
    const [low, peak, high] = [0, 1, 2].map((i) => toHertz((HIGHEST_MEL * (band + i)) / (bands + 1))) as Triple;
    const weights = Array.from({ length: BINS }, (_, bin) => {
      const hertz = (bin * SAMPLE_RATE) / FRAME;
      return (Math.min((hertz - low) / (peak - low), (high - hertz) / (high - peak)) * 2) / (high - low);
    });
    return { first: weights.findIndex((weight) => weight > 0), weights: weights.filter((weight) => weight > 0) };
  });
}
type Triple = [number, number, number];

const [columnReal, columnImaginary] = [new Float64Array(FRAME), new Float64Array(FRAME)];

/** Cooley and Tukey's method, with one split. */
function powerSpectrum(frame: Float64Array, power: Float64Array): void {
  for (let k = 0; k <= SIDE / 2; k++) {
    for (let column = 0; column < SIDE; column++) {
      let [real, imaginary] = [0, 0];
      for (let at = column, angle = 0; at < FRAME; at += SIDE) {
        real += (frame[at] as number) * (COS[angle] as number);
        imaginary -= (frame[at] as number) * (SIN[angle] as number);
        angle += k * SIDE;
        if (angle >= FRAME) angle -= FRAME;
      }
      // The input is real, so the other half is this one's mirror.
      const [own, mirror] = [k * SIDE + column, ((SIDE - k) % SIDE) * SIDE + column];
      columnReal[own] = columnReal[mirror] = real;
      columnImaginary[mirror] = -imaginary;
      columnImaginary[own] = imaginary;
    }
  }
  for (let bin = 0; bin < BINS; bin++) {
    let [real, imaginary] = [0, 0];
    for (let at = (bin % SIDE) * SIDE, end = at + SIDE, angle = 0; at < end; at++) {
      const a = columnReal[at] as number;
      const b = columnImaginary[at] as number;
      real += a * (COS[angle] as number) + b * (SIN[angle] as number);
      imaginary += b * (COS[angle] as number) - a * (SIN[angle] as number);
      angle += bin;
      if (angle >= FRAME) angle -= FRAME;
    }
    power[bin] = real * real + imaginary * imaginary;
  }
}

/** Of the samples with zeros added up to `length`. Returns [length / HOP, bands]. */
export function logMel(samples: Float32Array, length: number, bands: number): Float32Array {
  const filters = melFilters(bands);
  const frames = Math.floor(length / HOP);
  const logs = new Float32Array(frames * bands).fill(Math.log10(LEAST_POWER));
  const [frame, power] = [new Float64Array(FRAME), new Float64Array(BINS)];
  for (let index = 0; index < frames && index * HOP - FRAME / 2 < samples.length; index++) {
    for (let i = 0; i < FRAME; i++) {
      // A frame is centred on its time, and the audio is mirrored at both ends.
      const at = Math.abs(index * HOP - FRAME / 2 + i);
      frame[i] = (samples[Math.min(at, 2 * (length - 1) - at)] ?? 0) * (HANN[i] as number);
    }
    powerSpectrum(frame, power);
    filters.forEach(({ first, weights }, band) => {
      const sum = weights.reduce((sum, weight, i) => sum + weight * (power[first + i] as number), 0);
      logs[index * bands + band] = Math.log10(Math.max(sum, LEAST_POWER));
    });
  }
  const floor = logs.reduce((peak, value) => Math.max(peak, value)) - DYNAMIC_RANGE;
  return logs.map((value) => (Math.max(value, floor) + 4) / 4);
}
