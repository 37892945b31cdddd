// Whisper's log-mel spectrogram. It is made on the host in float64, since it spans 80 dB and WGSL's `sin` is coarse.
import { SAMPLE_RATE } from "../../audio/recording.ts";
import { BINS, COS, FRAME, powerSpectrum } from "./spectrum.ts";

export const HOP = 160;
const MIN_POWER = 1e-10;
/** In powers of ten, below the loudest. */
const DYNAMIC_RANGE = 8;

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

/** Of the samples with zeros added up to `length`. Returns [length / HOP, bands]. */
export function logMel(samples: Float32Array, length: number, bands: number): Float32Array {
  const filters = melFilters(bands);
  const frames = Math.floor(length / HOP);
  const logs = new Float32Array(frames * bands).fill(Math.log10(MIN_POWER));
  const [frame, power] = [new Float64Array(FRAME), new Float64Array(BINS)];
  for (let index = 0; index < frames && index * HOP - FRAME / 2 < samples.length; index++) {
    for (let i = 0; i < FRAME; i++) {
      // A frame is centred on its time, and the audio is mirrored at both ends.
      const at = Math.abs(index * HOP - FRAME / 2 + i);
      frame[i] = (samples[Math.min(at, 2 * (length - 1) - at)] ?? 0) * (HANN[i] as number);
    }
    powerSpectrum(frame, power);
    filters.forEach(({ first, weights }, band) => {
      let sum = 0;
      for (let i = 0; i < weights.length; i++) sum += (weights[i] as number) * (power[first + i] as number);
      logs[index * bands + band] = Math.log10(Math.max(sum, MIN_POWER));
    });
  }
  let peak = -Infinity;
  for (let i = 0; i < logs.length; i++) peak = Math.max(peak, logs[i] as number);
  for (let i = 0; i < logs.length; i++) logs[i] = (Math.max(logs[i] as number, peak - DYNAMIC_RANGE) + 4) / 4;
  return logs;
}
